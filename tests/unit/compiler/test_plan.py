"""The C plan, run on the host and built for the boards."""

import ctypes
import json
import re
import struct
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harness.compiler import plan
from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.npu.descriptor import pack_descriptors
from harness.package.embedded import disagreements
from harness.package.model import Bases
from harness.package.store import write_package
from harness.sim.softmax import softmax
from testkit.data import ROOT, public_model
from tests.unit.compiler.builder import Model
from tests.unit.compiler.reference import interpreter

STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wconversion", f"-I{ROOT}/firmware/hal"]
CROSS = "riscv64-unknown-elf-"
OK, EINVAL, ETIMEOUT, EIO, ENOTSUP = 0, -1, -4, -5, -6


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def written(model, folder, **options):
    package = compile_model(model, CompileOptions(**options))
    write_package(package, folder)
    return package


def softmax_model(folder, rows, classes, scale):
    model = Model((1, rows, classes), quantization=(scale, 3))
    model.softmax(model.input)
    return model.save(folder)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "arena"), [("kws_ref_model", "tight"), ("hello_world_int8", "separate")])
def test_the_api(name, arena, tmp_path):
    package = written(public_model(name), tmp_path, arena=arena)
    driver = Path(__file__).with_name("plan_driver.c")
    run("gcc", *STRICT, "-O2", "-no-pie", "-fsanitize=undefined", "-I.", driver, "model_npu.c", cwd=tmp_path)
    seen = json.loads(run("./a.out", cwd=tmp_path))
    bases = Bases(*struct.unpack("<4I", bytes.fromhex(seen.pop("regions"))))
    assert all(base % 64 == 0 for base in bases)
    assert package.keeps_input == (arena == "separate")

    def arena_with(first):
        data = (np.arange(first, first + package.input.size) % 100 + 1).astype(np.int8).tobytes()
        return (bytes(package.input.offset) + data).ljust(package.arena_bytes, b"\0").hex()

    result = ((np.arange(package.output.size) + package.output.offset) * 7 % 251).astype(np.int8)
    refused = (
        "above 4 GiB",
        "wrong output size",
        "no profile",
        "wrong input size",
        "no input",
        "other regions",
    )
    assert seen == {
        **dict.fromkeys(("default regions", "prepare", "execute", "end"), OK),
        **dict.fromkeys((*refused, "execute after a failed prepare"), EINVAL),
        "arena": arena_with(0),
        "arena from an odd address": arena_with(1),
        "descriptors": pack_descriptors(package.relocated(bases)).hex(),
        "weights": package.weights.hex(),
        "params": package.params.hex(),
        "job": struct.pack("<4I", bases.descriptors, len(package.descriptors), 42, 72_000_000).hex(),
        "output": (softmax(result, package.softmax) if package.softmax else result).tobytes().hex(),
        "counter": 99,
        "second execute": OK if package.keeps_input else EINVAL,
        "timeout": ETIMEOUT,
        "output after a timeout": "00" * package.output.size,
        "refused job": EIO,
        "missing opcode": ENOTSUP,
    }


def c_softmax(folder):
    driver = Path(__file__).with_name("plan_driver.c")
    flags = "-O2", "-shared", "-fPIC", "-DRS_NPU_PLAN_TEST", "-I."
    run("gcc", *STRICT, *flags, driver, "model_npu.c", "-o", "plan.so", cwd=folder)
    function = ctypes.CDLL(str(folder / "plan.so")).rs_model_npu_test_softmax

    def call(logits):
        output = np.empty_like(logits)
        assert function(logits.ctypes, output.ctypes) == OK
        return output

    return call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "classes", "scale"),
    [(50, 2, 0.004), (40, 12, 0.14), (9, 40, 40.0), (3, 512, 0.05), (2, 9000, 0.3)],
)
def test_softmax_equals_the_runtime_row_by_row(rows, classes, scale, tmp_path):
    path = softmax_model(tmp_path, rows, classes, scale)
    written(path, tmp_path)
    ours, reference = c_softmax(tmp_path), interpreter(path)
    for logits in np.random.default_rng(0).integers(-128, 128, (40, 1, rows, classes), np.int8):
        reference.set_input(logits, 0)
        reference.invoke()
        assert np.array_equal(ours(logits), reference.get_output(0))


