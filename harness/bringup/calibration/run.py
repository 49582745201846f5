"""`hil calibrate`: a board's clocks, wait states, memory latency and noise, for its bench file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.boards.spec import MemoryLatency, Tolerance
from harness.bringup.calibration.clocks import Bounds, keeps_real_time, measure_clocks
from harness.bringup.calibration.fit import (
    MAX_TOLERANCE,
    Stalls,
    UnexplainedError,
    as_keys,
    fit,
    flow_style,
    runs_needed,
    spread_of,
)
from harness.bringup.calibration.jobs import (
    checking_jobs,
    flash_jobs,
    main_memory,
    measuring_jobs,
    stalls_of,
    stopwatch_jobs,
)
from harness.bringup.calibration.wait_states import MOST_MISFIT, CoreTimer
from harness.errors import BenchError
from harness.jobs.build import descriptors_of
from harness.jobs.memory import UnbuildableError
from harness.jobs.raw import RawJob
from harness.link.reports import JOB_REPORT, JobReport, TrapError
from harness.npu.result import IDEAL_MEMORY, Counters, Latency
from harness.results.records import Case, Finding, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.run.counters import problems_of_ending, rough_hang_limit
from harness.run.jobs import BoardJobs
from harness.run.session import BoardSession
from harness.toolchain.firmware import NPU_DRIVER, build_module, firmware_files

CLOCK_SLACK = 0.005  # against the host
RATIO_SLACK = 0.0001  # of two clocks on the board
# The core notices a job's end only at its next poll, and the same for its counters.
STOPWATCH_CYCLES, STOPWATCH_ACCESSES = 200, 12
QUIET_RUNS, NOISY_RUNS, MAX_RUNS = 16, 100, 1000
CHECKS_OF_EACH = 3


@dataclass(frozen=True)
class Setting:
    value: str  # as YAML
    remark: str


@dataclass(frozen=True)
class _Measured:
    stalls: list[Stalls]
    runs: int
    compute_noise: float

    @property
    def noise(self) -> float:
        return max(job.spread for job in self.stalls)

    def fit(self) -> tuple[Latency, float]:
        if self.compute_noise:
            raise UnexplainedError("the memory pauses within bursts at random")
        return fit(self.stalls)


class _DisagreementError(Exception):
    def __init__(self, summary: str, details: Sequence[str]) -> None:
        self.finding = Finding(summary=summary, details=list(details))


def calibrate(session: BoardSession) -> dict[str, Setting]:
    """The settings that were established, by their keys under NpuBoard."""
    settings: dict[str, Setting] = {}
    with session.workload("calibration", Kind("calibration")) as result:
        session.connect(result)
        calibration = _Calibration(session, result, settings)
        try:
            calibration.run()
        except _DisagreementError as error:
            result.findings.append(error.finding)
    return settings


def as_yaml(settings: dict[str, Setting]) -> str:
    """Indented for its place under NpuBoard in the shipped bench files."""
    return "".join(f"        {key}: {item.value}  # {item.remark}\n" for key, item in settings.items())


class _Calibration:
    def __init__(self, session: BoardSession, result: WorkloadResult, settings: dict[str, Setting]) -> None:
        self._board, self._spec, self._scoreboard = session.board, session.board.spec, session.scoreboard
        self._result, self._settings = result, settings

    def run(self) -> None:
        core_hz = self._measure_core_and_timer()
        self._result.cases.append(Case(name="clocks", verdict=Verdict.PASS))
        self._measure_wait_states()
        if not self._spec.has_npu:
            self._result.not_checked.append("memory latency and noise: the board has no NPU")
            return
        self._measure_npu_clock(core_hz)
        self._measure_memory()

    def _measure_core_and_timer(self) -> int:
        spec = self._spec
        stretch = measure_clocks(self._board.runner, spec, CLOCK_SLACK, at_least=1)
        if stretch.cycles <= 0 or stretch.ticks <= 0:
            raise BenchError("cycle-counter", "mcycle or the timer does not advance; try `hil doctor`")
        core_hz = spec.core_hz
        if keeps_real_time(spec):
            core_hz = self._set_clock("core_hz", stretch.core, CLOCK_SLACK, "the host's clock")
        else:
            self._result.not_checked.append(
                f"core_hz: the {spec.kind} board does not follow the host's clock"
            )
        self._set_clock("timer_hz", stretch.ticks_per_cycle.times(core_hz), RATIO_SLACK, "core_hz")
        return core_hz

    def _set_clock(self, key: str, measured: Bounds, slack: float, reference: str) -> int:
        hertz = self._result.metrics[key] = measured.settle(getattr(self._spec, key), slack)
        self._settings[key] = Setting(str(hertz), f"measured {measured} against {reference}")
        return hertz

    def _measure_wait_states(self) -> None:
        spec, not_checked = self._spec, self._result.not_checked
        if spec.kind == "emulated" or spec.xlen != 32:
            not_checked.append("cpu_model: the cycle models are of RV32 cores, and an emulator follows none")
            return
        core = CoreTimer(self._board).fit()
        misfit = f"{100 * core.misfit:.2g} %"
        if core.misfit > MOST_MISFIT:
            not_checked.append(f"cpu_model: leave it out, as even {core.cpu_model} is off by {misfit}")
            return
        cpu_cycles = max(_percent(2 * core.misfit), spec.tolerance.cpu_cycles)
        tolerance = spec.tolerance.model_copy(update={"cpu_cycles": cpu_cycles})
        self._spec = spec.model_copy(update={"cpu_wait_states": core.wait_states, "tolerance": tolerance})
        if core.cpu_model == spec.cpu_model == "lp-1":
            return
        self._settings["cpu_model"] = Setting(core.cpu_model, f"the timed loops differ from it by {misfit}")
        if core.cpu_model == "lp-1":
            self._settings["cpu_wait_states"] = Setting("{}", "lp-1 has none")
            return
        waits = {key: count for key, count in core.wait_states if count or key in core.measured}
        self._result.metrics |= {f"{key}_wait_states": waits[key] for key in core.measured}
        self._settings["cpu_wait_states"] = Setting(
            "{" + ", ".join(f"{key}: {count}" for key, count in waits.items()) + "}",
            f"core cycles, from loads of {', '.join(core.measured)}",
        )

    def _measure_npu_clock(self, core_hz: int) -> None:
        self._scoreboard.clear_power_on_fault()
        self._board.load(build_module(self._spec, firmware_files("module/stopwatch.c", *NPU_DRIVER)))
        (short_npu, short_core), (long_npu, long_core) = map(self._time, stopwatch_jobs(self._spec))
        npu, core = long_npu - short_npu, long_core - short_core
        doubt = STOPWATCH_CYCLES + STOPWATCH_ACCESSES * max(dict(self._spec.cpu_wait_states).values())
        if npu <= 0 or core <= doubt:
            raise _DisagreementError(
                "the NPU's clock cannot be measured",
                [f"a long job took {npu:,} more of its cycles than a short one, and {core:,} of the core's"],
            )
        ratio = Bounds(npu / (core + doubt), npu / (core - doubt))
        self._set_clock("npu_hz", ratio.times(core_hz), RATIO_SLACK, "core_hz")

    def _time(self, job: RawJob) -> tuple[int, int]:
        """The cycles of the NPU and of the core."""
        board = self._board
        polls, seconds = board.polls_for(rough_hang_limit(descriptors_of(job)))
        job_id = board.new_job_id()
        reply = board.call([job.job_base, job.job_count, job_id, polls], seconds=seconds, writes=job.memory)
        counters = _counters(job, JobReport.parse(reply, job_id))
        return counters.active_cycles, int.from_bytes(reply[JOB_REPORT.size :], "little")

    def _measure_memory(self) -> None:
        main = main_memory(self._spec)
        jobs = measuring_jobs(self._spec, main)
        measured = self._measure(jobs, main)
        noise, compute_noise = 100 * measured.noise, 100 * measured.compute_noise
        self._result.metrics |= {"stall_noise_percent": noise, "compute_noise_percent": compute_noise}
        checking = [*jobs, *checking_jobs(self._spec) * CHECKS_OF_EACH]
        try:
            latency, stall_tolerance = measured.fit()
        except UnexplainedError as error:
            with self._board.assuming(memory_latency=None):
                self._check(checking)
            self._result.not_checked.append(f"stall cycles: {error}")
            self._settings["memory_latency"] = Setting(
                "null", "too irregular: compute cycles are held to a band"
            )
            return
        self._check_with(as_keys(latency), stall_tolerance, checking)
        self._result.metrics |= _metrics(latency)

        own: dict[str, dict[str, int]] = {}
        for name in (name for name in self._spec.memories if name != main):
            try:
                keys, share = self._measure_other(name, latency, stall_tolerance)
            except (UnbuildableError, UnexplainedError, TrapError) as error:
                self._result.not_checked.append(f"the latency of {name}: {error}")
            else:
                own |= {name: keys} if keys else {}
                stall_tolerance = max(stall_tolerance, share)

        tolerance = self._tolerance(stall_tolerance)
        self._result.metrics |= {f"{name}_tolerance": percent for name, percent in tolerance}
        self._settings["memory_latency"] = Setting(
            flow_style(as_keys(latency) | ({"memories": own} if own else {})),
            f"NPU cycles, from {measured.runs} runs each of {len(jobs)} jobs",
        )
        self._settings["tolerance"] = Setting(
            "{" + ", ".join(f"{name}: {percent:g}" for name, percent in tolerance) + "}",
            f"percent; runs differed by {noise:.3g} in stall cycles",
        )

    def _measure_other(self, name: str, main: Latency, main_tolerance: float) -> tuple[dict[str, int], float]:
        """Its keys, or none if it is like the main memory, and its tolerance."""
        writable = self._spec.memories[name].kind == "ram"
        jobs = measuring_jobs(self._spec, name) if writable else flash_jobs(self._board, name)
        latency, share = self._measure(jobs, name, main).fit()
        keys = as_keys(latency, writable=writable)
        self._check_with(as_keys(main) | {"memories": {name: keys}}, max(share, main_tolerance), jobs)
        metrics = _metrics(latency).items()
        self._result.metrics |= {f"{key}:{name}": n for key, n in metrics if writable or "read" in key}
        return {} if keys == as_keys(main, writable=writable) else keys, share

    def _measure(self, jobs: Sequence[RawJob], memory: str, others: Latency = IDEAL_MEMORY) -> _Measured:
        stalls = [stalls_of(job, self._spec.memories[memory].span, others) for job in jobs]
        computing: list[list[int]] = [[] for _ in jobs]
        runs, wanted = 0, QUIET_RUNS
        while runs < wanted:
            for job, stalled, computed in zip(jobs, stalls, computing, strict=True):
                for counters in self._repeat(job, wanted - runs):
                    stalled.runs.append(counters.dma_stall_cycles)
                    computed.append(counters.compute_cycles)
            runs, compute_noise = wanted, max(map(spread_of, computing))
            if not compute_noise and 0 < max(job.spread for job in stalls) < MAX_TOLERANCE:
                wanted = min(max(NOISY_RUNS, runs_needed(stalls)), MAX_RUNS)
        return _Measured(stalls, runs, compute_noise)

    def _tolerance(self, stall_share: float) -> Tolerance:
        """The compute tolerance stays as stated. A slow NPU is a finding, not a property of the bench."""
        return self._spec.tolerance.model_copy(update={"stall_cycles": _percent(stall_share)})

    def _check_with(self, latency: dict[str, Any], stall_share: float, jobs: Sequence[RawJob]) -> None:
        stated = MemoryLatency(**latency)
        with self._board.assuming(memory_latency=stated, tolerance=self._tolerance(stall_share)):
            self._check(jobs)

    def _repeat(self, job: RawJob, times: int) -> list[Counters]:
        limit = rough_hang_limit(descriptors_of(job))
        in_ram = [block for block in job.memory if self._spec.in_ram(block.span)]
        return [
            _counters(job, self._board.run_job(job.job_base, job.job_count, limit, () if run else in_ram))
            for run in range(times)
        ]

    def _check(self, jobs: Sequence[RawJob]) -> None:
        judge = BoardJobs(self._scoreboard)
        for job in jobs:
            case = judge.check(job).case
            self._result.cases.append(case)
            if case.verdict is Verdict.FAIL:
                raise _DisagreementError(
                    f"even with the latencies and noise that were measured, the job '{job.name}' fails",
                    case.problems,
                )


def _counters(job: RawJob, report: JobReport) -> Counters:
    if problems := problems_of_ending(report, job.job_count):
        raise _DisagreementError(f"the job '{job.name}' did not end well", problems)
    return report.result.counters


def _metrics(latency: Latency) -> dict[str, int]:
    return dict(zip(("read_latency", "write_latency", "read_gap", "write_gap"), latency, strict=True))


def _percent(share: float) -> float:
    return math.ceil(share * 1000) / 10
