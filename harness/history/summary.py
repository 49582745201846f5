"""Reduces a workload's result to what is stored and compared."""

import hashlib
import math
from functools import cache
from importlib.metadata import version

from harness.history.comparison import Snapshot
from harness.history.digests import digests_of
from harness.history.noise import outliers, trimmed_mean
from harness.history.records import CPU_STEP_CYCLES, Key, LayerRecord, Measurement, named_counts, unique_names
from harness.results.cases import Distribution
from harness.results.metrics import metric_named
from harness.results.records import LayerMetrics
from harness.results.workload import WorkloadResult


def key_of(result: WorkloadResult) -> Key:
    return Key(result.board.name, result.board.kind, result.name)


def snapshot_of(result: WorkloadResult) -> Snapshot:
    layers = {layer.name: layer.counts for layer in layers_of(result)}
    return Snapshot(setup_of(result), metrics_of(result), layers, digests_of(result), descriptors_of(result))


def setup_of(result: WorkloadResult) -> dict[str, str]:
    board = result.board
    cases, inputs, outputs = hashlib.sha256(), hashlib.sha256(), hashlib.sha256()
    knows_inputs = bool(result.cases) and not result.cases.waived
    for case in result.cases:
        knows_inputs &= case.input_digest is not None
        inputs.update(f"{case.input_digest},".encode())
        cases.update(ascii((case.name, case.label)).encode())
        outputs.update(ascii(case.outputs or case.output).encode())
    if result.sweep:  # whose metrics compare only over the same points
        cases.update(ascii(result.sweep.axes).encode())
    parts = {
        "bitstream": board.bitstream_sha256,
        "rtl": board.rtl_revision,
        "driver": board.driver_sha256,
        "npu": board.npu_version,
        "clocks": f"core {board.core_hz} Hz, NPU {board.npu_hz} Hz" if board.core_hz else None,
        "file": result.source,
        "model": result.model_sha256,
        "toolchain": result.toolchain,
        "compiler": result.compiler or _compiler_version(),
        "image": result.image_id,
        "cases": cases.hexdigest()[:16],
        "inputs": inputs.hexdigest()[:16] if knows_inputs else None,
        "outputs": outputs.hexdigest()[:16],
    }
    return {name: value for name, value in parts.items() if value}


def metrics_of(result: WorkloadResult) -> dict[str, Measurement]:
    log = result.cases
    metrics = {
        name: _measurement(values, log.golden.get(name), metric_named(name).is_noisy(result.board.kind))
        for name, values in log.measured.items()
        if values.counts
    }
    whole = dict(result.metrics)
    if log.labelled:
        whole["top1_percent"] = 100 * log.correct / log.labelled
    return metrics | {name: Measurement(v, v, v) for name, v in whole.items() if math.isfinite(v)}


def layers_of(result: WorkloadResult) -> list[LayerRecord]:
    names = unique_names(layer.name for layer in result.layers)
    return [_layer(name, layer) for name, layer in zip(names, result.layers, strict=True)]


def descriptors_of(result: WorkloadResult) -> dict[str, dict[str, str]]:
    names = unique_names(layer.name for layer in result.layers)
    return {
        name: layer.descriptor for name, layer in zip(names, result.layers, strict=True) if layer.descriptor
    }


def _layer(name: str, layer: LayerMetrics) -> LayerRecord:
    golden, measured = named_counts(layer.golden), named_counts(layer.measured) if layer.measured else None
    if layer.golden_cpu_cycles is not None:
        golden[CPU_STEP_CYCLES] = layer.golden_cpu_cycles
    if layer.cpu_cycles is not None:
        measured = (measured or golden) | {CPU_STEP_CYCLES: layer.cpu_cycles}
    return LayerRecord(name, layer.opcode, golden, measured, layer.phases)


@cache
def _compiler_version() -> str:
    return f"npu-hil {version('npu-hil')}"


def _measurement(values: Distribution, golden: Distribution | None, noisy: bool) -> Measurement:
    cases = values.counts.total()
    mean, error = trimmed_mean(values.counts, outliers(cases) if noisy else 0)
    expected = golden.median if golden and golden.counts else None
    return Measurement(values.median, mean, values.p99, expected, error, cases)
