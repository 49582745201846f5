from pathlib import Path

import numpy as np
import pytest

from harness.arguments import Block, Out

SOURCE = Path(__file__).with_name("scale.c")


@pytest.mark.needs("rv32")
def test_scale(board):
    x, offsets = np.arange(-5, 6, dtype=np.int16), np.full(11, 7, np.int32)
    arguments = {"x": x, "out": Out(11, np.int32), "n": 11, "how": Block(gain=3, offsets=offsets)}
    run = board.run_kernel(SOURCE, "scale", arguments, lambda x, gain, offsets: x * gain + offsets)
    assert run.instructions < 200


@pytest.mark.needs("npu")
def test_product(board):
    x, w = np.array([[10, 20, 30]], np.uint8), np.array([[0, 128, 255], [129, 129, 129]], np.uint8)
    run = board.matmul(x, w, weight_zero=128, output_zero=5, output_scale=[100, 2], bias=[0, 4])
    assert run.y.tolist() == [[30, 37]]
