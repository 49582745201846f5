"""Packages on disk. A manifest may hold anything."""

import errno
import hashlib
import json
import os
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.errors import InputError
from harness.package.store import load_package, write_package
from testkit.benches import DIGITS
from testkit.data import public_data


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    write_package(compile_model(DIGITS, CompileOptions(prefix="kws", upstream=True)), folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "kws")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit(folder, keys, value):
    """Set the manifest's entry at `keys`, or with an Ellipsis remove it."""
    root = entry = json.loads((folder / "npu.json").read_text())
    for key in keys[:-1]:
        entry = entry[key]
    if value is ...:
        del entry[keys[-1]]
    else:
        entry[keys[-1]] = value
    (folder / "npu.json").write_text(json.dumps(root))


def rewrite(folder, name, data):
    (folder / name).write_bytes(data)
    edit(folder, ["files", name], {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()})


def refusal(folder):
    with pytest.raises(InputError) as caught:
        load_package(folder)
    assert str(folder) in str(caught.value)
    return str(caught.value)


def test_upstreams_package_is_written_back_byte_for_byte(tmp_path):
    upstream = public_data("upstream-package/kws")
    package = load_package(upstream)
    assert (package.input.shape, package.output.size, package.warnings) == ((1, 49, 10, 1), 12, ())
    write_package(package, tmp_path / "new" / "kws")
    assert contents(tmp_path / "new" / "kws") == contents(upstream)


def test_writing_keeps_unrelated_files(original, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "weights.bin").write_text("old")
    write_package(load_package(original), tmp_path)
    assert contents(tmp_path) == contents(original) | {"notes.txt": b"mine"}


def test_a_full_disk_leaves_the_old_package_and_no_new_one(original, folder, monkeypatch):
    package, write = replace(load_package(original), weights=b"new"), Path.write_bytes

    def write_until_full(path, data):
        if path.suffix == ".c":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    for target in (folder, folder.with_name("other")):
        with pytest.raises(InputError, match="No space left"):
            write_package(package, target)
    assert contents(folder) == contents(original)
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("obstacle", ["file", "folder"])
def test_something_in_the_way_is_kept(original, obstacle, tmp_path):
    target = tmp_path / "out"
    if obstacle == "file":
        target.write_text("mine")
    else:
        (target / "params.bin").mkdir(parents=True)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="out"):
        write_package(load_package(original), target)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", ["descriptors.bin", "weights.bin", "params.bin", "kws_npu.c", "kws_npu.h"])
def test_hashes_are_checked_before_anything_is_parsed(name, folder):
    data = bytearray((folder / name).read_bytes())
    data[4] ^= 0x80
    (folder / name).write_bytes(data)
    assert f"{name}: its size or SHA-256 hash differs" in refusal(folder)
    (folder / name).unlink()
    os.mkfifo(folder / name)
    assert f"{name}: missing, or not a regular file" in refusal(folder)


@pytest.mark.parametrize(
    ("keys", "value", "words"),
    [
        (["schema"], 2, "schema 2 is newer"),
        (["extension"], 3, "extension 3 is newer"),
        (["numeric_profile"], 2, "numeric_profile"),
        (["files", "../secret"], {"bytes": 0, "sha256": "0" * 64}, "files must be exactly"),
        (["files", "kws_npu.c"], ..., "files must be exactly"),
        (["arena_bytes"], 2000, "past the end of the arena"),
        (["arena_bytes"], 1 << 40, "arena_bytes"),
        (["input_offset"], 64, "differ"),
        (["relocations", 3, "offset"], 64, "relocations"),
        (["relocations", -1], ..., "relocations"),
        (["steps", 0, "count"], 1, "disagree"),
        (["steps", 1, "diff_min"], -200, "overflows"),
        (["steps", 1, "classes"], 3, "do not divide"),
        (["tensors", "input", "model_shape"], [1, 8, 9, 1], "64 elements"),
        (["tensors", "input", "scale"], float("nan"), "scale"),
        (["report", "output", "source_offset"], 1 << 20, "outside the arena"),
        (["report", "output", "source_offset"], 0, "no descriptor writes the output"),
    ],
)
def test_a_manifest_that_contradicts_its_package_is_refused(keys, value, words, folder):
    edit(folder, keys, value)
    assert words in refusal(folder)


def test_a_prefix_that_is_no_c_name_is_refused(folder):
    manifest = folder / "npu.json"
    manifest.write_text(manifest.read_text().replace("kws_npu.", "../kws/kws_npu."))
    assert "lower-case C name" in refusal(folder)


def test_matching_hashes_do_not_excuse_bad_contents(folder):
    rewrite(folder, "weights.bin", bytes(100))
    assert "past the end of weights.bin" in refusal(folder)
    records = bytearray((folder / "descriptors.bin").read_bytes())
    records[4] = 1
    rewrite(folder, "descriptors.bin", records)
    assert "reserved bits" in refusal(folder)


def test_upstreams_softmax_faults_are_warned_of(tmp_path):
    original = public_data("upstream-package/kws")
    folder = shutil.copytree(original, tmp_path / "kws", copy_function=shutil.copyfile)
    edit(folder, ["report", "output", "shape"], [2, 1, 6])
    edit(folder, ["steps", 1], {"kind": "cpu", "op": "softmax"})
    package = load_package(folder)
    assert package.softmax == replace(load_package(original).softmax, rows=2, classes=6)
    assert ["no parameters" in package.warnings[0], "2 rows as one" in package.warnings[1]] == [True, True]


@pytest.mark.parametrize("text", [b"", b"[]", b"{", b"\xff\xfe\x00", b"[" * 100_000, b"1" * 10_000])
def test_a_manifest_that_is_no_json_object_is_refused(text, folder):
    (folder / "npu.json").write_bytes(text)
    assert "npu.json: not" in refusal(folder)


@pytest.mark.slow
def test_mutated_manifests_give_a_package_or_a_refusal(folder):
    manifest = json.loads((folder / "npu.json").read_text())
    manifest["report"] = {"output": manifest["report"]["output"]}
    values = [..., None, True, -1, 0, 1, 7, 1 << 31, 10**400, 0.5, float("inf"), "", "\ud800", [], [0], {}]
    rng, refused = random.Random(0), 0
    for _ in range(600):
        keys, entry = [], manifest
        while entry and isinstance(entry, dict | list) and (not keys or rng.random() < 0.85):
            keys.append(rng.choice(list(entry) if isinstance(entry, dict) else range(len(entry))))
            entry = entry[keys[-1]]
        (folder / "npu.json").write_text(json.dumps(manifest))
        edit(folder, keys, rng.choice(values))
        try:
            package = load_package(folder)
        except InputError:
            refused += 1
        else:
            assert package.output.offset + package.output.size <= package.arena_bytes
    assert 200 < refused < 600
