"""Random data in styles that reach the corners of the arithmetic and still show in the outputs."""

from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import WEIGHTED_OPCODES, Opcode
from harness.workloads.fuzz.scaling import SCALINGS, scaled
from harness.workloads.fuzz.shapes import Requests

BYTE_EDGES = (-128, -127, -1, 0, 1, 126, 127)

# From a generator, a shape and the value that stands for zero.
_Style = Callable[[Generator, tuple[int, ...], int], NDArray[Any]]
STYLES: dict[str, _Style] = {
    "uniform": lambda draw, shape, zero: draw.integers(-128, 128, shape),
    "extremes": lambda draw, shape, zero: draw.choice((-128, 127), shape),
    "edges": lambda draw, shape, zero: draw.choice((*BYTE_EDGES, zero), shape),
    "lowest": lambda draw, shape, zero: np.full(shape, -128),
    "highest": lambda draw, shape, zero: np.full(shape, 127),
    "zero": lambda draw, shape, zero: np.full(shape, zero),
    "constant": lambda draw, shape, zero: np.full(shape, draw.integers(-128, 128)),
    "near zero": lambda draw, shape, zero: zero + draw.integers(-3, 4, shape),
    "sparse": lambda draw, shape, zero: np.where(
        draw.random(shape) < 0.8, zero, draw.integers(-128, 128, shape)
    ),
    "negative": lambda draw, shape, zero: draw.integers(-128, 0, shape),
    "positive": lambda draw, shape, zero: draw.integers(1, 128, shape),
}


def draw_operands(random: Random, layer: LayerSpec, requests: Requests) -> tuple[LayerSpec, dict[str, str]]:
    """The layer with zero points, bounds and data, and the name of each style that was used."""
    layer = _draw_quantization(random, layer, requests)
    draw = np.random.default_rng(layer.seed)
    sources = {"input0": (layer.input_shape, layer.input0_zero, -128)}
    if layer.opcode == Opcode.ADD:
        sources["input1"] = layer.input_shape, layer.input1_zero, -128
    styles, data = {}, {}
    weights = {"weight": (layer.weight_shape, 0, -127)} if layer.opcode in WEIGHTED_OPCODES else {}
    for operand, (shape, zero, lowest) in {**sources, **weights}.items():
        usual = "uniform" if random.random() < 0.75 else random.choice(list(STYLES))
        style = styles[f"{operand} data"] = requests.get(f"{operand} data", usual)
        data[f"{operand}_data"] = STYLES[style](draw, shape, zero).clip(lowest, 127)
    layer = layer.changed(**data)
    if "param" in layer.operands:
        usual = "fitted" if random.random() < 0.6 else random.choice(SCALINGS)
        styles["scaling"] = requests.get("scaling", usual)
        layer = scaled(draw, layer, styles["scaling"], requests)
    return layer, styles


def _draw_quantization(random: Random, layer: LayerSpec, requests: Requests) -> LayerSpec:
    def byte() -> int:
        return random.choice(BYTE_EDGES) if random.random() < 0.25 else random.randint(-128, 127)

    zeros = {name: requests.get(name, byte()) for name in ("input0_zero", "input1_zero", "output_zero")}
    layer = layer.changed(**zeros, seed=random.getrandbits(32))
    # Narrow bounds hide wrong values, so they are the exception.
    bounds = [(-128, 127)] * 5 + [(layer.output_zero, 127), sorted((byte(), byte()))]
    low, high = random.choice([*bounds, (random.randint(-128, -64), random.randint(64, 127))])
    if "act_min" in requests or "act_max" in requests:
        low, high = requests.get("act_min", -128), requests.get("act_max", 127)
    return layer.changed(act_min=low, act_max=high)
