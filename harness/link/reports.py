"""What the firmware reports of a job or a trap."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from harness.errors import UnrecoverableError
from harness.npu.registers import Status
from harness.npu.result import Counters, JobResult, ResultCode

JOB_REPORT = struct.Struct("<i5I4I2I10Q")  # hil_job_report_t
COUNTER_BYTES = 80
TIMER_INTERRUPT = 1 << 31 | 7

_CAUSES = {
    0: "misaligned instruction",
    1: "instruction access fault",
    2: "illegal instruction",
    3: "breakpoint",
    4: "misaligned load",
    5: "load access fault",
    6: "misaligned store",
    7: "store access fault",
    11: "environment call",
    TIMER_INTERRUPT: "time limit reached",
}


class HalStatus(IntEnum):
    RS_OK = 0
    RS_EINVAL = -1
    RS_ENOMEM = -2
    RS_ENOSPC = -3
    RS_ETIMEOUT = -4
    RS_EIO = -5
    RS_ENOTSUP = -6
    RS_EFORMAT = -7


@dataclass(frozen=True)
class Trap:
    cause: int
    pc: int
    value: int
    stack_pointer: int

    @property
    def name(self) -> str:
        return _CAUSES.get(self.cause, f"cause {self.cause:#x}")


class TrapError(UnrecoverableError):
    """The command trapped. The runner is still there and takes the next one."""

    def __init__(self, trap: Trap, symbol: str | None) -> None:
        where = f"{trap.pc:#010x}" + (f" ({symbol})" if symbol else "")
        super().__init__("firmware", f"trap: {trap.name} at {where}, mtval {trap.value:#010x}")
        self.trap = trap


@dataclass(frozen=True)
class JobReport:
    result: JobResult
    # What is wrong with the way the NPU took or answered the job, whatever it computed.
    irregularity: str | None = None

    @classmethod
    def parse(cls, data: bytes, job_id: int) -> Self:
        outcome, flags, result_id, code, completed, _, *rest = JOB_REPORT.unpack_from(data)
        fault, address, descriptor, info, counters_id, _, *counters = rest
        if outcome == HalStatus.RS_ENOTSUP:
            raise UnrecoverableError(
                "npu-identity", "the NPU is absent or lacks what the job needs; try `hil doctor`"
            )
        ended = bool(flags & Status.RESULT_VALID) and result_id == job_id
        hung = not ended and (
            outcome == HalStatus.RS_ETIMEOUT or bool(flags & (Status.BUSY | Status.DRAINING))
        )
        result = JobResult(
            result_code=code if ended else ResultCode.NONE,
            completed_descriptors=completed,
            fault_code=fault,
            fault_descriptor=descriptor,
            fault_address=address,
            fault_info=info,
            counters=Counters(*counters),
            hung=hung,
        )
        if hung or (ended and code != ResultCode.DONE):
            return cls(result)
        if outcome != HalStatus.RS_OK or not ended:
            name = next((status.name for status in HalStatus if status == outcome), outcome)
            return cls(
                result, f"the driver returned {name}, with STATUS {flags:#x} and RESULT_JOB_ID {result_id:#x}"
            )
        if counters_id != job_id:
            return cls(result, f"the counters are those of job {counters_id:#x}, not {job_id:#x}")
        return cls(result)
