"""Plans against their models, and packages against their own C files."""

import hashlib
import json
import re
import shutil
from dataclasses import replace
from importlib.metadata import PackageNotFoundError

import numpy as np
import pytest

from harness.compiler.reader import read_graph
from harness.errors import InputError
from harness.inputs.sources import random_inputs
from harness.package.model import Reference
from harness.package.store import write_package
from harness.reference import check, comparison
from harness.reference.check import check_reference
from harness.reference.micro import run_micro
from harness.workloads.models.packages import obtain_package
from testkit.benches import DIGITS
from testkit.data import public_data, public_model
from tests.unit.compiler.builder import Model, schema

pytestmark = pytest.mark.slow


def checked(package, count=3, seed=0):
    return check_reference(package, random_inputs(package.input, count, seed))


def difference(package):
    [finding] = checked(package).findings
    return finding.summary


def with_layer(package, index, **fields):
    layers = list(package.descriptors)
    layers[index] = replace(layers[index], **fields)
    return replace(package, descriptors=tuple(layers))


def test_upstream_s_package_agrees_until_two_pads_are_swapped():
    package = obtain_package(public_data("upstream-package/kws"), reference=public_model("kws_ref_model"))
    assert "in 11 layers and the output, for 5 inputs" in checked(package).notes[0]
    first = package.descriptors[0]
    swapped = with_layer(package, 0, pad_top=first.pad_bottom, pad_bottom=first.pad_top)
    assert re.search(r"operator 0 \(CONV_2D .*\) is the first that differs", difference(swapped))


