"""The jobs of a product, run on the simulator, against the int64 reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.boards.ports import load_spec
from harness.errors import InputError
from harness.run.jobs import SimulatedJobs
from harness.sim.hazards import hazards
from harness.suite.matmul import SHAPES, Shape, random_operands, reference
from harness.workloads.matmul.product import MAX_K, Product
from harness.workloads.matmul.tiles import choose_tiling

SPEC = load_spec({})
PLAIN = {"input_zero": 0, "weight_zero": 0, "output_zero": 0, "bias": None}
PLAIN |= {"input_scale": 1, "weight_scale": 1, "output_scale": 1}


def product_of(x, w, **given):
    values = PLAIN | given
    zeros, scales = (
        [values[f"{of}_{what}"] for of in ("input", "weight", "output")] for what in ("zero", "scale")
    )
    return Product(x, w, values["bias"], zeros, scales)


def check(x, w, given, tile=(None, None), spec=SPEC):
    product, simulator = product_of(x, w, **given), SimulatedJobs()
    y = np.full((len(x), len(w)), -1)
    for part in choose_tiling(product, spec, *tile):
        assert not any(hazards(descriptor, None) for descriptor in simulator.load(part.job))
        assert all(spec.is_free_ram(block.span) for block in part.job.memory)
        outcome = simulator.check(part.job)
        assert not outcome.case.problems
        y[part.rows, part.columns] = part.decode(outcome.blocks[0])
    assert np.array_equal(y, reference(x, w, **PLAIN | given))
    return y


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.builds(
        Shape,
        *(st.integers(1, most) for most in (40, 70, 70)),
        st.integers(0, 255),
        lowest_weight=st.integers(0, 200),
        per_channel=st.booleans(),
        tile=st.none(),
    ),
    st.tuples(*[st.none() | st.integers(5, 80)] * 2),
)
def test_any_shape_and_tile(shape, tile):
    check(*random_operands(shape), tile)


@pytest.mark.parametrize(
    ("shape", "tile"),
    [
        (Shape(64, 1024, 512, 128, per_channel=True), (None, None)),
        (Shape(4352, 2, 3, 1), (5000, 1)),
        (Shape(9, 2, 8200, 200, per_channel=True), (None, 9000)),
        (Shape(2, MAX_K, 3, 255), (None, None)),
    ],
    ids=str,
)
def test_large_shapes(shape, tile):
    check(*random_operands(shape), tile)


def test_the_suites_outputs_are_not_saturated():
    for shape in SHAPES[1:]:
        x, w, given = random_operands(shape)
        assert np.isin(product_of(x, w, **given).expected, [0, 255]).mean() < 0.1


@pytest.mark.parametrize("zero", [0, 1, 127, 128, 254, 255])
def test_every_weight_is_exact(zero):
    x, w = np.ones((1, 1), np.uint8), np.arange(256, dtype=np.uint8)[:, None]
    assert check(x, w, {"weight_zero": zero, "output_zero": zero}).tolist() == [list(range(256))]


def test_the_largest_sums_do_not_overflow():
    x, w = np.full((1, MAX_K), 255, np.uint8), np.full((1, MAX_K), 255, np.uint8)
    assert check(x, w, {"output_scale": 255.0 * MAX_K * 5}).tolist() == [[51]]
    assert check(x, w, {}).tolist() == [[255]]


def test_it_rounds_twice():
    """5 / 4 is nearest to 1, but becomes 2.5, then 3, then 1.5, then 2."""
    x, w = np.array([[5], [6], [0]], np.uint8), np.array([[2], [0]], np.uint8)
    y = check(x, w, {"weight_zero": 1, "output_zero": 10, "output_scale": 4})
    assert (y - 10).tolist() == [[2, -1], [2, -2], [0, 0]]


def test_extreme_scales_saturate_or_vanish():
    product = product_of(
        [[2]], [[2], [0], [1], [2]], weight_zero=1, output_zero=9, output_scale=[1e-300] * 3 + [1e300]
    )
    assert product.expected.tolist() == [[255, 0, 9, 9]]


def test_operands_larger_than_the_free_ram():
    spec = load_spec({"layout": {"runner": {"base": 0x3801_0000, "size": 0x10F_0000}}})
    x, w, given = random_operands(Shape(300, 200, 400, 128))
    check(x, w, given, spec=spec)
    with pytest.raises(InputError, match="a tile of 8 x 400 does not fit 65,536 bytes"):
        check(x, w, given, (None, 400), spec)


@pytest.mark.parametrize(
    ("x", "w", "given", "message"),
    [
        (
            np.ones((1, MAX_K + 1), np.uint8),
            np.ones((1, MAX_K + 1), np.uint8),
            {},
            "above the limit of 16,384",
        ),
        (np.ones((9000, 1), np.uint8), np.ones((9000, 1), np.uint8), {}, "M x N is 81,000,000"),
        ([[1, 2]], [[1], [2]], {}, r"w is \[N, K\]"),
        ([1], [[1]], {}, "x must be a matrix"),
        ([[1], [1, 2]], [[1]], {}, "differ in length"),
        ([[1]], [[-1]], {}, "w must hold integers from 0 to 255"),
        ([[1.5]], [[1]], {}, "x must hold integers"),
        ([[1]], [[1]], {"weight_zero": 256}, "weight_zero must be"),
        ([[1]], [[1]], {"bias": [1, 2]}, "bias must be 1 integers"),
        ([[1]], [[1]], {"bias": [2**31]}, "bias must be"),
        ([[1]], [[1]], {"output_scale": 0}, "output_scale must be"),
        ([[1]], [[1]], {"input_scale": np.nan}, "input_scale must be"),
        ([[1]], [[1], [1], [1]], {"output_scale": [1, 2]}, "or 3 of them"),
        ([[1]], [[0], [1]], {"bias": [0, 2**31 - 1], "output_scale": 4}, "channel 1, as its bias"),
        ([[1]], [[1]], {"bias": [2**29], "input_scale": 4}, "scaled sum"),
    ],
)
def test_bad_operands_are_refused(x, w, given, message):
    with pytest.raises(InputError, match=message):
        product_of(x, w, **given)


@pytest.mark.parametrize(
    ("tile", "message"), [((0, 1), "tile_m"), ((1, 2.5), "tile_n"), ((1, 1), "160,000 jobs")]
)
def test_bad_tiles_are_refused(tile, message):
    with pytest.raises(InputError, match=message):
        choose_tiling(product_of(*[np.ones((400, 1), np.uint8)] * 2), SPEC, *tile)
