"""Models of the defects measured in the retroSoC NPU's RTL."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from harness.npu.descriptor import LANES, MAX_TILE_POSITIONS, WEIGHTED_OPCODES, Descriptor, Opcode
from harness.npu.result import Counters, Fault, JobResult
from harness.sim.hazards import TILE_EXTENT_WRAP, positions_collide, stale_store_words, triggers
from harness.sim.layer import Defect, FaultError, HangError, Int8s, Int64s, Layer
from harness.sim.memory import Memory
from harness.sim.tiling import STAGING_BYTES, schedule, skips_setup, slot_bytes

ALL_MEASURED = "all-measured"  # stands for every one of them
UNDRIVEN = 0xDEAD_BEEF  # what the models give for a value that nothing drives


class KnownDefect(Defect):
    # Whether the model predicts the RTL's very bytes and counters. If not, it has only the trigger and the
    # kind of damage, and nothing can be concluded from a job that meets the condition.
    exact: ClassVar[bool]
    condition: ClassVar[str]
    # Whether an exact model has changed a result since this was set to False. None means that it may have.
    has_shown: bool | None = False

    @classmethod
    def meets_condition(cls, descriptors: Sequence[Descriptor], previous: Descriptor | None = None) -> bool:
        """Whether a job's valid descriptors meet the trigger, as far as `hazards` can tell from them."""
        pairs = zip(descriptors, [previous, *descriptors], strict=False)
        return any(triggers(cls.name, *pair) for pair in pairs)


class StalePoolSums(KnownDefect):
    name = "stale-pool-sums"
    description = "A global average pool adds the last one's sums to channels 0 to 7"
    condition = "a global average pool that is not the first since reset"
    exact = True

    def reset(self) -> None:
        self._totals = np.zeros(LANES, np.int64)

    def sums(self, layer: Layer, sums: Int64s) -> None:
        descriptor = layer.descriptor
        if descriptor.opcode != Opcode.GLOBAL_AVERAGE_POOL:
            return
        self.has_shown = None
        channels = sums[0, 0]
        channels[:LANES] += self._totals[: descriptor.cout]
        # The totals are cleared between groups, but not after the last.
        self._totals = self._totals.copy() if descriptor.groups == 1 else np.zeros(LANES, np.int64)
        last_group = channels[(descriptor.groups - 1) * LANES :]
        self._totals[: len(last_group)] = last_group


class PoolSetupFromPrevious(KnownDefect):
    name = "pool-setup-from-previous"
    description = "Pools and CLAMP stage their results as the previous layer did, so positions collide"
    condition = "a pool or CLAMP after a global pool with fewer channels, or whose pass wraps past 8192 bytes"
    exact = True

    def reset(self) -> None:
        self._slot, self._limit = 0, MAX_TILE_POSITIONS

    def load(self, layer: Layer) -> None:
        if skips_setup(layer.descriptor, layer.previous):
            self.has_shown = None if layer.pass_limit != self._limit else self.has_shown
            layer.pass_limit = self._limit
        else:
            self._slot, self._limit = slot_bytes(layer.descriptor), layer.pass_limit

    def output(self, layer: Layer, output: Int8s, written: NDArray[np.bool_]) -> None:
        descriptor = layer.descriptor
        if not positions_collide(descriptor, self._slot, self._limit):
            return
        self.has_shown = None
        passes = schedule(descriptor, self._limit)[0].ravel()
        in_order = np.argsort(passes, kind="stable")
        _, starts, sizes = np.unique(passes[in_order], return_index=True, return_counts=True)
        for size in np.unique(sizes).tolist():
            members = np.divmod(in_order[starts[sizes == size, None] + np.arange(size)], descriptor.ow)
            staged = output[members]
            output[members] = staged.reshape(len(staged), -1)[:, self._last_writers(descriptor, size)]

    def _last_writers(self, descriptor: Descriptor, positions: int) -> Int64s:
        """For each [place, channel] of a pass, the flat index of the result left in its staging byte."""
        place, channel = np.indices((positions, descriptor.cout))
        address = (place * self._slot + channel) % STAGING_BYTES
        # CLAMP takes a group through all the positions; pools finish one position before the next.
        group = channel // LANES if descriptor.opcode == Opcode.CLAMP else 0
        turn = group * address.size + place * descriptor.cout + channel
        last_turn = np.zeros(STAGING_BYTES, np.int64)
        np.maximum.at(last_turn, address, turn)
        return np.asarray(last_turn[address] % address.size)


