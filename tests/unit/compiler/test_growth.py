"""Padded channels and large depthwise kernels: exact, and no costlier than in proportion to the layer."""

import numpy as np
import pytest

from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.compiler.tuning import nominal_cycles
from tests.unit.compiler.builder import VALID, Model
from tests.unit.compiler.reference import compile_exactly, random_inputs, right_on_the_measured_rtl


def padded_sum(shape, channels, rows=(0, 0)):
    model = Model((1, *shape))
    padded = model.pad(model.input, [(0, 0), rows, rows, channels])
    model.binary("ADD", padded, padded)
    return model


def depthwise(shape, *arguments, **options):
    model = Model((1, *shape))
    model.depthwise(model.input, *arguments, **options)
    return model


def grouped(shape, channels, groups):
    model = Model((1, *shape))
    model.conv(model.input, channels, (3, 3), groups=groups)
    return model


MODELS = {
    "pad 24 to 28": lambda: padded_sum((6, 5, 24), (0, 4)),
    "pad 3 on both sides, and the border": lambda: padded_sum((6, 5, 3), (2, 2), (1, 2)),
    "pad 128 to 256": lambda: padded_sum((4, 4, 128), (0, 128)),
    "pad 160 on both sides": lambda: padded_sum((4, 3, 160), (16, 7)),
    "pad 40 to 500": lambda: padded_sum((3, 3, 40), (60, 400)),
    "pad 131": lambda: padded_sum((3, 3, 131), (0, 5)),
    "5x5": lambda: depthwise((6, 7, 32), (5, 5)),
    "5x5, 11 bands, the last overlapping": lambda: depthwise((7, 6, 85), (5, 5), (2, 2)),
    "7x7 at one position": lambda: depthwise((7, 7, 36), (7, 7), padding=VALID),
    "dilated": lambda: depthwise((7, 7, 40), (3, 3), dilation=(2, 2)),
    "stride 3": lambda: depthwise((8, 8, 64), (3, 3), (3, 3)),
    "multiplier 3": lambda: depthwise((4, 4, 60), (3, 3), multiplier=3),
    "multiplier 2, with a weight of -128": lambda: depthwise((5, 4, 30), (5, 5), multiplier=2, lowest=-128),
    "21 steps at one position": lambda: depthwise((21, 1, 64), (21, 1), padding=VALID),
    "a row": lambda: depthwise((1, 20, 70), (1, 9), (2, 2)),
    "a long column": lambda: depthwise((30, 1, 40), (19, 1)),
    "groups of 3 to 2": lambda: grouped((4, 5, 63), 42, 21),
    "groups of 16 to 40": lambda: grouped((3, 3, 80), 200, 5),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_plan_is_simple_exact_and_clear_of_the_rtl_s_defects(name, tmp_path):
    package = compile_exactly(MODELS[name]().save(tmp_path), CompileOptions(arena="separate"))
    assert not package.is_staged and not package.warnings
    assert all(right_on_the_measured_rtl(package, random_inputs(package, 1)))


def costs(model, folder):
    package = compile_model(model.save(folder), CompileOptions(arena="separate"))
    constants = len(package.weights) + len(package.params)
    return np.array([len(package.descriptors), constants, nominal_cycles(package.descriptors)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda times: padded_sum((8, 8 * times, 24), (0, 8)),
        lambda times: padded_sum((8, 8, 192 * times), (0, 64 * times)),
        lambda times: depthwise((7, 7, 168 * times), (5, 5)),
        lambda times: depthwise((7, 7 * times, 64), (5, 5)),
    ],
    ids=["pad by pixels", "pad by channels", "depthwise by channels", "depthwise by pixels"],
)
def test_four_times_the_layer_costs_about_four_times_as_much(make, tmp_path):
    assert (costs(make(4), tmp_path) <= 4.6 * costs(make(1), tmp_path)).all()


def test_padded_channels_take_a_few_descriptors(tmp_path):
    assert costs(padded_sum((64, 64, 24), (0, 8)), tmp_path)[0] <= 3
