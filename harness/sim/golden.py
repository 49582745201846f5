"""What a package must compute for an input: every layer, its digest, the logits and the output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from zlib_ng.zlib_ng import crc32

from harness.errors import InputError
from harness.npu.descriptor import Opcode, Span
from harness.npu.result import Fault
from harness.package.cpu_steps import CpuStep
from harness.package.model import NOMINAL_BASES, Package
from harness.sim.arithmetic import compute
from harness.sim.blas import one_thread
from harness.sim.cpu_steps import run_cpu_step
from harness.sim.fast import fast_layer
from harness.sim.layer import Int8s, Layer, load_constants
from harness.sim.memory import SparseMemory
from harness.sim.scratch import WorkingArray
from harness.sim.softmax import softmax
from harness.sim.validation import find_violation

# A batch shares the interpreter's overhead, but its tensors should stay in the CPU's cache.
_BATCH_ELEMENTS = 1 << 19
_LARGEST_BATCH = 64
_ARENAS = WorkingArray()


@dataclass(frozen=True)
class Inference:
    layers: list[Int8s]  # for each layer, the bytes of its output span as it wrote them, if kept
    digests: list[int]  # CRC-32 of each
    logits: Int8s  # the outputs' places in the arena when the plan ends, end to end
    output: Int8s  # after the softmax of a simple plan
    state: Int8s  # that it leaves


class GoldenModel:
    """Runs a plan as the board does: on a zeroed arena that holds the inputs and the state."""

    def __init__(self, package: Package) -> None:
        self._package = package
        constants = SparseMemory()
        constants.write(NOMINAL_BASES.weights, package.weights)
        constants.write(NOMINAL_BASES.params, package.params)
        self._layers: list[Callable[[Int8s], Int8s]] = [
            partial(run_cpu_step, layer.work, package.params)
            if isinstance(layer.work, CpuStep)
            else _Step(package, layer.number, constants).run
            for layer in package.layers
        ]
        largest = max(max(layer.input_spans[0].size, layer.output_span.size) for layer in package.layers)
        self._batch = min(max(1, _BATCH_ELEMENTS // largest), _LARGEST_BATCH)
        self.state = np.frombuffer(package.initial_state, np.int8)

    def run(self, inputs: Int8s, *, keep_layers: bool = True) -> list[Inference]:
        """`inputs` is [N, input bytes]. Without `keep_layers`, only each layer's digest is kept.

        For a model with state they are the next steps, unless each row ends with a state of its own.
        """
        package = self._package
        size, whole = package.input_bytes, package.input_bytes + package.state_bytes
        if inputs.dtype != np.int8 or inputs.shape[1:] not in ((size,), (whole,)):
            raise ValueError(f"inputs must be int8 [N, {size}], not {inputs.dtype} {list(inputs.shape)}")
        inferences: list[Inference] = []
        with one_thread():
            if inputs.shape[1] == whole:
                for start in range(0, len(inputs), self._batch):
                    inferences += self._run_batch(inputs[start : start + self._batch], keep_layers)
            else:
                for row in inputs:
                    inferences += self._run_batch(np.concatenate([row, self.state])[None], keep_layers)
                    self.state = inferences[-1].state
        return inferences

    def _run_batch(self, inputs: Int8s, keep_layers: bool) -> list[Inference]:
        package, arenas = self._package, self._arenas(inputs)
        layers: list[list[Int8s]] = [[] for _ in inputs]
        digests: list[list[int]] = [[] for _ in inputs]
        for run in self._layers:
            for index, tensor in enumerate(run(arenas)):
                digests[index].append(crc32(tensor.data))
                if keep_layers:
                    layers[index].append(tensor.copy())
        results = np.concatenate([arenas[:, span.address : span.end] for span in package.result_spans], 1)
        logits, states = results[:, : package.output_bytes], results[:, package.output_bytes :]
        outputs = softmax(logits, package.softmax) if package.softmax else logits
        return [Inference(*parts) for parts in zip(layers, digests, logits, outputs, states, strict=True)]

    def _arenas(self, inputs: Int8s) -> Int8s:
        arenas = _ARENAS.empty((len(inputs), self._package.arena_bytes), np.int8)
        arenas.fill(0)
        start = 0
        for span in self._package.source_spans:
            arenas[:, span.address : span.end] = inputs[:, start : start + span.size]
            start += span.size
        return arenas


class _Step:
    """One descriptor, run over a batch of arenas."""

    def __init__(self, package: Package, index: int, constants: SparseMemory) -> None:
        self._name = f"{package.workload}: layer {index} ({package.layer_names[index]})"
        self._descriptor = layer = package.descriptors[index]
        bases = NOMINAL_BASES
        placed = layer.relocated(arena=bases.arena, weights=bases.weights, params=bases.params)
        if violation := find_violation(placed.words()):
            raise InputError(f"{self._name} is invalid: {violation.reason}")
        self._check_regions(package)
        self._weights, self._params = load_constants(constants, placed)
        self._fast = fast_layer(layer, self._weights, self._params)
        self._sources = [(layer.input0_base, layer.input0_row_bytes)]
        if layer.opcode == Opcode.ADD:
            self._sources.append((layer.input1_base, layer.input1_row_bytes))

    def _check_regions(self, package: Package) -> None:
        layer = self._descriptor
        for region, size, spans in (
            ("arena", package.arena_bytes, [layer.input0_span, layer.input1_span, layer.output_span]),
            ("weights", len(package.weights), [layer.weight_span]),
            ("parameters", len(package.params), [layer.param_span]),
        ):
            if not all(Span(0, size).contains(span) for span in spans):
                raise InputError(f"{self._name} reaches past the {size} bytes of the {region}")

    def run(self, arenas: Int8s) -> Int8s:
        """Writes the output into the arenas, and returns that part of them."""
        layer = self._descriptor
        inputs = [_tensors(arenas, *source, (layer.h, layer.w, layer.cin)) for source in self._sources]
        span = layer.output_span
        stored = arenas[:, span.address : span.end]
        output = _tensors(arenas, span.address, layer.output_row_bytes, (layer.oh, layer.ow, layer.cout))
        if output[0].size < span.size:
            stored.fill(0)  # no input lies between its rows, as the NPU refuses an overlap
        if self._fast:
            self._fast(inputs, output)
        else:
            output[...] = [self._checked(tensors) for tensors in zip(*inputs, strict=True)]
        return stored

    def _checked(self, inputs: Sequence[Int8s]) -> Int8s:
        output, failure = compute(Layer(self._descriptor, list(inputs), self._weights, self._params))
        if failure is None:
            return output
        if failure.fault == Fault.ARITHMETIC:
            raise InputError(
                f"{self._name} overflows int32 on one of the inputs: the NPU would stop with fault 7"
            )
        raise InputError(f"{self._name} has a weight of -128 or an illegal parameter: the NPU refuses it")


def _tensors(arenas: Int8s, offset: int, row_bytes: int, shape: tuple[int, ...]) -> Int8s:
    """A view, [N, H, W, C], of the same tensor in each arena."""
    strides = (arenas.shape[1], row_bytes, shape[2], 1)
    return np.ndarray((len(arenas), *shape), np.int8, arenas, offset, strides)
