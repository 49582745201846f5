"""Invented slips of the kind that RTL has, for showing that the checks catch them."""

import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from harness.npu.descriptor import DESCRIPTOR_BYTES, LANES, WEIGHTED_OPCODES, Opcode, Span
from harness.npu.encoding import MAX_SHIFT, MIN_SHIFT
from harness.npu.result import Counters
from harness.sim.layer import Defect, HangError, Int8s, Int64s, Layer
from harness.sim.memory import BusError, Memory
from harness.sim.windows import divide_rounding_away, pool_counts


class InventedDefect(Defect):
    def __init__(self, seed: int = 0) -> None:
        self.seed = seed


def _is_weighted(layer: Layer) -> bool:
    return layer.descriptor.opcode in WEIGHTED_OPCODES


def _products(layer: Layer, sums: Int64s) -> tuple[Int64s, Int64s]:
    """The requantizer's 64-bit products, and each channel's right shift."""
    shift = layer.params[:, 2].clip(MIN_SHIFT, MAX_SHIFT)
    return (sums << np.maximum(shift, 0)) * layer.params[:, 1], np.maximum(-shift, 0)


def _slower(counters: Counters, percent: int) -> Counters:
    return counters._replace(active_cycles=-(-counters.active_cycles * (100 + percent) // 100))


class StuckLane(InventedDefect):
    name = "stuck-lane"
    description = "Multiplier lane 5 adds nothing, so channels 5, 13, 21 and so on keep their bias"

    def sums(self, layer: Layer, sums: Int64s) -> None:
        if _is_weighted(layer):
            sums[..., 5::LANES] = layer.params[5::LANES, 0]


class SingleRounding(InventedDefect):
    name = "single-rounding"
    description = "The requantizer rounds once and not twice"

    def scaled(self, layer: Layer, sums: Int64s, values: Int64s) -> None:
        if _is_weighted(layer):
            products, right = _products(layer, sums)
            values[...] = (products + (1 << (30 + right))) >> (31 + right)


class TiesRoundUp(InventedDefect):
    name = "ties-round-up"
    description = "The requantizer's right shift rounds negative ties up and not away from zero"

    def scaled(self, layer: Layer, sums: Int64s, values: Int64s) -> None:
        if _is_weighted(layer):
            products, right = _products(layer, sums)
            values[...] = (((products + (1 << 30)) >> 31) + ((1 << right) >> 1)) >> right


class NarrowAccumulator(InventedDefect):
    name = "narrow-accumulator"
    description = "Only 24 bits of each sum reach the requantizer"

    def sums(self, layer: Layer, sums: Int64s) -> None:
        if _is_weighted(layer):
            sums[...] = sums << 40 >> 40


class WrongPaddingValue(InventedDefect):
    name = "wrong-padding-value"
    description = "Convolutions read 0 in the padding and not the input's zero point"

    def load(self, layer: Layer) -> None:
        layer.padding = 0


class WeightBitFlip(InventedDefect):
    name = "weight-bit-flip"
    description = "Bit 6 of the weight buffer's first byte reads flipped"

    def load(self, layer: Layer) -> None:
        if _is_weighted(layer) and layer.weights.min() >= layer.lowest_weight:
            layer.weights = layer.weights.copy()
            layer.weights[0, 0] ^= 1 << 6
            layer.lowest_weight = -128


class LostLastSlice(InventedDefect):
    name = "lost-last-slice"
    description = "A last K slice of exactly one term, after longer ones, is skipped"

    def load(self, layer: Layer) -> None:
        descriptor = layer.descriptor
        dense = descriptor.opcode in (Opcode.CONV2D, Opcode.FULLY_CONNECTED)
        if dense and descriptor.full_k % descriptor.k_slice == 1:
            layer.weights = layer.weights.copy()
            layer.weights[:, -1] = 0


class StaleParameterWindow(InventedDefect):
    name = "stale-parameter-window"
    description = "Channels from 512 on get the biases and multipliers of the first 512"

    def load(self, layer: Layer) -> None:
        layer.params = layer.params[np.arange(len(layer.params)) % 512]


class StaleWeights(InventedDefect):
    name = "stale-weights"
    description = "Weights at the same address and of the same shape as the last are not read again"

    def reset(self) -> None:
        self._span = Span(0, 0)
        self._weights: Int8s = np.zeros(0, np.int8)

    def load(self, layer: Layer) -> None:
        if not _is_weighted(layer):
            return
        if (layer.descriptor.weight_span, layer.weights.shape) == (self._span, self._weights.shape):
            layer.weights = self._weights
        elif layer.weights.min() >= layer.lowest_weight:
            self._span, self._weights = layer.descriptor.weight_span, layer.weights


class AddSharesZeroPoint(InventedDefect):
    name = "add-shares-zero-point"
    description = "ADD uses the first input's zero point for both"

    def load(self, layer: Layer) -> None:
        layer.descriptor = replace(layer.descriptor, input1_zero=layer.descriptor.input0_zero)


class AverageCountsPadding(InventedDefect):
    name = "average-counts-padding"
    description = "AVERAGE_POOL divides by the whole kernel, padding included"

    def scaled(self, layer: Layer, sums: Int64s, values: Int64s) -> None:
        if layer.descriptor.opcode == Opcode.AVERAGE_POOL:
            values[...] = divide_rounding_away(sums, np.asarray(layer.descriptor.full_k))


class MaxPoolSeesPadding(InventedDefect):
    name = "max-pool-sees-padding"
    description = "MAX_POOL takes the padding, as the zero point, into its maximum"

    def output(self, layer: Layer, output: Int8s, written: NDArray[np.bool_]) -> None:
        descriptor = layer.descriptor
        if descriptor.opcode == Opcode.MAX_POOL:
            zero = min(descriptor.input0_zero, descriptor.act_max)
            np.maximum(output, zero, out=output, where=pool_counts(descriptor) < descriptor.full_k)


class ClampOffByOne(InventedDefect):
    name = "clamp-off-by-one"
    description = "An upper activation bound below 127 lets one more value through"

    def load(self, layer: Layer) -> None:
        layer.descriptor = replace(layer.descriptor, act_max=min(layer.descriptor.act_max + 1, 127))


class CornerTileUnwritten(InventedDefect):
    name = "corner-tile-unwritten"
    description = "A tile clipped at both the right and the bottom edge is not stored"

    def output(self, layer: Layer, output: Int8s, written: NDArray[np.bool_]) -> None:
        oh, ow = written.shape
        written[oh - oh % layer.descriptor.tile_h :, ow - ow % layer.descriptor.tile_w :] = False


class WritePastEnd(InventedDefect):
    name = "write-past-end"
    description = "The last byte of an output is written once more, just past its end"

    def stored(self, layer: Layer, output: Int8s, memory: Memory) -> None:
        memory.write(layer.descriptor.output_span.end, output[-1, -1, -1].tobytes())


def _scribble(memory: Memory, address: int) -> None:
    """Where nothing answers, the write is lost."""
    with suppress(BusError):
        memory.write(address, bytes([0x11, 0x22, 0x33, 0x44]))


class Write40PastEnd(InventedDefect):
    name = "write-40-past-end"
    description = "Four bytes are written 40 bytes past the end of an output"

    def stored(self, layer: Layer, output: Int8s, memory: Memory) -> None:
        _scribble(memory, layer.descriptor.output_span.end + 40)


class WriteBeforeStart(InventedDefect):
    name = "write-before-start"
    description = "Four bytes are written 48 bytes before an output"

    def stored(self, layer: Layer, output: Int8s, memory: Memory) -> None:
        _scribble(memory, layer.descriptor.output_base - 48)


class WriteFarAway(InventedDefect):
    name = "write-far-away"
    description = "A fully connected layer writes four bytes 20,000 bytes past the end of its output"

    def stored(self, layer: Layer, output: Int8s, memory: Memory) -> None:
        if layer.descriptor.opcode == Opcode.FULLY_CONNECTED:
            _scribble(memory, layer.descriptor.output_span.end + 20_000)


class DamagesInput(InventedDefect):
    name = "damages-input"
    description = "When a layer is done, the first byte of its input is inverted"

    def stored(self, layer: Layer, output: Int8s, memory: Memory) -> None:
        with suppress(BusError):
            memory.write(layer.descriptor.input0_base, (~layer.inputs[0][0, 0, 0]).tobytes())


class DamagesWeights(InventedDefect):
    name = "damages-weights"
    description = (
        "When a layer with a spare lane is done, its last weight byte, which no output uses, becomes 1"
    )

    def stored(self, layer: Layer, output: Int8s, memory: Memory) -> None:
        if _is_weighted(layer) and layer.descriptor.cout % LANES:
            with suppress(BusError):
                memory.write(layer.descriptor.weight_span.end - 1, b"\1")


class DamagesDescriptor(InventedDefect):
    name = "damages-descriptor"
    description = "When a descriptor retires, its last word is overwritten"

    def retired(self, address: int, memory: Memory) -> None:
        _scribble(memory, address + DESCRIPTOR_BYTES - 4)


class LineCrossingStore(InventedDefect):
    name = "line-crossing-store"
    description = "Where a 4 KiB line cuts an output position, the byte after the line is stored as 0"

    def stored(self, layer: Layer, output: Int8s, memory: Memory) -> None:
        descriptor = layer.descriptor
        span = descriptor.output_span
        for line in range(span.address - span.address % 4096 + 4096, span.end, 4096):
            if (line - span.address) % descriptor.output_row_bytes % descriptor.cout:
                memory.write(line, b"\0")


class RareBitFlip(InventedDefect):
    name = "rare-bit-flip"
    description = "About one layer in a hundred has one output bit flipped, at random"

    # No reset rewinds it: a fault that came back on cue would not be rare.
    _layers = 0

    def output(self, layer: Layer, output: Int8s, written: NDArray[np.bool_]) -> None:
        self._layers += 1
        chance = random.Random(self.seed << 64 | self._layers)
        if chance.random() < 0.01:
            output.view(np.uint8).flat[chance.randrange(output.size)] ^= 1 << chance.randrange(8)


class HangAfterAdd(InventedDefect):
    name = "hang-after-add"
    description = "A MAX_POOL straight after an ADD never finishes"

    def load(self, layer: Layer) -> None:
        if layer.previous and (layer.previous.opcode, layer.descriptor.opcode) == (
            Opcode.ADD,
            Opcode.MAX_POOL,
        ):
            raise HangError


class SlowOpcode(InventedDefect):
    name = "slow-opcode"
    description = "DEPTHWISE3X3 takes 2 % more cycles"

    def counters(self, layer: Layer, counters: Counters) -> Counters:
        return _slower(counters, 2) if layer.descriptor.opcode == Opcode.DEPTHWISE3X3 else counters


class SlowOnePercent(InventedDefect):
    name = "slow-1-percent"
    description = "Every layer takes 1 % more cycles"

    def counters(self, layer: Layer, counters: Counters) -> Counters:
        return _slower(counters, 1)


class SpareLanesCounted(InventedDefect):
    name = "spare-lanes-counted"
    description = "USEFUL_MACS counts the unused lanes of the last channel group"

    def counters(self, layer: Layer, counters: Counters) -> Counters:
        descriptor = layer.descriptor
        return counters._replace(
            useful_macs=counters.useful_macs // descriptor.cout * descriptor.groups * LANES
        )


INVENTED_DEFECTS = {defect.name: defect for defect in InventedDefect.__subclasses__()}
