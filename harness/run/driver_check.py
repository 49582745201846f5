"""The duties of a user's driver. Plans and the runner fence and flush too, and so would hide a lapse.

firmware/module/driver_check.c is its other half.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.bench.board import Board
from harness.boards.spec import BoardSpec
from harness.boards.virtual import Fenced
from harness.errors import BenchError
from harness.jobs.spec import LayerSpec
from harness.link.reports import JOB_REPORT, HalStatus, JobReport, TrapError
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, Opcode
from harness.npu.registers import Status
from harness.npu.result import ResultCode
from harness.run.counters import HANG_MARGIN_CYCLES, problems_of_ending
from harness.toolchain.firmware import build_module, firmware_files, npu_driver

_SIDE, _CHANNELS = 4, 64
_BYTES = _SIDE * _SIDE * _CHANNELS
_TAIL = struct.Struct(f"<2I{_BYTES}s")
_DECOY, _OLD_INPUT, _OLD_OUTPUT = b"\x22", b"\x33", b"\x44"
_STALE = {
    _DECOY: "the NPU read an old descriptor: rs_npu_submit does not clean it from the data cache",
    _OLD_INPUT: "the NPU read an old input: rs_npu_submit does not clean it from the data cache",
    _OLD_OUTPUT: "the core read an old output: rs_npu_wait does not invalidate it in the data cache",
}
_OWN_CYCLES = 10_000_000  # generous, for the module's loops and a driver that flushes a whole cache


@dataclass
class DriverCheck:
    problems: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    hung: bool = False
    blocks_jobs: bool = False  # workloads cannot run through this driver


class _NotStartedError(BenchError):
    pass


class _DriverReply(NamedTuple):
    job: JobReport
    outcome: int
    fences: int
    is_ready: int
    output: bytes


def check_driver(board: Board) -> DriverCheck:
    """Runs a small job, and one that the NPU must refuse. It replaces the loaded module."""
    spec, check = board.spec, DriverCheck()
    if Opcode.CLAMP not in spec.opcodes:
        return DriverCheck(not_checked=["the driver's duties: their check needs the opcode CLAMP"])
    if spec.fence_register is None:
        check.not_checked.append("the driver's fences: only a virtual board counts them")
    module = build_module(spec, firmware_files("module/driver_check.c") | npu_driver(spec))
    board.load(module)
    try:
        _check_jobs(board, module.address("hil_buffers"), check)
    except (TrapError, _NotStartedError) as error:
        check.problems.append(error.message)
        check.blocks_jobs = True
    return check


def _check_jobs(board: Board, base: int, check: DriverCheck) -> None:
    answer = _run(board, base, _copy(base).to_bytes())
    if ending := problems_of_ending(answer.job, 1):
        # A fault or a hang may be the NPU's own, which the workloads then diagnose.
        check.problems.append(f"a small job fails: {ending[0]}")
        check.blocks_jobs = bool(answer.job.irregularity)
    else:
        check.problems += _lapses(answer, board.spec)
        check.blocks_jobs = not answer.is_ready
        answer = _run(board, base, bytes(DESCRIPTOR_BYTES))
        if answer.job.result.result_code == ResultCode.ERROR and answer.outcome == HalStatus.RS_OK:
            check.problems.append("rs_npu_wait returns RS_OK for a job that ended with a fault")
    check.hung = answer.job.result.hung


def _lapses(answer: _DriverReply, spec: BoardSpec) -> Iterator[str]:
    if not answer.is_ready:
        yield "rs_npu_irq_ack does not acknowledge the job: the NPU is not READY after it"
    if spec.fence_register is not None:
        if spec.hal_coherent and not answer.fences & Fenced.BEFORE_START:
            yield "rs_npu_submit starts the job with no fence before it"
        if not answer.fences & Fenced.AFTER_END:
            yield "rs_npu_wait returns with no fence after it has seen the job's end"
    if spec.hal_coherent and spec.cache != "none":
        yield from (text for pattern, text in _STALE.items() if pattern * 4 in answer.output)


def _run(board: Board, base: int, descriptor: bytes) -> _DriverReply:
    spec, job_id = board.spec, board.new_job_id()
    polls, seconds = board.polls_for(HANG_MARGIN_CYCLES)
    buffers = b"".join(pattern * _BYTES for pattern in (_DECOY, _OLD_INPUT, _OLD_OUTPUT))
    reply = board.call(
        [job_id, polls, spec.hal_coherent, spec.fence_register or 0],
        seconds=seconds + _OWN_CYCLES / spec.core_hz,
        writes=[(base, descriptor + buffers)],
    )
    outcome, flags = JOB_REPORT.unpack_from(reply)[:2]
    # The board has found the NPU, so RS_ENOTSUP is the driver's doing. So is a time-out of an idle NPU.
    if outcome == HalStatus.RS_ENOTSUP or (outcome == HalStatus.RS_ETIMEOUT and flags & Status.READY):
        cause = f"it returns {HalStatus(outcome).name} and starts no job; check its base address and defines"
        raise _NotStartedError("driver", cause)
    return _DriverReply(JobReport.parse(reply, job_id), outcome, *_TAIL.unpack_from(reply, JOB_REPORT.size))


def _copy(base: int) -> Descriptor:
    decoy = base + DESCRIPTOR_BYTES
    layer = LayerSpec(Opcode.CLAMP, h=_SIDE, w=_SIDE, cin=_CHANNELS)
    return layer.descriptor({"input0": decoy, "output": decoy + 2 * _BYTES})