class StaleUnalignedStore(KnownDefect):
    name = "stale-unaligned-store"
    description = "The first bytes of an unaligned output position are stale at some channel counts"
    condition = (
        "an output position whose address mod 8 is not 0, where ceil(Cout/4) is 8, 16, 24 and so on, "
        "or is 1 to 3, where ceil(Cout/4) is 9, 17, 25 and so on"
    )
    exact = False

    def output(self, layer: Layer, output: Int8s, written: NDArray[np.bool_]) -> None:
        descriptor = layer.descriptor
        words = stale_store_words(descriptor)
        if words is None:
            return
        rows = descriptor.output_base + np.arange(descriptor.oh)[:, None] * descriptor.output_row_bytes
        in_first_beat = -(rows + np.arange(descriptor.ow) * descriptor.cout) % 8
        stale = np.tile(output[..., :4], 2) if words else 0
        np.copyto(output[..., :8], stale, where=np.arange(8) < in_first_beat[..., None])


class WideOutput(KnownDefect):
    name = "wide-output"
    description = (
        "With 256 rows or columns and more, part of the first tiles stays unwritten, or the job fails"
    )
    condition = "OH mod 256 < TILE_H, or OW mod 256 < TILE_W"
    exact = False

    def output(self, layer: Layer, output: Int8s, written: NDArray[np.bool_]) -> None:
        descriptor = layer.descriptor
        rows, columns = descriptor.oh % TILE_EXTENT_WRAP, descriptor.ow % TILE_EXTENT_WRAP
        if not (rows and columns) and descriptor.opcode != Opcode.ADD:
            raise FaultError(Fault.LOCAL_STATE) if descriptor.opcode == Opcode.DEPTHWISE3X3 else HangError()
        # The short height lasts for the first row of tiles, the short width for one tile.
        written[rows : descriptor.tile_h] = False
        written[: descriptor.tile_h, columns : descriptor.tile_w] = False

    def counters(self, layer: Layer, counters: Counters) -> Counters:
        descriptor = layer.descriptor
        if descriptor.opcode != Opcode.ADD or (
            descriptor.oh % TILE_EXTENT_WRAP and descriptor.ow % TILE_EXTENT_WRAP
        ):
            return counters
        return counters._replace(local_bank_stall_cycles=9)  # as in the one such ADD that was measured


class WeightMinus128(KnownDefect):
    name = "weight-minus-128"
    description = "A weight of -128 is used and not refused"
    condition = "a weight of -128"
    exact = True

    def load(self, layer: Layer) -> None:
        layer.lowest_weight = -128
        if layer.weights.min(initial=0) == -128:
            self.has_shown = None


class _UnclearedCounter(KnownDefect):
    counter: ClassVar[str]
    exact = True

    def reset(self) -> None:
        self._count = 0

    def result(self, result: JobResult) -> JobResult:
        if self._count:
            self.has_shown = True if result.done else None
        self._count += getattr(result.counters, self.counter)
        return replace(result, counters=result.counters._replace(**{self.counter: self._count}))


class MacsAccumulate(_UnclearedCounter):
    name = "macs-accumulate"
    description = "USEFUL_MACS is not cleared by START and adds up over jobs"
    condition = "any job after one that multiplied"
    counter = "useful_macs"


class StaleRowGap(KnownDefect):
    name = "stale-row-gap"
    description = "A long gap between output rows gets stale data and not zeros"
    condition = "more than 8192 bytes from the start of an output row's last position to the next row"
    exact = False

    def stored(self, layer: Layer, output: Int8s, memory: Memory) -> None:
        descriptor = layer.descriptor
        if not self.meets_condition([descriptor]):
            return
        first_stale = (descriptor.ow - 1) * descriptor.cout + STAGING_BYTES
        for y in range(descriptor.oh - 1):
            row = descriptor.output_base + y * descriptor.output_row_bytes
            stale = np.resize(output[y, -1, :4], STAGING_BYTES).tobytes()
            for offset in range(first_stale, descriptor.output_row_bytes, STAGING_BYTES):
                memory.write(row + offset, stale[: descriptor.output_row_bytes - offset])