def test_softmax_is_defined_for_many_equal_classes(tmp_path):
    """The runtime itself shifts by 32 or more here, so the judge is the exact probability."""
    written(softmax_model(tmp_path, 1, 9000, 1.0), tmp_path)
    ours = c_softmax(tmp_path)
    for equal in (200, 511, 513, 1024, 4096, 9000):
        logits = np.where(np.arange(9000) < equal, 100, -128).astype(np.int8)
        assert np.array_equal(ours(logits), np.where(logits > 0, round(256 / equal), 0) - 128)


def cross_compile(folder, xlen=32, optimization="-O2"):
    target = f"-march=rv{xlen}imac", "-mabi=ilp32" if xlen == 32 else "-mabi=lp64"
    flags = optimization, "-ffreestanding", "-fstack-usage"
    run(f"{CROSS}gcc", *STRICT, *target, *flags, "-c", "model_npu.c", cwd=folder)


@pytest.mark.slow
@pytest.mark.parametrize("xlen", [32, 64])
@pytest.mark.parametrize(
    ("cache", "expected"),
    [("none", set()), ("zicbom", {0x0010200F, 0x0000200F}), ("thead", {0x0250000B, 0x0260000B})],
)
def test_cache_instructions_follow_the_option(cache, expected, xlen, tmp_path):
    written(softmax_model(tmp_path, 1, 10, 0.1), tmp_path, cache=cache)
    cross_compile(tmp_path, xlen)
    listing = run(f"{CROSS}objdump", "-d", "model_npu.o", cwd=tmp_path)
    words = {int(word, 16) & ~(31 << 15) for word in re.findall(r":\t([0-9a-f]{8}) ", listing)}
    assert {word for word in words if word & 0x7F == 0x0B or word & 0x707F == 0x200F} == expected
    assert "fence" in listing


@pytest.mark.parametrize("optimization", ["-O0", "-O2", "-Os"])
def test_the_plan_needs_only_the_hal_and_little_stack(optimization, tmp_path):
    written(softmax_model(tmp_path, 2, 9000, 0.1), tmp_path)
    cross_compile(tmp_path, optimization=optimization)
    needed = run(f"{CROSS}nm", "-uj", "model_npu.o", cwd=tmp_path).split()
    assert needed == ["rs_npu_get_capability", "rs_npu_snapshot_counters", "rs_npu_submit", "rs_npu_wait"]
    frames = [int(line.split("\t")[1]) for line in (tmp_path / "model_npu.su").read_text().splitlines()]
    assert max(frames) <= 256


def test_users_text_stays_out_of_the_c_files(tmp_path):
    model = Model((1, 4))
    model.graph.tensors[model.dense(model.input, 2)].name = "*/ #error tensor"
    package = compile_model(
        model.save(tmp_path), CompileOptions(workload="*/ #error", preprocessing="#error")
    )
    assert "#error" not in package.header + package.source


def test_long_weights_are_a_string_that_compiles_to_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "LONGEST_LIST", 5000)
    model = Model((1, 100))
    model.dense(model.input, 64)
    package = written(model.save(tmp_path), tmp_path)
    assert '"\\x' in package.source and not list(disagreements(package))
    run("gcc", *STRICT, "-fdata-sections", "-c", "model_npu.c", cwd=tmp_path)
    run("objcopy", "-Obinary", "-j.rodata.rs_model_npu_weights", "model_npu.o", "built", cwd=tmp_path)
    assert (tmp_path / "built").read_bytes() == package.weights + b"\0"

    other = bytearray(package.weights)
    other[4321] ^= 1
    assert list(disagreements(replace(package, weights=bytes(other)))) == [
        "weights.bin disagree, first at byte 4,321"
    ]
