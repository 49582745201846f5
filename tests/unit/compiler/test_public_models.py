"""The public models, against TensorFlow Lite Micro, retroSoC's compiler and the RTL's measurements."""

import json
from functools import cache

import numpy as np
import pytest
from PIL import Image

from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.npu.descriptor import Opcode
from harness.package import files
from harness.package.edges import quantize
from harness.package.model import Bases
from harness.package.store import load_package, write_package
from harness.sim.hazards import hazards
from harness.sim.timing import predict, total
from testkit.data import STATELESS_MODELS, measurements_file, public_data, public_model
from tests.unit.compiler.reference import first_difference, random_inputs, right_on_the_measured_rtl

MLPERF = {"kws": "kws_ref_model", "vww": "vww_96_int8", "resnet": "pretrainedResnet_quant", "ad": "ad01_int8"}
RTL = json.loads(measurements_file("models.json").read_text())


@cache
def compiled(name, **options):
    return compile_model(public_model(name), CompileOptions(**options))


def cycles(package):
    return total(predict(package.relocated())).active_cycles


def photos(folder, mode="RGB", size=None):
    images = [
        Image.open(path).convert(mode) for path in sorted(public_data(f"inputs/{folder}").glob("*.png"))
    ]
    return np.stack([np.asarray(image.resize(size or image.size), np.int16) for image in images])


def real_inputs(name, edge):
    """Models whose own front end is not at hand get real features of the right kind, resized."""
    inputs = public_data("inputs")
    features = np.stack([np.fromfile(path, np.int8) for path in sorted((inputs / "kws").glob("*.bin"))])
    match name:
        case "vww_96_int8" | "pretrainedResnet_quant":
            return (photos(f"photos{edge.shape[1]}") - 128).astype(np.int8)
        case "mltk_rock_paper_scissors":
            return (photos("photos96", "L", edge.shape[1:3]) / 64 - 2).astype(np.float32)
        case "ad01_int8":
            return quantize(np.load(inputs / "ad" / "logmel.npy"), edge.scale, edge.zero_point)
        case "str_ww_ref_model":
            spectra = np.load(inputs / "sww" / "calibration_samples.npz")["specs"]
            return quantize(spectra, edge.scale, edge.zero_point)
        case "hello_world_int8":
            return np.arange(-128, 128, dtype=np.int8)
    return np.stack([np.resize(row, edge.size) for row in features])


@pytest.mark.slow
@pytest.mark.parametrize("name", STATELESS_MODELS)
def test_every_layer_equals_the_runtime_on_real_and_random_inputs(name):
    separate, tight = compiled(name, arena="separate"), compiled(name)
    assert separate.keeps_every_layer
    assert first_difference(public_model(name), separate, real_inputs(name, separate.input)) is None
    assert first_difference(public_model(name), tight, random_inputs(tight, 4)) is None
    layers = tight.manifest["tensors"]["layers"]
    for operator in tight.manifest["report"]["operators"]:
        if operator["placement"] == "npu":
            assert layers[operator["descriptor_index"]]["tensor_index"] is not None


@pytest.mark.slow
@pytest.mark.parametrize("name", STATELESS_MODELS)
def test_plans_trip_no_defect_and_are_no_slower_than_upstreams(name):
    package = compiled(name)
    assert package.warnings == ()
    for index, descriptor in enumerate(package.descriptors):
        assert hazards(descriptor, package.descriptors[index - 1]) == []
    assert cycles(package) <= cycles(compiled(name, upstream=True))


@pytest.mark.parametrize("name", STATELESS_MODELS)
def test_a_package_comes_back_whole_from_disk(name, tmp_path):
    write_package(compiled(name), tmp_path / "package")
    assert load_package(tmp_path / "package") == compiled(name)


@pytest.mark.parametrize(("upstream", "right"), [(False, [True, True]), (True, [True, False])])
def test_only_upstreams_keyword_spotting_goes_wrong_on_its_second_inference(upstream, right):
    package = compiled("kws_ref_model", upstream=upstream, arena="separate")
    inputs = real_inputs("kws_ref_model", package.input)[:2]
    assert list(right_on_the_measured_rtl(package, inputs)) == right


def test_keyword_spotting_is_six_percent_quicker_without_a_global_pool():
    package = compiled("kws_ref_model")
    assert cycles(package) <= 0.94 * RTL["models"]["kws"]["counters"]["ideal"]["active_cycles"]
    assert Opcode.GLOBAL_AVERAGE_POOL not in {descriptor.opcode for descriptor in package.descriptors}
    assert any("average of 125" in entry["rewrite"] for entry in package.manifest["report"]["rewrites"])


def test_visual_wake_words_fits_a_tight_arena():
    assert compiled("vww_96_int8").arena_bytes < 65_000
    assert compiled("vww_96_int8", upstream=True).arena_bytes == 101_376


@pytest.mark.parametrize("key", MLPERF)
def test_upstream_choices_give_the_descriptors_that_the_rtl_ran(key):
    package = compiled(MLPERF[key], upstream=True)
    words = [list(descriptor.words()) for descriptor in package.relocated(Bases(**RTL["bases"]))]
    assert words == RTL["models"][key]["descriptors"]


def test_upstream_choices_give_upstreams_bytes_and_warn_of_the_global_pool():
    ours, theirs = compiled("kws_ref_model", upstream=True), public_data("upstream-package/kws")
    for name in (files.DESCRIPTORS, files.WEIGHTS, files.PARAMS):
        assert files.contents(ours)[name] == (theirs / name).read_bytes()
    manifest = json.loads((theirs / files.MANIFEST).read_text())
    for key in manifest.keys() - {"compiler", "files", "report", "steps", "tensors", "workload"}:
        assert ours.manifest[key] == manifest[key]
    assert manifest["tensors"]["input"].items() <= ours.manifest["tensors"]["input"].items()
    assert manifest["report"]["output"].items() <= ours.manifest["report"]["output"].items()
    for mine, other in zip(
        ours.manifest["report"]["operators"], manifest["report"]["operators"], strict=True
    ):
        for key in other.keys() & {
            "placement",
            "descriptor_index",
            "geometry",
            "quantization",
            "tile",
            "weights",
        }:
            assert mine[key] == other[key]
    assert ["stale-pool-sums" in warning for warning in ours.warnings] == [True]


def test_upstreams_own_package_loads_as_the_same_plan():
    package, ours = (
        load_package(public_data("upstream-package/kws")),
        compiled("kws_ref_model", upstream=True),
    )
    assert (package.prefix, package.softmax, package.descriptors) == ("kws", ours.softmax, ours.descriptors)
    assert (package.input, package.output.offset) == (ours.input, ours.output.offset)
