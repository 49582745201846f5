import contextlib
import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from harness.errors import InputError
from harness.inputs.options import InputOptions
from harness.inputs.sources import open_inputs, random_inputs
from testkit.data import public_data, public_model
from tests.unit.workloads.edges import edge, edge_of, right_answers

FOUR = edge(4)
PHOTO = edge(32, 32, 3, scale=1 / 255, zero_point=-128)
ROWS = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)


def opened(path, model=FOUR, **options):
    return open_inputs(path, model, InputOptions(**options))


def values(path, model=FOUR, **options):
    return [sample.data.tolist() for sample in opened(path, model, **options)]


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def less_128(array):
    return (array.astype(int) - 128).ravel().tolist()


@pytest.mark.parametrize(
    ("model", "folder", "score"), [("kws_ref_model", "kws", (11, 20)), ("str_ww_ref_model", "sww", (41, 45))]
)
def test_public_sets_give_their_known_top1(model, folder, score):
    path = public_model(model)
    inputs = opened(public_data(f"inputs/{folder}"), edge_of(path))
    assert (right_answers(path, inputs), len(inputs)) == score
    assert not any("warning" in note for note in inputs.notes)


@pytest.mark.parametrize(("model", "side"), [("vww_96_int8", 96), ("pretrainedResnet_quant", 32)])
def test_image_models_take_pixel_less_128_from_pictures_and_raw_files(tmp_path, model, side):
    photos, model_edge = public_data(f"inputs/photos{side}"), edge_of(public_model(model))
    files = sorted(photos.iterdir())
    for file in files:
        pixels(file).tofile(tmp_path / f"{file.stem}.bin")
    expected = [less_128(pixels(file)) for file in files]
    assert values(photos, model_edge) == values(tmp_path, model_edge) == expected


def test_a_photo_stored_as_int8_is_not_taken_for_uint8(tmp_path):
    expected = less_128(pixels(public_data("inputs/photos32/chelsea.png")))
    np.int8(expected).tofile(tmp_path / "cat.bin")
    with pytest.raises(InputError, match="--encoding"):
        opened(tmp_path, PHOTO)
    assert values(tmp_path, PHOTO, encoding="int8") == [expected]


@pytest.mark.parametrize(
    ("quantization", "options", "expected"),
    [
        ({"scale": 1 / 127.5, "zero_point": -1}, {}, [-128, -28, 72, 127]),
        ({"scale": 0.99 / 255, "zero_point": -128, "dtype": "float32"}, {}, [-128, -27, 74, 127]),
        ({"scale": 1, "dtype": "uint8", "outer_scale": 0.5, "outer_zero_point": 100}, {}, [-50, 0, 50, 78]),
        ({"scale": 0.05}, {"encoding": "symmetric"}, [-20, -4, 11, 20]),
        ({"scale": 4}, {"encoding": "real"}, [0, 25, 50, 64]),
    ],
)
def test_pixels_follow_the_models_quantization(tmp_path, quantization, options, expected):
    Image.fromarray(np.uint8([[0, 100], [200, 255]])).save(tmp_path / "a.PNG")
    assert values(tmp_path, edge(2, 2, 1, **quantization), **options) == [expected]


def test_pixels_for_an_unusual_range_need_the_option():
    with pytest.raises(InputError, match=r"chelsea.png: .*--encoding"):
        opened(public_data("inputs/photos32/chelsea.png"), edge(32, 32, 3, scale=0.05, zero_point=-25))


def test_images_are_resized_only_when_asked(tmp_path):
    Image.new("L", (9, 5), 200).save(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"a.png: is 9x5, but the model takes 32x32.*--resize"):
        opened(tmp_path, PHOTO)
    inputs = opened(tmp_path, PHOTO, resize=True)
    assert inputs[0].data.tolist() == [72] * PHOTO.size
    assert "resized to 32x32" in " ".join(inputs.notes)


def test_floats_round_away_from_zero_and_warn_once_they_saturate(tmp_path):
    np.save(tmp_path / "x.npy", [[0.25, -0.25, 1.25, 0.2], [1000, -1000, 0, 0]])
    inputs = opened(tmp_path)
    assert "warning" not in " ".join(inputs.notes)
    assert [sample.data.tolist() for sample in [*inputs, inputs[1]]][:2] == [[1, -1, 3, 0], [127, -128, 0, 0]]
    assert inputs.notes[-1].startswith("warning: 1 of 2 inputs saturate: in x.npy[1], 50%")


def test_raw_floats_need_a_float_model_or_the_option(tmp_path):
    np.float32([1, 2, 3, -4]).tofile(tmp_path / "a.bin")
    assert values(tmp_path, edge(4, dtype="float32")) == values(tmp_path, encoding="real") == [[2, 4, 6, -8]]
    with pytest.raises(InputError, match=r"a.bin: has 16 bytes, but the model takes 4.*--encoding real"):
        opened(tmp_path)


