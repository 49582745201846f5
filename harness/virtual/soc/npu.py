"""The NPU's register block: when a job starts, how long it takes and how it ends."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from harness.npu.descriptor import ABI_VERSION, DESCRIPTOR_BYTES
from harness.npu.registers import IDENTITY, TIMEOUT_AFTER_RESET, Control, Irq, PerfStatus, Register, Status
from harness.npu.result import NO_COUNTS, NO_LANE, Counters, Fault, JobResult, Latency, ResultCode
from harness.sim.cpu.state import WORD, State
from harness.sim.known_defects import AbortHangs, TimeoutResetsToZero, ZeroCountRuns
from harness.sim.memory import BusError, Memory
from harness.virtual.soc.memories import Dma, Memories
from harness.virtual.soc.timeline import Timeline

NPU_BASE = 0x1001_B000
QUIESCE, RESOURCE_RESET = 1, 2

HANDSHAKE_CYCLES = 48  # for a snapshot, an abort or a recovery to cross the clock domains
FREE_SDRAM_ACCESSES = 512  # the core's way from START to its wait loop
CYCLES_LOST_PER_ACCESS = 1

_NO_RESULT = JobResult(result_code=ResultCode.NONE)
_EVENT_OF: dict[int, Irq] = {ResultCode.DONE: Irq.DONE, ResultCode.ABORTED: Irq.ABORTED}
_JOB_AFTER_RESET: dict[int, int] = {
    Register.JOB_BASE: 0,
    Register.JOB_COUNT: 0,
    Register.JOB_ID: 0,
    Register.TIMEOUT_CYCLES: TIMEOUT_AFTER_RESET,
}
_RESULT_FIELDS: dict[int, str] = {
    Register[name.upper()]: name
    for name in (
        "result_code",
        "completed_descriptors",
        "fault_descriptor",
        "fault_code",
        "fault_address",
        "fault_info",
    )
}


class Engine(Protocol):
    """What computes a job, all at once."""

    def run(self, memory: Memory, base: int, count: int) -> JobResult: ...


@dataclass
class _Job:
    outcome: JobResult
    dma: Dma
    started: float
    accesses_at_start: int | None  # None once the stalls for them have been added
    draining: bool = False


def with_stalls(result: JobResult, cycles: int) -> JobResult:
    stalls = Counters(active_cycles=cycles, dma_stall_cycles=cycles)
    return replace(result, counters=result.counters.plus(stalls))


def _fault(code: ResultCode, fault: Fault) -> JobResult:
    return JobResult(result_code=code, fault_code=fault, fault_info=NO_LANE << 8)


class NpuPeripheral:
    def __init__(
        self,
        state: State,
        timeline: Timeline,
        memories: Memories,
        engine: Engine,
        hertz: int,
        latency: Latency,
        defects: Collection[str] = (),
    ) -> None:
        self._defects = defects
        self._state = state
        self._timeline = timeline
        self._memories = memories
        self._engine = engine
        self._hertz = hertz
        self._latency = latency
        self.reset()

    def reset(self) -> None:
        for action in (self._bark, self._finish, self._take_snapshot, self._recovered):
            self._timeline.cancel(action)
        self._job: _Job | None = None
        self._owner = self._requests = self._generation = 0
        self._recovering = False
        self._clear()

    def _clear(self) -> None:
        self._settings = dict(_JOB_AFTER_RESET)
        if TimeoutResetsToZero.name in self._defects:
            self._settings[Register.TIMEOUT_CYCLES] = 0
        self._result, self._result_id = _NO_RESULT, 0
        self._irq_state = self._irq_enable = self._perf_status = 0
        self._snapshot, self._snapshot_id, self._snapshot_generation = NO_COUNTS, 0, 0

    def read(self, offset: int) -> int | None:
        if offset in IDENTITY:
            return IDENTITY[Register(offset)]
        if offset in _RESULT_FIELDS:
            return int(getattr(self._result, _RESULT_FIELDS[offset])) & WORD
        if Register.COUNTERS <= offset < Register.COUNTERS + 8 * len(NO_COUNTS):
            index, byte = divmod(offset - Register.COUNTERS, 8)
            return int(self._snapshot[index]) >> 8 * byte & WORD
        others: dict[int, int] = {
            Register.STATUS: self._status(),
            Register.IRQ_STATE: self._irq_state,
            Register.IRQ_ENABLE: self._irq_enable,
            Register.RESULT_JOB_ID: self._result_id,
            Register.OWNER_STATUS: self._owner | self._requests << 9,
            Register.RECOVERY_GENERATION: self._generation,
            Register.PERF_STATUS: self._perf_status,
            Register.PERF_JOB_ID: self._snapshot_id,
            Register.PERF_GENERATION: self._snapshot_generation,
        }
        return others.get(offset, self._settings.get(offset))

    def write(self, offset: int, value: int) -> bool:
        if offset == Register.CONTROL:
            return self._command(value)
        if offset in self._settings and self._job is None and self._takes(offset, value):
            self._settings[offset] = value
        elif offset == Register.IRQ_STATE and value <= Irq.ALL:
            self._irq_state &= ~value
        elif offset == Register.IRQ_TEST and value <= Irq.ALL:
            self._irq_state |= value
        elif offset == Register.IRQ_ENABLE and value <= Irq.ALL:
            self._irq_enable = value
        elif offset == Register.PERF_CONTROL and value == 1 and self._perf_status != PerfStatus.SNAP_BUSY:
            self._perf_status = PerfStatus.SNAP_BUSY
            self._timeline.after(HANDSHAKE_CYCLES / self._hertz, self._take_snapshot)
        else:
            return False
        return True

    def set_resource(self, owner: int, requests: int) -> None:
        """What the resource controller says."""
        raised, released = requests & ~self._requests, self._requests & ~requests
        self._owner, self._requests = owner, requests
        if raised & RESOURCE_RESET:
            self._stop(_fault(ResultCode.CANCELLED, Fault.RESET_CANCELLED))
        elif raised & QUIESCE:
            self._stop(JobResult(result_code=ResultCode.ABORTED))
        if released & RESOURCE_RESET:
            self._recover()

    def _status(self) -> int:
        held = self._requests or self._recovering or self._perf_status == PerfStatus.SNAP_BUSY
        flags = {
            Status.READY: not (self._job or self._irq_state or held),
            Status.BUSY: self._job is not None,
            Status.DRAINING: self._job is not None and self._job.draining,
            Status.RECOVERING: self._recovering,
            Status.RESULT_VALID: self._result.result_code != ResultCode.NONE,
        }
        return sum(flag for flag, is_set in flags.items() if is_set)

    def _command(self, value: int) -> bool:
        if value == Control.START and self._status() & Status.READY and self._job_is_addressable():
            self._start()
        elif value == Control.ABORT:
            self._stop(JobResult(result_code=ResultCode.ABORTED))
        elif value == Control.SOFT_RESET and not self._job and self._perf_status != PerfStatus.SNAP_BUSY:
            self._clear()
            self._recover()
        else:
            return False
        return True

    def _takes(self, register: int, value: int) -> bool:
        zero_count = (register, value) == (Register.JOB_COUNT, 0)
        return ZeroCountRuns.name in self._defects if zero_count else _fits(register, value)

    def _job_is_addressable(self) -> bool:
        base, count = self._settings[Register.JOB_BASE], self._settings[Register.JOB_COUNT]
        return self._takes(Register.JOB_COUNT, count) and base + count * DESCRIPTOR_BYTES <= 1 << 32

    def _start(self) -> None:
        dma, timeout = Dma(self._memories), self._settings[Register.TIMEOUT_CYCLES]
        if timeout <= max(self._latency.read, self._latency.write):  # shorter than one wait for memory
            outcome = with_stalls(_fault(ResultCode.ERROR, Fault.NO_PROGRESS), timeout)
        else:
            base, count = self._settings[Register.JOB_BASE], self._settings[Register.JOB_COUNT]
            outcome = self._engine.run(dma, base, count) if count else self._run_on(dma, base)
            dma.take_back()
        self._result = _NO_RESULT
        self._job = _Job(outcome, dma, self._timeline.seconds, self._state.sdram_accesses)
        if outcome.hung:
            self._timeline.after(timeout / self._hertz, self._bark)
        else:
            self._timeline.after(outcome.counters.active_cycles / self._hertz, self._finish)

    def _run_on(self, dma: Dma, base: int) -> JobResult:
        """A job of no descriptors, which ends only at a fault."""
        count = 0
        with suppress(BusError):
            while dma.read(base + count * DESCRIPTOR_BYTES + 1, 3) == ABI_VERSION.to_bytes(4, "little")[1:]:
                count += 1
        outcome = self._engine.run(dma, base, count) if count else JobResult(result_code=ResultCode.DONE)
        if not outcome.done:
            return outcome
        fault = _fault(ResultCode.ERROR, Fault.DESCRIPTOR)
        return replace(fault, completed_descriptors=count, fault_descriptor=count, counters=outcome.counters)

    def _bark(self) -> None:
        """The watchdog notes its fault, but a hung engine never drains."""
        assert self._job
        self._job.draining = True
        self._result = _fault(ResultCode.NONE, Fault.NO_PROGRESS)

    def _stop(self, outcome: JobResult) -> None:
        job = self._job
        if job is None or job.draining:
            return
        job.draining = True
        if AbortHangs.name in self._defects and not job.outcome.hung:
            # The RTL hangs at a fifth to four fifths of a job's moments. Software must expect it at any.
            job.outcome = replace(job.outcome, counters=self._counters(), hung=True)
            self._timeline.cancel(self._finish)
        if not job.outcome.hung:
            outcome = replace(outcome, counters=self._counters())
            self._job = _Job(outcome, Dma(self._memories), job.started, None, draining=True)
            self._timeline.after(HANDSHAKE_CYCLES / self._hertz, self._finish)

    def _finish(self) -> None:
        job = self._job
        assert job
        if job.accesses_at_start is not None:
            accesses = self._state.sdram_accesses - job.accesses_at_start
            lost = round((accesses - FREE_SDRAM_ACCESSES) * CYCLES_LOST_PER_ACCESS * job.dma.sdram_share)
            if lost > 0:
                job.outcome, job.accesses_at_start = with_stalls(job.outcome, lost), None
                self._timeline.after(lost / self._hertz, self._finish)
                return
        job.dma.deliver()
        self._job, self._result, self._result_id = None, job.outcome, self._settings[Register.JOB_ID]
        self._irq_state |= int(_EVENT_OF.get(job.outcome.result_code, Irq.ERROR))

    def _counters(self) -> Counters:
        """Those of a running job grow evenly towards their final values."""
        if self._job is None:
            return self._result.counters
        elapsed = round((self._timeline.seconds - self._job.started) * self._hertz)
        final = self._job.outcome.counters
        if self._job.outcome.hung:
            return final._replace(active_cycles=elapsed)
        whole = max(final.active_cycles, elapsed, 1)
        return Counters(*(count * elapsed // whole for count in final))

    def _take_snapshot(self) -> None:
        self._snapshot, self._snapshot_generation = self._counters(), self._generation
        self._snapshot_id = self._settings[Register.JOB_ID] if self._job else self._result_id
        self._perf_status = PerfStatus.SNAP_VALID

    def _recover(self) -> None:
        self._recovering = True
        if not (self._job and self._job.outcome.hung):
            self._timeline.after(HANDSHAKE_CYCLES / self._hertz, self._recovered)

    def _recovered(self) -> None:
        self._recovering = False
        self._generation = (self._generation + 1) & WORD


def _fits(register: int, value: int) -> bool:
    if register == Register.JOB_BASE:
        return value % 64 == 0
    if register == Register.JOB_COUNT:
        return 1 <= value <= 0xFFFF
    return register == Register.JOB_ID or value != 0