class BankStallsAccumulate(_UnclearedCounter):
    name = "bank-stalls-accumulate"
    description = "LOCAL_BANK_STALL_CYCLES is not cleared by START and adds up over jobs"
    condition = "any job after one that met wide-output"
    counter = "local_bank_stall_cycles"


class UndrivenFaultAddress(KnownDefect):
    """No check compares that field, whether this is listed or not."""

    name = "undriven-fault-address"
    description = "FAULT_ADDRESS holds any value after a bad parameter"
    condition = "a bad parameter"
    exact = False

    def result(self, result: JobResult) -> JobResult:
        bad_parameter = result.fault_code == Fault.DESCRIPTOR and not result.fault_address
        return replace(result, fault_address=UNDRIVEN) if bad_parameter else result


class ControlDefect(KnownDefect):
    """One that shows in how the NPU is started and stopped. The virtual board acts it out."""

    exact = False


class PowerOnFault(ControlDefect):
    name = "power-on-fault"
    description = "The first job after power-on ends with a fault, as two fault flags have no reset"
    condition = "the first job after power-on"


class PauseUnacknowledged(ControlDefect):
    name = "pause-unacknowledged"
    description = "A clock pause is never acknowledged after some convolutions"
    condition = "a clock pause after a convolution that gives the requantizer two sums five cycles apart"

    def reset(self) -> None:
        self.miscounted = False

    def load(self, layer: Layer) -> None:
        # A sum that enters as another leaves is not counted, so the count never comes back to 0.
        descriptor = layer.descriptor
        # A dense layer drains its positions eight cycles apart, and a depthwise one singly.
        several = descriptor.opcode != Opcode.DEPTHWISE3X3 and descriptor.tile_h * descriptor.tile_w > 1
        if descriptor.opcode in WEIGHTED_OPCODES and descriptor.cout >= (4 if several else 6):
            self.miscounted = True


class AbortHangs(ControlDefect):
    name = "abort-hangs"
    description = (
        "ABORT, or the resource controller's reset, leaves a job BUSY and DRAINING until a hard reset"
    )
    condition = "a job that is stopped before its end"


class TimeoutResetsToZero(ControlDefect):
    name = "timeout-resets-to-zero"
    description = "TIMEOUT_CYCLES is 0 after reset, and not 72,000,000"
    condition = "a read of TIMEOUT_CYCLES before the first write"


class ZeroCountRuns(ControlDefect):
    name = "zero-count-runs"
    description = "A JOB_COUNT of 0 is accepted, and the job runs on until it meets an invalid descriptor"
    condition = "a START with JOB_COUNT 0"


# In the order in which they act on a layer.
KNOWN_DEFECTS: dict[str, type[KnownDefect]] = {
    defect.name: defect
    for defect in (
        WeightMinus128,
        StalePoolSums,
        PoolSetupFromPrevious,
        StaleUnalignedStore,
        WideOutput,
        StaleRowGap,
        MacsAccumulate,
        BankStallsAccumulate,
        UndrivenFaultAddress,
        PowerOnFault,
        PauseUnacknowledged,
        AbortHangs,
        TimeoutResetsToZero,
        ZeroCountRuns,
    )
}


def spelled_out(names: Iterable[str]) -> tuple[str, ...]:
    """The names, each once, with ALL_MEASURED replaced by those that it stands for."""
    groups = (KNOWN_DEFECTS if name == ALL_MEASURED else [name] for name in names)
    return tuple(dict.fromkeys(name for group in groups for name in group))


def avoided_defects(names: Iterable[str]) -> list[str]:
    """Of these, the ones that a descriptor triggers and no model predicts. No job may meet them."""
    listed = spelled_out(names)
    return [name for name in (StaleUnalignedStore.name, WideOutput.name, StaleRowGap.name) if name in listed]


def known_defects(names: Sequence[str]) -> list[KnownDefect]:
    """New models of these defects, for Npu. An unknown name is a KeyError."""
    chosen = {KNOWN_DEFECTS[name] for name in spelled_out(names)}
    return [defect() for defect in KNOWN_DEFECTS.values() if defect in chosen]
