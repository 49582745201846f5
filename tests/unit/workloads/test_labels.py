"""Labels, file names and tables as people keep them."""

import tracemalloc
import unicodedata

import numpy as np
import pytest
from PIL import ExifTags, Image

from harness.errors import InputError
from tests.unit.workloads.edges import edge
from tests.unit.workloads.test_inputs import ROWS, less_128, opened, values

PIXELS = {"scale": 1 / 255, "zero_point": -128}


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        ROWS[0].tofile(folder / name)
    return folder


def labels(path, **options):
    return [(sample.name, sample.label) for sample in opened(path, **options)]


def notes(path, *model, **options):
    return " ".join(opened(path, *model, **options).notes)


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (["1.bin", "2.bin", "10.bin", "11.bin"], "numbers"),
        (["cat 9.bin", "cat 10.bin", "dog 1.bin", "dog 02.bin"], "numbers"),
        (["0af3.bin", "10be.bin", "2c1d.bin", "f00d.bin"], "characters"),
        (["01.bin", "02.bin", "10.bin", "11.bin"], None),
    ],
)
def test_numbered_files_go_by_their_numbers(tmp_path, names, order):
    (make(tmp_path, *names) / "labels.csv").write_text("0\n1\n2\n3\n")
    assert labels(tmp_path) == list(zip(names, range(4), strict=True))
    assert f"order of their {order}" in notes(tmp_path) if order else "order" not in notes(tmp_path)


def test_a_folder_for_each_class(tmp_path):
    make(tmp_path, "10/a.bin", "2/a.bin", ".git/a.bin")
    assert labels(tmp_path) == [("2/a.bin", 2), ("10/a.bin", 10)]
    make(tmp_path, "b.bin")
    assert labels(tmp_path) == [("b.bin", None)]


@pytest.mark.parametrize(
    "text", ["sea lion\nCat\n", "\ufeff1: cat\r\n\r\n0: Sea Lion\r\n", "1 sea_lion\n2 cat"]
)
def test_folders_of_names_need_a_names_file(tmp_path, text):
    make(tmp_path, "cat/a.bin", "sea_lion/a.bin")
    with pytest.raises(InputError, match=r"each folder is a class.*--class-names"):
        opened(tmp_path)
    (tmp_path / "Labels.txt").write_bytes(text.encode())
    assert labels(tmp_path) == [("cat/a.bin", 1), ("sea_lion/a.bin", 0)]
    make(tmp_path, "cats/a.bin")
    with pytest.raises(InputError, match="unknown class 'cats'; did you mean"):
        opened(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "a.bin,dog\nb.bin,Ant",
        "Pets of 2024\nfile;label\na.bin;dog\nb.bin;ant",
        "dog\nant\n",
        "file,category,score\na.bin,2,1\nb.bin,0,0",
        "file,class,label id\na.bin,Hund,2\nb.bin,Ameise,0",
        "# 2 rows\n0.0e+00,0.0e+00,1.0e+00\n1.0e+00,0.0e+00,0.0e+00",
        "0,1,2\n0,0,1\n1,0,0",
        "filename, dog, cat, ant\na.bin, 1, 0, 0\nb.bin, 0, 0, 1",
        "dog,cat,ant\n1,0,0\n0,0,1",
        "Dog,,ant,cat,File,remarks\n1,,0,0,a.bin,1\n0,,1,0,b.bin,",
    ],
)
def test_forms_of_labels(tmp_path, text):
    (make(tmp_path, "a.bin", "b.bin") / "labels.csv").write_text(text)
    (tmp_path / "pets.txt").write_text("ant\ncat\ndog\n")
    assert labels(tmp_path, class_names=tmp_path / "pets.txt") == [("a.bin", 2), ("b.bin", 0)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,digit,weight\na.bin,7,1\nb.bin,7,0", "cannot tell which"),
        ("file,prediction\na.bin,7\nb.bin,5", "cannot tell which"),
        ("a.bin,7,1\nb.bin,5,0", "line 2: the number of classes changes"),
        ("0,0,0,1\n0,1,1,0", "line 2: the label is not one-hot"),
        ("0.1,0.2,0.7\n0.9,0.1,0", "line 1: holds scores"),
        ("a.bin,dog\nb.bin,ant", "--class-names"),
    ],
)
def test_a_column_is_never_guessed_to_be_the_label(tmp_path, text, cause):
    (make(tmp_path, "a.bin", "b.bin") / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path)


def test_an_archive_s_answers_are_labels_or_are_named(tmp_path):
    np.savez(tmp_path / "x.npz", m_inputs_1=ROWS, m_outputs_1=np.eye(3)[[2, 0, 1], None, None], extra=[1])
    assert [label for _, label in labels(tmp_path)] == [2, 0, 1]
    assert "arrays not used: extra" in notes(tmp_path)
    np.savez(tmp_path / "x.npz", m_inputs_1=ROWS, m_outputs_1=np.full((3, 3), 0.3))
    assert "arrays not used: m_outputs_1" in notes(tmp_path)