def test_whole_numbers_are_read_the_one_way_that_fits(tmp_path):
    path = tmp_path / "x.csv"
    path.write_text("1,2,3,-100\n")
    assert values(path) == [[1, 2, 3, -100]]
    path.write_text("1,2,3,200\n")
    assert values(path, edge(4, scale=1, zero_point=-128)) == [[-127, -126, -125, 72]]
    with pytest.raises(InputError, match="200 is no int8 value"):
        opened(path, encoding="int8")
    path.write_text("1,2,3,4\n")
    with pytest.raises(InputError, match=r"--encoding.*int8 \(.*\) or real"):
        opened(path)
    path.write_text("1,2,3,4\n1,2,3,4.5\n")
    assert values(path) == [[2, 4, 6, 8], [2, 4, 6, 9]]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("array", [ROWS, np.asfortranarray(ROWS), (ROWS / 2).astype(">f8")])
def test_arrays_can_be_read_in_any_order(tmp_path, save, array):
    save(tmp_path / "x.npz", x_test=array, y_test=np.eye(3)[[2, 0, 1]], y_train=[0], meta=np.array([{}]))
    inputs = opened(tmp_path / "x.npz")
    for row, label in [(2, 1), (0, 2), (-2, 0)]:
        assert (inputs[row].data.tolist(), inputs[row].label) == (ROWS[row].tolist(), label)
    with pytest.raises(IndexError):
        inputs[3]


def test_the_array_is_asked_for_when_several_fit(tmp_path):
    np.savez(tmp_path / "x.npz", train=ROWS, test=-ROWS, y=[0.5, 1, 2])
    with pytest.raises(InputError, match=r"train, test all fit.*--array"):
        opened(tmp_path)
    first = opened(tmp_path, array="test")[0]
    assert (first.data.tolist(), first.label) == ([6, 5, 4, 3], None)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 5)), r"has shape \(2, 5\)"),
        (np.zeros((4, 3, 2)), r"has shape \(4, 3, 2\)"),
        (np.zeros((0, 6)), "holds no inputs"),
        (np.full(6, np.nan), "NaN"),
        (np.array([{}] * 6), "holds object"),
    ],
)
def test_unsuitable_arrays_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(InputError, match=f"x.npy: .*{cause}"):
        opened(tmp_path / "x.npy", edge(2, 3))


def test_a_damaged_array_is_refused_when_opened(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, ROWS)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        opened(path)
    path.write_bytes(path.read_bytes().replace(b" 'shape'", b"b'shape'"))
    with pytest.raises(InputError, match="not a readable NumPy file"):
        opened(path)


@pytest.mark.parametrize(
    "text",
    [
        "0.5,1,-1.5,2\n3,4,5,6",
        "\ufeffExport, 2024\r\n\r\na;b;c;d;\r\n0,5;1;-1,5;2;\r\n;;;;\r\n3;4;5;6;\r\n",
        ",0,1,2,3\n0,0.5,1,-1.5,2\n1,3,4,5,6\n",
        "a,b,c,d,label\nmV,mV,mV,mV,-\n0.5,1,-1.5,2,1\n3,4,5,6,0\n",
        "# a b c d\n5.0e-01 1  -1.5 2\n3 4 5 6\n",
        'File Name\tw\tx\ty\tz\tLabel\n"a, b"\t0.5\t1\t-1.5\t2\t1\nc\t3\t4\t5\t6\t0\n',
    ],
)
def test_tables_as_they_are_saved(tmp_path, text):
    (tmp_path / "x.csv").write_bytes(text.encode())
    assert values(tmp_path) == [[1, 2, -3, 4], [6, 8, 10, 12]]


def test_pandas_numbering_is_neither_an_input_nor_a_file_name(tmp_path):
    inputs, labels = tmp_path / "x.csv", tmp_path / "y.csv"
    inputs.write_text("0,1,2,3,4,5,6,7\n" + "0.5,0,0,0,0,0,0,1\n" * 2)
    labels.write_text(",label\n0,4\n1,2\n")
    assert [sample.label for sample in opened(inputs, edge(8), labels=labels)] == [4, 2]
    labels.write_text(",label\n0,4\n2,2\n")
    with pytest.raises(InputError, match="line 3: expected row number 1"):
        opened(inputs, edge(8), labels=labels)


@pytest.mark.parametrize(
    ("header", "noted"), [("p1,p10,p2,p3", True), ("p1,p2,p3,p10", False), ("x1,x2,y1,y2", False)]
)
def test_numbered_columns_out_of_order_are_pointed_out(tmp_path, header, noted):
    (tmp_path / "x.csv").write_text(f"label,{header}\n1,0.5,1,2,3\n")
    assert values(tmp_path) == [[1, 2, 4, 6]]
    assert any("p10 comes before p2" in note for note in opened(tmp_path).notes) == noted
    assert any("comes before" in note for note in opened(tmp_path).notes) == noted