def test_a_wrong_layer_softmax_or_scale_is_named_though_the_right_plan_is_cached():
    package = obtain_package(DIGITS)
    assert checked(package).notes and not checked(package).gaps
    assert f"in layer 2 ({package.layer_names[2]})" in difference(with_layer(package, 2, act_max=0))
    softmax = replace(package.softmax, input_multiplier=package.softmax.input_multiplier * 99 // 100)
    assert "(SOFTMAX" in difference(replace(package, softmax=softmax))
    assert "input has scale" in difference(replace(package, inputs=(replace(package.input, scale=0.5),)))


def test_a_second_check_starts_no_process_unless_inputs_model_or_runtime_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("HIL_CACHE", str(tmp_path))
    calls = []
    monkeypatch.setattr(comparison, "run_micro", lambda *given: calls.append(1) or run_micro(*given))
    model = Model((1, 4))
    model.dense(model.input, 3)
    package = obtain_package(model.save(tmp_path))
    assert checked(package) == checked(package) and len(calls) == 1
    checked(package, seed=1)
    monkeypatch.setattr(check, "version", lambda name: "another")
    assert not checked(package).findings and len(calls) == 3
    model.root.buffers[1].data = np.ones(12, np.uint8)
    model.save(tmp_path)
    assert "operator 0 (FULLY_CONNECTED" in difference(package)


@pytest.mark.parametrize(("dtype", "outer"), [("float32", None), ("uint8", (0.03, 100))])
def test_the_host_s_conversions_are_checked_too(tmp_path, dtype, outer):
    model = Model((1, 30), dtype=dtype, quantization=outer)
    y = model.dense(model.unary("QUANTIZE", model.input, (0.05, -3)), 40)
    model.unary("QUANTIZE" if outer else "DEQUANTIZE", y, outer, dtype)
    package = obtain_package(model.save(tmp_path))
    assert checked(package).notes
    assert difference(replace(package, outputs=(replace(package.output, scale=package.output.scale * 1.1),)))


def test_a_known_disagreement_is_listed_and_the_layers_before_it_are_compared(tmp_path):
    model = Model((1, 4, 4, 2))
    x = model.operator("ADD", [model.input] * 2, (1, 4, 4, 2), (0.1, 9), table="Add")
    operands = [x, model.constant([2, 2]), model.constant([[1, 1], [1, 1]])]
    model.operator("SPACE_TO_BATCH_ND", operands, (4, 3, 3, 2))
    package = obtain_package(model.save(tmp_path))
    found = checked(package)
    assert not found.findings and "pads with the byte 0" in found.gaps[0]
    assert "operator 0 (ADD" in difference(with_layer(package, 0, act_max=0))


def test_a_softmax_that_the_runtime_cannot_do_is_listed(tmp_path):
    model = Model((1, 1000), quantization=(0.001, 0))
    model.softmax(model.unary("RELU", model.input))
    found = checked(obtain_package(model.save(tmp_path)))
    assert found.gaps and not found.findings


def test_an_operator_that_the_runtime_lacks_is_listed(tmp_path):
    model = Model((1, 8, 8, 1), quantization=(obtain_package(DIGITS).input.scale, -128))
    model.operator("UNIQUE", [model.input], (1, 10), (1 / 256, -128))
    package = replace(obtain_package(DIGITS), reference=Reference(model.save(tmp_path), True))
    found = checked(package)
    assert "after 0 of 5 inputs, TensorFlow Lite Micro stopped" in found.gaps[0] and "UNIQUE" in found.gaps[0]
    assert not found.notes and not found.findings


def test_a_missing_runtime_or_reference_is_listed(monkeypatch):
    def missing(name):
        raise PackageNotFoundError(name)

    package = obtain_package(DIGITS)
    assert "as the reference" in checked(replace(package, reference=None)).gaps[0]
    monkeypatch.setattr(check, "version", missing)
    assert "is not installed" in checked(package).gaps[0]


def test_the_runtime_takes_several_inputs_and_outputs_and_keeps_state_between_steps():
    """The first output is the sum of the inputs, and the second is that of the step before."""
    unit, shape = (1.0, 0), (1, 2)
    model = Model(shape, quantization=unit)
    model.graph.inputs.append(other := model.tensor(shape, "int8", unit))
    total = model.operator("ADD", [model.input, other], shape, table="Add")
    handle = model.operator("VAR_HANDLE", [], [], None, "resource", "VarHandle", sharedName="last")
    before = model.operator("READ_VARIABLE", [handle], shape, unit)
    model.operator("ASSIGN_VARIABLE", [handle, total], shape, unit)
    model.graph.operators[-1].outputs, model.graph.outputs = [], [total, before]
    model.graph.tensors.pop()
    assert model.graph.tensors[handle].type == schema.TensorType.RESOURCE
    data = bytes(model.to_bytes())
    steps = [[np.full(shape, n, np.int8), np.full(shape, 10, np.int8)] for n in (1, 2, 3)]
    answer = run_micro(data, read_graph(data), steps, [], 120)
    assert [[int(x[0, 0]) for x in step.outputs] for step in answer.steps] == [[11, 0], [12, 11], [13, 12]]


def rehash(folder):
    manifest = json.loads((folder / "npu.json").read_text())
    for name in manifest["files"]:
        data = (folder / name).read_bytes()
        manifest["files"][name] = {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    (folder / "npu.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("compiler", ["ours", "upstream"])
@pytest.mark.parametrize(("name", "at"), [("weights.bin", 5), ("params.bin", 0), ("descriptors.bin", 4 * 21)])
def test_a_package_whose_c_holds_other_bytes_is_refused(tmp_path, compiler, name, at):
    folder = tmp_path / "package"
    if compiler == "ours":
        write_package(obtain_package(DIGITS), folder)
    else:
        shutil.copytree(public_data("upstream-package/kws"), folder, copy_function=shutil.copyfile)
    obtain_package(folder)
    data = bytearray((folder / name).read_bytes())
    data[at] ^= 1
    (folder / name).write_bytes(data)
    rehash(folder)
    with pytest.raises(InputError, match=rf"_npu.c and {name} disagree"):
        obtain_package(folder)


def test_a_package_whose_c_has_other_offsets_is_refused(tmp_path):
    package = obtain_package(DIGITS)
    source = re.sub(r"(RESULT_OFFSET UINT32_C\()", r"\g<1>1", package.source)
    write_package(replace(package, source=source), tmp_path)
    rehash(tmp_path)
    with pytest.raises(InputError, match="disagree in RESULT_OFFSET"):
        obtain_package(tmp_path)