@pytest.mark.parametrize(("stored", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_names_match_in_either_unicode_form(tmp_path, stored, typed):
    folder, first, second = (unicodedata.normalize(stored, name) for name in ("größe", "é.bin", "É.bin"))
    make(tmp_path, f"{folder}/{first}", f"{folder}/{second}")
    (tmp_path / folder / "labels.csv").write_text(unicodedata.normalize(typed, "é.bin,1\nÉ.bin,0"), "utf-8")
    assert labels(tmp_path / unicodedata.normalize(typed, folder)) == [(first, 1), (second, 0)]


def test_windows_slide_over_a_raw_file(tmp_path):
    np.arange(9, dtype="<f4").tofile(tmp_path / "a.bin")
    (listed := tmp_path / "y_labels.csv").write_text("a.bin,2,1,16,8")
    assert values(tmp_path) == [[0, 2, 4, 6], [4, 6, 8, 10], [8, 10, 12, 14]]
    assert {(sample.clip, sample.label) for sample in opened(tmp_path)} == {("a.bin", 1)}
    for window, cause in [
        ("12,4", "windows have 12 bytes"),
        ("16,3", "stride of 3"),
        ("16,0", "stride of 0"),
    ]:
        listed.write_text(f"a.bin,2,1,{window}")
        with pytest.raises(InputError, match=cause):
            opened(tmp_path)


def test_hexadecimal_pixels_and_bytes(tmp_path):
    (path := tmp_path / "x.csv").write_text("0x0, 0xff0000, 0x00FF00, 0x102030")
    colours = np.array([0, 0, 0, 255, 0, 0, 0, 255, 0, 16, 32, 48])
    assert values(path, edge(2, 2, 3, **PIXELS)) == [less_128(colours)]
    assert values(path, edge(2, 2, 1, **PIXELS)) == [less_128(np.array([0, 76, 150, 29]))]
    path.write_text("0x01, 0xff, 0x80, 0x00,")
    assert values(path) == [[1, -1, -128, 0]]


@pytest.mark.parametrize("name", ['"two; retake"', "two; retake", "a|b", '"1;2;3;4;5;6;7;8"'])
def test_a_name_may_hold_another_separator(tmp_path, name):
    (tmp_path / "x.csv").write_text(f"name,a,b,c,d\none,0.5,1,2,3\n{name},0.5,1,2,3\n")
    assert labels(tmp_path) == [("one", None), (name.strip('"'), None)]


def test_no_name_or_cell_steers_a_terminal(tmp_path):
    (path := tmp_path / "x.csv").write_text("name,a,b,c,d\n\x1b[2Jone,0.5,1,2,3\n")
    assert labels(path) == [("?[2Jone", None)]
    path.write_text("0.5,1,2,\x1b[2J\n")
    with pytest.raises(InputError, match=r"'\?\[2J' is not"):
        opened(path)


def test_a_total_is_no_input(tmp_path):
    (tmp_path / "x.csv").write_text("name,a,b,c,d,label\none,0.5,1,2,3,1\nGrand Total:,0.5,1,2,3,\n")
    assert labels(tmp_path) == [("one", 1)] and "'Grand Total:' was left out" in notes(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("label,a,b,c\n1,0.5,2,3", "line 2: has 3 values beside the column 'label'"),
        (",a,b,c\n0,0.5,2,3", "line 2: has 3 values beside"),
        ("label,a\n1,0.5\n0,2", "line 2: has 1 values beside"),
        ("NA,NA,NA,NA\n0.5,1,2,3", "line 1: 'NA' is not"),
        ("name,a,b,c,d\nx,#N/A,#N/A,null,1\ny,0.5,1,2,3", "line 2: '#N/A' is not"),
    ],
)
def test_a_row_that_lacks_values_is_refused(tmp_path, text, cause):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path)


@pytest.mark.parametrize("cell", ["12,", "12 ", '"1\n",'])
def test_a_huge_row_is_refused_before_it_is_split(tmp_path, cell):
    (tmp_path / "x.csv").write_text(text := f"{cell[-1].join('1234')}\n" * 30 + cell * 2_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"has over 32,774 columns"):
            opened(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 4 * len(text)
    finally:
        tracemalloc.stop()


def test_a_picture_is_turned_upright_whatever_its_size(tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    stored = np.uint8([[1, 2, 3], [4, 5, 6]])
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    assert values(tmp_path, edge(3, 2, 1, **PIXELS)) == [less_128(np.rot90(stored, -1))]
    with pytest.raises(InputError, match="is 2x3, but the model takes 3x2"):
        opened(tmp_path, edge(2, 3, 1, **PIXELS))


def test_transparent_parts_are_white(tmp_path):
    ink, model = np.zeros((2, 2, 4), np.uint8), edge(2, 2, 1, **PIXELS)
    ink[..., 3] = [[0, 255], [51, 0]]
    Image.fromarray(ink).save(tmp_path / "a.png")
    assert values(tmp_path, model) == [less_128(np.array([255, 0, 204, 255]))]
    assert "shown on white" in notes(tmp_path, model)
