"""A job that the firmware aborts, resets or starves, and how the ABI lets it end."""

from collections.abc import Sequence
from dataclasses import replace

from harness.bench.board import Board
from harness.errors import InputError
from harness.jobs.raw import OPTIONAL_FIELDS, Disturbance, DisturbanceKind, RawJob, Segment
from harness.link.reports import JobReport
from harness.npu.descriptor import Descriptor
from harness.npu.registers import (
    ACTIVE,
    QUIESCE_AND_RESET,
    Control,
    Irq,
    Register,
    Status,
)
from harness.npu.result import Fault, JobResult, ResultCode
from harness.run.counters import describe_ending
from harness.run.script import Script, script_module

# A stopped NPU only finishes the bursts that it has begun.
DRAIN_CYCLES = 50_000
# A request takes some cycles to reach the engine, and an engine in its last store may go on to DONE.
LATE_CYCLES = 1000
HOG_READS = 200

# The result and fault codes with which each kind may cut a job short.
_STOPPED: dict[DisturbanceKind, list[tuple[int, int]]] = {
    DisturbanceKind.ABORT: [(ResultCode.ABORTED, Fault.NONE)],
    # The quiesce request that goes with a reset may come first, and the reset may clear the result.
    DisturbanceKind.RESET: [
        (ResultCode.CANCELLED, Fault.RESET_CANCELLED),
        (ResultCode.ABORTED, Fault.NONE),
        (ResultCode.NONE, Fault.NONE),
    ],
    DisturbanceKind.SOFT_RESET: [],
    DisturbanceKind.STARVE: [(ResultCode.ERROR, Fault.NO_PROGRESS)],
}
_EVENTS: dict[int, Irq] = {ResultCode.DONE: Irq.DONE, ResultCode.ABORTED: Irq.ABORTED}


def run_disturbed(board: Board, job: RawJob, max_cycles: int, least_cycles: int) -> JobReport:
    """Run a job that is in memory. Undisturbed, it takes from `least_cycles` to `max_cycles`."""
    spec, disturbance, job_id = board.spec, job.disturbance, board.new_job_id()
    assert disturbance and spec.npu_base is not None
    if "registers" in spec.npu_stand_ins:
        raise InputError(f"job {job.name} is disturbed, but the NPU registers of {board.name} are a model's")
    # A later moment is past the job's end too, and would only make the firmware wait.
    disturbance = disturbance._replace(cycle=min(disturbance.cycle, max_cycles))
    script = Script(spec.npu_base)
    script.set_up_job(job.job_base, job.job_count, job_id, disturbance.timeout)
    # The rest of the job's computing, and then more than the watchdog's period with nothing to do.
    silence = least_cycles + 2 * (disturbance.timeout or 0) + LATE_CYCLES
    timed = _disturb(script, board, job, disturbance, silence)
    valid = script.read(Register.STATUS, Status.RESULT_VALID, Status.RESULT_VALID)
    fields = {name: script.read(Register[name.upper()], 0).step for name in ("result_code", *OPTIONAL_FIELDS)}
    token, events = (script.read(name, 0).step for name in (Register.RESULT_JOB_ID, Register.IRQ_STATE))
    script.acknowledge()

    board.load(module := script_module(spec))
    rest = DRAIN_CYCLES if disturbance.stops else max_cycles + silence
    seen = script.run(board, module, disturbance.cycle + rest)
    violations = board.take_violations()
    if script.is_stuck(seen):
        flags = " and ".join(flag.name or "" for flag in Status if flag & seen[-1]) or "0"
        problem = f"the NPU hung: {script.problems(seen)[0].partition(':')[0]}; STATUS is {flags}"
        return JobReport(JobResult(result_code=ResultCode.NONE, hung=True), problem)
    result = JobResult(**{name: seen[step] for name, step in fields.items()})  # type: ignore[arg-type]
    if not valid.holds(seen):  # the registers may still hold the result of the job before
        result = JobResult(result_code=ResultCode.NONE)
    in_time = 2 * seen[timed] * spec.npu_hz // spec.core_hz + LATE_CYCLES < least_cycles and seen[timed] > 0
    surely_starved = spec.npu_starve_register is not None and spec.is_timed
    problem = _wrong_ending(job, disturbance, result, in_time, surely_starved)
    if (
        not problem
        and result.result_code != ResultCode.NONE
        and disturbance.kind is not DisturbanceKind.RESET
    ):
        event = _EVENTS.get(result.result_code, Irq.ERROR)
        if seen[token] != job_id:
            problem = "RESULT_JOB_ID is not that of the job"
        elif seen[events] != event:
            problem = f"{describe_ending(result)}, but IRQ_STATE is {seen[events]:#x} and not {event.name}"
    return JobReport(result, "; ".join(filter(None, (*violations, problem))) or None)


