"""`hil simulate` against TensorFlow Lite Micro and LiteRT: CPU time for each further input, on one thread."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tflite_micro.python.tflite_micro import runtime

from benchmarks._boards import scratch
from benchmarks.row import Row
from harness.children import run_command
from harness.sim.layer import Int8s
from testkit.benches import HIL
from testkit.data import public_model

# Each with the further inputs of a long run, which must outweigh the noise in the command's start.
MODELS = {
    "KWS": ("kws_ref_model", 20_000),
    "VWW": ("vww_96_int8", 5_000),
    "ResNet": ("pretrainedResnet_quant", 5_000),
}
TARGETS = {"KWS": 15}
FEW_INPUTS = 128
ROUNDS = 3
COMMAND_SECONDS = 600

Infer = Callable[[Int8s], Int8s]


def _micro(path: Path, shape: tuple[int, ...]) -> Infer:
    interpreter = runtime.Interpreter.from_file(str(path))

    def infer(tensor: Int8s) -> Int8s:
        interpreter.set_input(tensor.reshape(shape), 0)
        interpreter.invoke()
        return interpreter.get_output(0).ravel()

    return infer


def _litert(path: Path) -> tuple[Infer, tuple[int, ...]]:
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()

    def infer(tensor: Int8s) -> Int8s:
        interpreter.set_tensor(source["index"], tensor.reshape(source["shape"]))
        interpreter.invoke()
        return interpreter.get_tensor(result["index"]).ravel()

    return infer, tuple(source["shape"])


def _simulate(model: Path, *arguments: object) -> float:
    """The command's CPU seconds, the system's included."""
    before = os.times()
    command = [HIL, "simulate", str(model), *map(str, arguments)]
    run_command(command, RuntimeError, COMMAND_SECONDS)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def _seconds_each(infer: Infer, inputs: Int8s) -> float:
    start = time.process_time()
    for tensor in inputs:
        infer(tensor)
    return (time.process_time() - start) / len(inputs)


def _check(model: Path, micro: Infer, inputs: Int8s) -> None:
    with scratch() as folder:
        np.save(folder / "inputs.npy", inputs)
        _simulate(model, "--inputs", folder / "inputs.npy", "--json", folder / "report.json")
        result = json.loads((folder / "report.json").read_text())
    if [case["output"] for case in result["cases"]] != [micro(tensor).tolist() for tensor in inputs]:
        raise AssertionError(f"{model.name}: the golden outputs differ from TensorFlow Lite Micro's")


def _compare(name: str, model: Path, further: int) -> list[Row]:
    litert, shape = _litert(model)
    micro = _micro(model, shape)
    inputs = np.random.default_rng(0).integers(-128, 128, (FEW_INPUTS, *shape[1:]), np.int8)
    _check(model, micro, inputs)
    # They take turns, so that a busy spell slows all alike.
    rounds = [
        (
            _simulate(model, "--random", FEW_INPUTS),
            _simulate(model, "--random", FEW_INPUTS + further),
            _seconds_each(micro, inputs),
            _seconds_each(litert, inputs),
        )
        for _ in range(ROUNDS)
    ]
    short, long, exact, inexact = 1000 * np.min(rounds, axis=0)
    ours, target = (long - short) / further, TARGETS.get(name)
    what = f"`hil simulate`, each further {name} input"
    return [
        Row(
            what,
            f"{ours:.2f} ms",
            f"TensorFlow Lite Micro: {exact:.2f} ms",
            f"{exact / ours:.1f} times faster",
            f"{target} times" if target else "",
            bool(exact / ours >= target) if target else None,
        ),
        Row(
            what,
            f"{ours:.2f} ms",
            f"LiteRT with XNNPACK (not exact): {inexact:.2f} ms",
            f"{ours / inexact:.1f} times as long",
        ),
    ]


def measure() -> list[Row]:
    return [
        row for name, (file, further) in MODELS.items() for row in _compare(name, public_model(file), further)
    ]
