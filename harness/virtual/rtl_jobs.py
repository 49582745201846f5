"""A raw job on a simulation of an NPU's ports: the accesses of firmware/hal/job.c, without a core."""

from harness.link.reports import JOB_REPORT, HalStatus, JobReport
from harness.npu.registers import TIMEOUT_AFTER_RESET, Control, Irq, PerfStatus, Register, Status
from harness.npu.result import NO_COUNTS, ResultCode
from harness.virtual.rtl_link import RtlLink

HANDSHAKE_CYCLES = 100_000
_ENDING = (
    *(Register.STATUS, Register.RESULT_JOB_ID, Register.RESULT_CODE, Register.COMPLETED_DESCRIPTORS),
    *(Register.RECOVERY_GENERATION, Register.FAULT_CODE, Register.FAULT_ADDRESS, Register.FAULT_DESCRIPTOR),
    *(Register.FAULT_INFO, Register.PERF_JOB_ID, Register.PERF_GENERATION),
)
_COUNTER_WORDS = range(Register.COUNTERS, Register.COUNTERS + 8 * len(NO_COUNTS), 4)


def run_job(link: RtlLink, base: int, count: int, job_id: int, max_cycles: int) -> JobReport:
    outcome = _drive(link, base, count, job_id, max_cycles)
    words = [value or 0 for value in link.read(*_ENDING, *_COUNTER_WORDS)]
    ending, halves = words[: len(_ENDING)], words[len(_ENDING) :]
    counters = [low | high << 32 for low, high in zip(halves[::2], halves[1::2], strict=True)]
    if outcome is not HalStatus.RS_OK:
        counters = list(NO_COUNTS)
    elif ending[_ENDING.index(Register.RESULT_CODE)] != ResultCode.DONE:
        outcome = HalStatus.RS_EIO
    return JobReport.parse(JOB_REPORT.pack(outcome, *ending, *counters), job_id)


def _drive(link: RtlLink, base: int, count: int, job_id: int, max_cycles: int) -> HalStatus:
    link.write(Register.IRQ_STATE, Irq.ALL)
    if not link.wait(Register.STATUS, Status.READY, Status.READY, HANDSHAKE_CYCLES):
        return HalStatus.RS_EINVAL
    link.write(Register.JOB_BASE, base)
    link.write(Register.JOB_COUNT, count)
    link.write(Register.JOB_ID, job_id)
    link.write(Register.TIMEOUT_CYCLES, TIMEOUT_AFTER_RESET)
    if not link.write(Register.CONTROL, Control.START):
        return HalStatus.RS_EINVAL
    if not link.wait(Register.STATUS, Status.RESULT_VALID, Status.RESULT_VALID, max_cycles):
        return HalStatus.RS_ETIMEOUT
    link.write(Register.PERF_CONTROL, 1)
    both = PerfStatus.SNAP_BUSY | PerfStatus.SNAP_VALID
    taken = link.wait(Register.PERF_STATUS, both, PerfStatus.SNAP_VALID, HANDSHAKE_CYCLES)
    return HalStatus.RS_OK if taken else HalStatus.RS_ETIMEOUT
