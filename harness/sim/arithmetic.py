"""The eight operators with every step checked, as numeric profile 1 defines them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.npu.descriptor import LANES, WEIGHTED_OPCODES, Opcode
from harness.npu.encoding import ADD_LEFT_SHIFT, MAX_SHIFT, MIN_SHIFT
from harness.npu.result import NO_LANE, Fault
from harness.sim.blas import one_thread
from harness.sim.layer import Defect, Int8s, Int64s, Layer
from harness.sim.tiling import schedule
from harness.sim.windows import blocks, divide_rounding_away, padded, pool, pool_counts, windows

INT32_MAX = 2**31 - 1
_LARGEST_PRODUCT = 255 * 128
_BEFORE_ANY_STEP = -1
_NEVER = INT32_MAX
# ADD takes an output every four cycles. Its checks report this many cycles after that of the first input.
_ADD_INTERVAL = 4
_ADD_INPUT0, _ADD_INPUT1_AND_SUM, _ADD_OUTPUT = 0, 2, 7


class LayerFault(NamedTuple):
    fault: Fault
    lane: int
    stored: NDArray[np.bool_]  # [OH, OW]: the positions of earlier passes, which are in memory by then


def compute(layer: Layer, defects: Sequence[Defect] = ()) -> tuple[Int8s, LayerFault | None]:
    """The output, [OH, OW, Cout], and the first failure in the hardware's order of work."""
    return _Computation(layer, defects).run()


def scale(values: Int64s, multiplier: Int64s, shift: Int64s) -> Int64s:
    """The rounding part of QM, for values that have had their left shift."""
    right = np.maximum(-shift, 0)
    high = values * multiplier
    high += 1 << 30
    high >>= 31
    # Half away from zero: a negative value gets one less than half, unless nothing is shifted out.
    high += (high >> 63) & -np.sign(right)
    high += (1 << right) >> 1
    high >>= right
    return high


def _leaves_int32(values: Int64s) -> NDArray[np.bool_]:
    return (values > INT32_MAX) | (values < -INT32_MAX - 1)


def _bad_scale(multiplier: Int64s, shift: Int64s) -> NDArray[np.bool_]:
    return (multiplier < 0) | (shift < MIN_SHIFT) | (shift > MAX_SHIFT)


def malformed_channels(weights: Int8s, params: Int64s, lowest_weight: int = -127) -> NDArray[np.bool_]:
    _, multiplier, shift, reserved = params.T
    malformed: NDArray[np.bool_] = _bad_scale(multiplier, shift) | (reserved != 0)
    if weights.min() < lowest_weight:
        malformed |= weights.min(axis=1) < lowest_weight
    return malformed


