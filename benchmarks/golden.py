"""Golden results against TensorFlow Lite Micro and LiteRT: CPU time per input, on one thread."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tflite_micro.python.tflite_micro import runtime

from benchmarks.row import Row
from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.sim.golden import GoldenModel
from harness.sim.layer import Int8s
from testkit.data import public_model

MODELS = {"KWS": "kws_ref_model", "VWW": "vww_96_int8", "ResNet": "pretrainedResnet_quant"}
TARGET = 12
INPUTS = 32
ROUNDS = 7

Runner = Callable[[Int8s], list[Int8s]]


def _micro(path: Path, shape: tuple[int, ...]) -> Runner:
    interpreter = runtime.Interpreter.from_file(str(path))

    def infer(tensor: Int8s) -> Int8s:
        interpreter.set_input(tensor.reshape(shape), 0)
        interpreter.invoke()
        return interpreter.get_output(0).ravel()

    return lambda inputs: [infer(tensor) for tensor in inputs]


def _litert(path: Path) -> tuple[Runner, tuple[int, ...]]:
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()

    def infer(tensor: Int8s) -> Int8s:
        interpreter.set_tensor(source["index"], tensor.reshape(source["shape"]))
        interpreter.invoke()
        return interpreter.get_tensor(result["index"]).ravel()

    return lambda inputs: [infer(tensor) for tensor in inputs], tuple(source["shape"])


def _milliseconds(runners: list[Runner], inputs: Int8s) -> list[float]:
    """Each one's best round. They take turns, so that a busy spell slows all alike."""
    seconds = np.empty((ROUNDS, len(runners)))
    for turn in np.ndindex(seconds.shape):
        start = time.process_time()
        runners[turn[1]](inputs)
        seconds[turn] = time.process_time() - start
    return list(1000 * seconds.min(axis=0) / len(inputs))


def _compare(name: str, path: Path) -> list[Row]:
    package = compile_model(path, CompileOptions(arena="separate"))
    model = GoldenModel(package)
    litert, shape = _litert(path)
    runners: list[Runner] = [
        lambda inputs: [one.output for one in model.run(inputs, keep_layers=False)],
        _micro(path, shape),
        litert,
    ]
    inputs = np.random.default_rng(0).integers(-128, 128, (INPUTS, package.input.size), np.int8)
    if not np.array_equal(runners[0](inputs), runners[1](inputs)):
        raise AssertionError(f"{name}: the golden outputs differ from TensorFlow Lite Micro's")
    ours, micro, inexact = _milliseconds(runners, inputs)
    what, speedup = f"Golden results per input, {name}", micro / ours
    return [
        Row(
            f"{what}, with every layer's digest",
            f"{ours:.2f} ms",
            f"TensorFlow Lite Micro: {micro:.2f} ms",
            f"{speedup:.1f} times faster",
            f"{TARGET} times",
            bool(speedup >= TARGET),
        ),
        Row(
            what,
            f"{ours:.2f} ms",
            f"LiteRT with XNNPACK (not exact): {inexact:.2f} ms",
            f"{ours / inexact:.1f} times as long",
        ),
    ]


def measure() -> list[Row]:
    return [row for name, file in MODELS.items() for row in _compare(name, public_model(file))]