def test_a_table_may_be_one_input(tmp_path):
    (tmp_path / "x.csv").write_text("0.5,1,2\n3,4,5\n")
    assert values(tmp_path, edge(2, 3)) == [[1, 2, 4, 6, 8, 10]]
    with pytest.raises(InputError, match=r"has shape \(2, 3\)"):
        opened(tmp_path, edge(3, 2))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.5,x,2,3\n1,2,3,4", "line 1: 'x' is not a finite number"),
        ("0.5,1,2,3\n1,,3,4", "line 2: '' is not a finite number"),
        ("0.5,1,2,3\n1,2,3", "line 2: has 3 columns"),
        ("a,b,c,d,e,label\n0.5,1,2,3,1", "line 2: has 5 columns"),
        ("0.5,1,2,3,1", "line 1: has 5 columns.*'label'"),
    ],
)
def test_a_bad_row_is_named(tmp_path, text, cause):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(InputError, match=f"x.csv, {cause}"):
        opened(tmp_path)


@pytest.fixture
def folder(tmp_path):
    for name, row in zip("bca", ROWS, strict=True):
        row.tofile(tmp_path / f"{name}.bin")
    for stray in (".DS_Store", "._a.bin", "Thumbs.db"):
        (tmp_path / stray).write_text("stray")
    return tmp_path


def test_a_folder_goes_by_name_and_a_column_of_labels_follows_it(folder):
    assert [sample.name for sample in opened(folder, limit=2)] == ["a.bin", "b.bin"]
    (folder / "truth.csv").write_text("label\n2\n0\n1\n")
    assert [sample.label for sample in opened(folder, labels=folder / "truth.csv")] == [2, 0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "c.bin,3,2\na.bin,3,0",
        "\ufeffMy labels\r\n\r\nFile;Classes;Label\r\nc.bin;3;2;\r\n;;\r\na.bin;3;0,0;\r\n",
        "Exported 2024\nfile label\nc.bin 2\na.bin 0\n",
        'Label,File name,Remark\n2,"C.BIN",loud\n0, .\\a.bin,\n',
        "c\t2\ra\t0\r",
    ],
)
def test_label_files_as_they_are_saved(folder, text):
    (folder / "Y_Labels.csv").write_bytes(text.encode())
    inputs = opened(folder)
    assert [(sample.name, sample.label) for sample in inputs] == [("c.bin", 2), ("a.bin", 0)]
    assert "input files left out, as Y_Labels.csv does not list them: 1" in inputs.notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a.bin,3,0\nd.bin,3,1", "line 2: there is no 'd.bin'"),
        (b"a.bin,3,o\nb.bin,3,1", "line 1: the label 'o'"),
        (b"a.bin,3,3", "line 1: the label 3 is not below"),
        (b"a.bin,3,1\nb.bin,3", "line 2: has 2 columns"),
        (b"a.bin,3,\nb.bin,3,", "the third column is empty"),
        (b"file,classes,label\na.bin,3,", "line 2: the label ''"),
        (b"a.bin,-1", "line 1: the label '-1'"),
        (b"1\n2\n", "has 2 labels for 3 inputs"),
        (b"file,label\n", "holds no labels"),
        ("a.bin,1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_label_file_is_refused_when_opened(folder, content, cause):
    (folder / "y_labels.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"y_labels.csv.*{cause}"):
        opened(folder)


def test_every_size_is_checked_when_opened(folder):
    (folder / "z.bin").write_bytes(b"12345")
    with pytest.raises(InputError, match=r"z.bin: has 5 bytes"):
        opened(folder)


def test_random_inputs_depend_on_seed_and_position_only():
    short, longer, other = (
        [sample.data.tobytes() for sample in random_inputs(PHOTO, count, seed)]
        for count, seed in [(2, 1), (3, 1), (2, 2)]
    )
    assert short == longer[:2]
    assert len({*longer, *other}) == 5
    assert len(set(short[0])) == 256


def test_a_compressed_array_is_never_held_whole(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", x=np.zeros((500, 40_000), np.int8))
    tracemalloc.start()
    try:
        assert not opened(tmp_path, edge(40_000))[-1].data.any()
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def saved(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


SEEDS = {
    "x.npy": saved(lambda file: np.save(file, ROWS)),
    "x.npz": saved(lambda file: np.savez_compressed(file, x=ROWS, labels=[0, 1, 2])),
    "x.png": saved(lambda file: Image.new("L", (2, 2)).save(file, "PNG")),
    "x.csv": b"a,b,c,d,label\n0.5,1,2,3,1\n",
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SEEDS)
@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(edits=st.lists(st.tuples(st.integers(0, 500), st.integers(0, 255)), min_size=1, max_size=3))
def test_damaged_files_give_inputs_or_a_refusal(tmp_path_factory, name, edits):
    data = bytearray(SEEDS[name])
    for position, byte in edits:
        data[position % len(data)] = byte
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data)
    with contextlib.suppress(InputError):
        assert {len(row) for row in values(path, edge(2, 2, scale=1, zero_point=-128))} == {4}
