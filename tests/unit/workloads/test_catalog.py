import hashlib
import os
import shutil
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from harness.errors import InputError
from harness.workloads.catalog import PINNED, Unavailable, load_workloads
from harness.workloads.models import downloads
from harness.workloads.models.downloads import PinnedModel
from testkit.data import ROOT, public_data
from tests.unit.workloads.edges import edge, edge_of, right_answers

MODEL = b"stands for a model"
KWS = "{name: k, model: 'mlperf-tiny:kws'}"


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """With HIL_DATA set nothing is downloaded. Tests that unset it move the pin to loopback first."""
    monkeypatch.setenv("HIL_DATA", os.environ.get("HIL_DATA") or str(tmp_path))
    monkeypatch.setenv("HIL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def load(tmp_path):
    def load(*entries):
        path = tmp_path / "workloads.yaml"
        path.write_text("workloads:\n" + "".join(f"- {entry}\n" for entry in entries))
        return load_workloads(path)[0]

    return load


def pin_kws_to(port, monkeypatch):
    pinned = PinnedModel(f"http://127.0.0.1:{port}/m.tflite", hashlib.sha256(MODEL).hexdigest(), "inputs/kws")
    monkeypatch.setitem(PINNED, "mlperf-tiny:kws", pinned)
    monkeypatch.delenv("HIL_DATA")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a loopback server gives for the KWS model."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        pin_kws_to(server.server_port, monkeypatch)
        yield tmp_path / "m.tflite"
        server.shutdown()


def test_the_shipped_file_works_from_any_folder(tmp_path):
    public_data("inputs")
    workloads = load_workloads(tmp_path / shutil.copy(ROOT / "harness/suite/workloads.yaml", tmp_path))
    counts = {each.name: len(each.open_inputs([edge_of(each.locate()[0])])) for each in workloads}
    assert counts == {"digits": 40, "kws": 20, "vww": 12, "resnet": 12, "anomaly": 24}
    digits, model = workloads[0], workloads[0].locate()[0]
    assert right_answers(model, digits.open_inputs([edge_of(model)])) == 36 >= 40 * digits.min_top1


def test_a_choice_may_be_typed_in_any_case(load):
    workload = load("{name: Mine, model: 'builtin:digits', arena: Tight, encoding: UINT8}")
    assert (workload.name, workload.arena, workload.encoding) == ("Mine", "tight", "uint8")


def test_the_default_arena_may_be_named(load):
    assert load("{name: a, model: 'builtin:digits', arena: separate}").arena == "separate"


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("limit: yes", "limit: must be a number"),
        ("min_top1: true", "min_top1: must be a number"),
        (r'inputs: "data\0"', "line 2: .* use single quotes"),
    ],
)
def test_what_yaml_makes_of_a_value_is_not_used_blindly(load, key, cause):
    with pytest.raises(InputError, match=cause):
        load(f"{{name: a, model: 'builtin:digits', {key}}}")


def test_paths_are_relative_to_the_file(load, tmp_path):
    (tmp_path / "in").mkdir()
    for name, text in {"m.tflite": "", "in/a.bin": "1234", "truth.csv": "a.bin,7"}.items():
        (tmp_path / name).write_text(text)
    workload = load(r"{name: 1, model: .\m.tflite, inputs: in, labels: truth.csv, boards: main}")
    assert workload.locate() == (tmp_path / "m.tflite", tmp_path / "in")
    assert (workload.name, workload.boards, workload.open_inputs([edge(4)])[0].label) == ("1", ("main",), 7)
    with pytest.raises(InputError, match="min_top1 needs labels"):
        load("{name: a, model: m.tflite, inputs: in, min_top1: 0.5}").open_inputs([edge(4)])


def test_a_mistyped_path_is_refused_but_missing_data_is_unavailable(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HIL_DATA", str(tmp_path))
    (tmp_path / "jobs.jsonl").touch()
    with pytest.raises(InputError, match=r"workloads.yaml: workload 'a': .*nope.jsonl: No such file"):
        load("{name: a, jobs: nope.jsonl}").locate()
    with pytest.raises(Unavailable, match=r"nope.jsonl is missing"):
        load("{name: a, jobs: $HIL_DATA/nope.jsonl}").locate()
    assert load("{name: a, jobs: $HIL_DATA/jobs.jsonl}").locate() == (tmp_path / "jobs.jsonl", None)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (["{name: a, model: m, imputs: x}"], "workload 'a': unknown key 'imputs'; did you mean 'inputs'"),
        (["name: a\n  model: m\n  name: b"], "line 4: 'name' appears twice"),
        ([KWS, KWS], "two workloads are named 'k'"),
        (["{name: a, model: m}"], "give 'inputs'"),
        (["{name: a, model: 'mlperf-tiny:kw'}"], "did you mean 'mlperf-tiny:kws'"),
        (["{name: a, model: m, jobs: j}"], "either 'model' or 'jobs'"),
        (["{name: a, jobs: j, arena: tight}"], "'arena' cannot be used with 'jobs'"),
        (["{name: a, model: m, random: 3, min_top1: 0.5}"], "'min_top1' cannot be used with 'random'"),
        (["{name: a, model: m, random: 0}"], "random: "),
        (["{name: a, model: m, inputs: x, min_top1: 90}"], "min_top1: "),
        (["{name: ../a, jobs: j}"], "name: may hold only"),
        (["{name: 2024-13-01, jobs: j}"], "not valid YAML: month"),
        (["digits"], "workload 1 must have keys"),
        ([KWS + "\nversion: 2\nnovelty: 1"], "version 2 is newer"),
        ([], "workloads: "),
    ],
)
def test_mistakes_are_named_with_the_file(load, entries, cause):
    with pytest.raises(InputError, match=f"workloads.yaml.*{cause}"):
        load(*entries)


@pytest.mark.parametrize("name", PINNED)
def test_pins_match_the_public_files_and_no_others(load, name, tmp_path, monkeypatch):
    folders = public_data("models"), public_data("inputs")
    workload = load(f"{{name: a, model: '{name}'}}")
    model, inputs = workload.locate()
    assert (model.parent, inputs.parent) == folders
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / model.name).write_bytes(model.read_bytes() + b"\0")
    monkeypatch.setenv("HIL_DATA", str(tmp_path))
    with pytest.raises(Unavailable, match="not the pinned model"):
        workload.locate()


def test_a_model_is_downloaded_once_and_runs_on_random_inputs(load, served):
    served.write_bytes(MODEL)
    workload = load(KWS)
    model, inputs = workload.locate()
    served.unlink()
    assert (model.read_bytes(), inputs, workload.locate()[0]) == (MODEL, None, model)
    assert "random int8 inputs, seed 0: HIL_DATA is not set" in workload.open_inputs([edge(4)]).notes[0]
    with pytest.raises(Unavailable, match="HIL_DATA is not set"):
        load("{name: k, model: 'mlperf-tiny:kws', min_top1: 0.5}").locate()


def test_a_failed_download_leaves_nothing(load, served, tmp_path):
    with pytest.raises(Unavailable, match="HTTP 404"):
        load(KWS).locate()
    served.write_bytes(b"another model")
    with pytest.raises(Unavailable, match="SHA-256"):
        load(KWS).locate()
    assert not list((tmp_path / "cache/downloads").iterdir())


def test_a_silent_server_times_out(load, monkeypatch):
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        pin_kws_to(silent.getsockname()[1], monkeypatch)
        with pytest.raises(Unavailable, match="ReadTimeout"):
            load(KWS).locate()