class _Computation:
    def __init__(self, layer: Layer, defects: Sequence[Defect]) -> None:
        self.layer = layer
        self.descriptor = layer.descriptor
        self.defects = defects
        self.shape = (self.descriptor.oh, self.descriptor.ow, self.descriptor.cout)
        # For each output, the step of its reduction at which it fails. Made only if one does.
        self.failing_step: NDArray[np.int32] | None = None

    def run(self) -> tuple[Int8s, LayerFault | None]:
        descriptor = self.descriptor
        if descriptor.opcode in WEIGHTED_OPCODES:
            values = self._weighted()
        elif descriptor.opcode == Opcode.ADD:
            values = self._add()
        else:
            values = self._unscaled()
        if descriptor.opcode <= Opcode.ADD:
            values += descriptor.output_zero
        output = np.minimum(
            np.maximum(values, descriptor.act_min, out=values), descriptor.act_max, out=values
        )
        failure = None if self.failing_step is None else self._first_failure(self.failing_step)
        return output.astype(np.int8), failure

    def _fail(self, where: np.bool_ | NDArray[np.bool_], step: Any, region: Any = ...) -> None:
        if not where.any():
            return
        if self.failing_step is None:
            self.failing_step = np.full(self.shape, _NEVER, np.int32)
        self.failing_step[region] = np.minimum(self.failing_step[region], np.where(where, step, _NEVER))

    def _first_failure(self, failing_step: NDArray[np.int32]) -> LayerFault:
        passes, places = schedule(self.descriptor, self.layer.pass_limit)
        failing = failing_step != _NEVER
        first_pass = passes[failing.any(axis=2)].min()
        rows, columns, channels = np.nonzero(failing & (passes == first_pass)[..., None])
        steps, place = failing_step[rows, columns, channels], places[rows, columns]
        # Depthwise finishes each position before the next; the others step all of a pass's together.
        depthwise = self.descriptor.opcode == Opcode.DEPTHWISE3X3
        within_group: tuple[NDArray[Any], ...] = (steps, place) if depthwise else (place, steps)
        if self.descriptor.opcode == Opcode.ADD:
            lanes = np.minimum(LANES, self.descriptor.cout - channels // LANES * LANES)
            within_group = (steps, _ADD_INTERVAL * (place * lanes + channels % LANES) + steps)
        first = np.lexsort((channels, *within_group, channels // LANES))[0]
        stored = passes < first_pass
        if steps[first] == _BEFORE_ANY_STEP:
            return LayerFault(Fault.DESCRIPTOR, NO_LANE, stored)
        # The depthwise requantizer sees one position at a time, so it cannot name the place.
        placeless = depthwise and steps[first] == self.descriptor.full_k
        lane = (0 if placeless else LANES * place[first]) + channels[first] % LANES
        return LayerFault(Fault.ARITHMETIC, int(lane), stored)

    def _multiply(self, values: Int64s, multiplier: Int64s, shift: Int64s, step: int) -> Int64s:
        """QM. An illegal shift has failed already, and only needs to do no harm."""
        shift = np.minimum(np.maximum(shift, MIN_SHIFT), MAX_SHIFT)
        if shift.max() > 0:
            values = values << np.maximum(shift, 0)
            self._fail(_leaves_int32(values), step)
        return scale(values, multiplier, shift)

    def _after_sums(self, sums: Int64s) -> None:
        for defect in self.defects:
            defect.sums(self.layer, sums)

    def _after_scaling(self, sums: Int64s, values: Int64s) -> Int64s:
        for defect in self.defects:
            defect.scaled(self.layer, sums, values)
        return values

    def _weighted(self) -> Int64s:
        layer, descriptor = self.layer, self.descriptor
        bias, multiplier, shift, _ = layer.params.T
        self._fail(malformed_channels(layer.weights, layer.params, layer.lowest_weight), _BEFORE_ANY_STEP)
        image = padded(layer.inputs[0], descriptor, layer.padding, np.int32)
        image -= descriptor.input0_zero
        taps = windows(image, descriptor)
        sums = self._products(taps)
        sums += bias
        for channel in np.flatnonzero(np.abs(bias) > INT32_MAX - descriptor.full_k * _LARGEST_PRODUCT):
            self._check_each_step(taps, int(channel))
        self._after_sums(sums)
        return self._after_scaling(sums, self._multiply(sums, multiplier, shift, descriptor.full_k))

    def _products(self, taps: NDArray[np.int32]) -> Int64s:
        if self.descriptor.opcode == Opcode.DEPTHWISE3X3:
            kernel = np.ascontiguousarray(self.layer.weights.T, np.int32).reshape(3, 3, -1)
            return np.asarray(np.einsum("yxijc,ijc->yxc", taps, kernel), np.int64)
        # Exact: no sum reaches 2^53.
        weights = self.layer.weights.astype(np.float64).T
        sums = np.empty(self.shape, np.int64)
        with one_thread():
            for block in self._blocks():
                patches = taps[block].astype(np.float64, order="C").reshape(-1, len(weights))
                sums[block] = (patches @ weights).reshape(sums[block].shape)
        return sums

    def _blocks(self) -> Iterator[tuple[slice, slice]]:
        return blocks(self.descriptor.oh, self.descriptor.ow, self.descriptor.full_k)

    def _check_each_step(self, taps: NDArray[np.int32], channel: int) -> None:
        """A sum may leave int32 and come back, so follow this channel's sums term by term."""
        weights, bias = self.layer.weights[channel].astype(np.int64), self.layer.params[channel, 0]
        if abs(bias) + 255 * np.abs(weights).sum() <= INT32_MAX:
            return
        if self.descriptor.opcode == Opcode.DEPTHWISE3X3:
            taps = taps[..., channel]
        for block in self._blocks():
            terms = taps[block].reshape(*taps[block].shape[:2], -1) * weights
            outside = _leaves_int32(bias + terms.cumsum(axis=2))
            self._fail(outside.any(axis=2), outside.argmax(axis=2), (*block, channel))

    def _add(self) -> Int64s:
        words = self.layer.params.ravel()
        multipliers, shifts = words[1:7:2, None], words[2:7:2, None]
        malformed = _bad_scale(multipliers, shifts).any() | (words[0] != ADD_LEFT_SHIFT) | (words[7] != 0)
        self._fail(malformed, _BEFORE_ANY_STEP)
        zeros = self.descriptor.input0_zero, self.descriptor.input1_zero
        sums = np.zeros(self.shape, np.int64)
        for index, step in enumerate((_ADD_INPUT0, _ADD_INPUT1_AND_SUM)):
            centered = self.layer.inputs[index].astype(np.int64) - zeros[index]
            sums += self._multiply(centered << ADD_LEFT_SHIFT, multipliers[index], shifts[index], step)
        self._fail(_leaves_int32(sums), _ADD_INPUT1_AND_SUM)
        self._after_sums(sums)
        return self._after_scaling(sums, self._multiply(sums, multipliers[2], shifts[2], _ADD_OUTPUT))

    def _unscaled(self) -> Int64s:
        values = pool(self.layer.inputs[0], self.descriptor).astype(np.int64)
        if self.descriptor.opcode in (Opcode.MAX_POOL, Opcode.CLAMP):
            return values
        self._after_sums(values)
        return self._after_scaling(values, divide_rounding_away(values, pool_counts(self.descriptor)))