def is_draining(report: JobReport) -> bool:
    return report.result.hung and "BUSY and DRAINING" in (report.irregularity or "")


def masked(
    blocks: Sequence[bytes], expect: Sequence[Segment], unfinished: Sequence[Descriptor]
) -> list[bytes]:
    """What an unfinished layer has stored is not specified, so the expected bytes stand in for it."""
    found = [bytearray(data) for data in blocks]
    for data, block in zip(found, expect, strict=False):
        for span in (layer.output_span for layer in unfinished if layer.output_span.overlaps(block.span)):
            within = slice(max(span.address - block.address, 0), span.end - block.address)
            data[within] = block.data[within]
    return list(map(bytes, found))


def calm(job: RawJob) -> RawJob:
    return replace(job, disturbance=None)


def _disturb(script: Script, board: Board, job: RawJob, disturbance: Disturbance, silence: int) -> int:
    """Start the job, disturb it and wait for its end. Gives the step that sees the moment."""
    spec, kind = board.spec, disturbance.kind
    assert spec.npu_base is not None
    control = spec.npu_base + Register.CONTROL

    def start_and_write(address: int, value: int) -> int:
        delay = min(disturbance.cycle * spec.core_hz // spec.npu_hz, 1 << 31)
        return script.write_twice((control, Control.START), delay, (address, value))

    if kind is DisturbanceKind.RESET:
        if spec.npu_reset_register is None:
            raise InputError(f"job {job.name} is reset, but board {board.name} names no npu_reset_register")
        timed = start_and_write(spec.npu_reset_register, QUIESCE_AND_RESET)
        # BUSY may last until the reset is released, as the result cannot be handed over before.
        script.wait("the job to stop", Register.STATUS, 0, Status.DRAINING)
        script.write_at(spec.npu_reset_register, 0)
    elif kind is DisturbanceKind.STARVE and spec.npu_starve_register is not None:
        timed = start_and_write(spec.npu_starve_register, silence)
    elif kind is DisturbanceKind.STARVE:
        timed = start_and_write(spec.npu_base + Register.IRQ_STATE, 0)  # which changes nothing
        script.hog(job.job_base, HOG_READS)
    else:
        timed = start_and_write(control, Control.ABORT if disturbance.stops else Control.SOFT_RESET)
    script.wait("the job to end", Register.STATUS, 0, ACTIVE)
    if kind is DisturbanceKind.STARVE and spec.npu_starve_register is not None:
        script.write_at(spec.npu_starve_register, 0)  # or the next job would count the rest as stalls
    return timed


def _wrong_ending(
    job: RawJob, disturbance: Disturbance, result: JobResult, in_time: bool, surely_starved: bool
) -> str:
    """`in_time` means that the job cannot have been near its end, and so still needed the memory."""
    kind, code = disturbance.kind, result.result_code
    if (code, result.fault_code) in _STOPPED[kind]:
        too_many = result.completed_descriptors > job.job_count
        return f"completed_descriptors: {result.completed_descriptors} of {job.job_count}" if too_many else ""
    if code == job.result_code:
        if kind is DisturbanceKind.STARVE and surely_starved and in_time and result.done:
            return "the watchdog did not fire: the job waited for the memory and ran to its end"
        ignored = disturbance.stops and in_time and result.done
        return f"the {kind} was ignored: the job ran to its end" if ignored else ""
    # Once the job has ended, SOFT_RESET is legal and clears the result.
    if kind is DisturbanceKind.SOFT_RESET and code == ResultCode.NONE and not in_time:
        return ""
    wanted = _STOPPED[kind][0] if _STOPPED[kind] else (job.result_code, Fault.NONE)
    return (
        f"{describe_ending(result)} and FAULT_CODE {result.fault_code}; "
        f"expected result code {int(wanted[0])} and FAULT_CODE {int(wanted[1])}"
    )
