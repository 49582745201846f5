"""`--disturb` against the virtual board's register block, whole and with one slip at a time."""

import functools
import re
import struct
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.jobs.lift import valid_descriptors
from harness.jobs.raw import DisturbanceKind, read_jobs
from harness.npu.registers import Control, Irq, Register, Status
from harness.npu.result import IDEAL_MEMORY, ResultCode
from harness.results.records import Verdict
from harness.virtual.soc.memories import Memories
from harness.virtual.soc.npu import NPU_BASE, NpuPeripheral
from harness.workloads.fuzz import run as campaign
from harness.workloads.fuzz.disturbances import Disturber
from harness.workloads.fuzz.stream import JobStream
from testkit.diagnosis import BareNpu, bare_session, board_spec, fails_on, size_of

pytestmark = pytest.mark.slow

JOBS = 40
READ, WRITE, _, POLL, TIMED_WRITE, HOG = range(6)


class ScriptedNpu(BareNpu):
    """Plays register scripts as the firmware does, on a register block of this class."""

    def __init__(self, block=NpuPeripheral, **spec):
        super().__init__(**spec)
        self._block, self._memories = block, Memories()
        self.memory = self._memories.space
        self.reset()

    def reset(self):
        super().reset()
        self.seconds, self._due = 0.0, {}
        state = SimpleNamespace(sdram_accesses=0)
        self.block = self._block(state, self, self._memories, self.npu, self.spec.npu_hz, IDEAL_MEMORY)

    def after(self, seconds, action):
        self._due[action] = self.seconds + seconds

    def cancel(self, action):
        self._due.pop(action, None)

    def new_job_id(self):
        return self.npu_age.jobs + 1

    power_switch = None

    def polls_for(self, cycles):
        return 0, 0

    def load(self, module):
        """`call` stands for it."""

    def run_job(self, *arguments):
        report = super().run_job(*arguments)
        return getattr(self.block, "next_job", lambda report: report)(report)

    def call(self, arguments, seconds, writes):
        self.npu_age = self.npu_age._replace(jobs=self.npu_age.jobs + 1)
        seen, delay = [], 0
        for access, address, value, mask in struct.iter_unpack("<4I", writes[0][1]):
            offset = address - NPU_BASE
            self._pass((delay + 1) / self.spec.core_hz)
            if address == self.spec.npu_reset_register:
                self.block.set_resource(0, value)
            elif access in (WRITE, TIMED_WRITE):
                self.block.write(offset, value)
            elif access == POLL and self.block.read(offset) & mask != value:
                self._pass(1)
            seen.append(self.block.read(offset) if access in (READ, POLL) else delay + 1)
            delay = mask * (access == TIMED_WRITE)
            if access == POLL and seen[-1] & mask != value:
                break
        return struct.pack(f"<{len(seen)}I", *seen)

    def _pass(self, seconds):
        end = self.seconds + seconds
        while self._due and min(self._due.values()) <= end:
            action = min(self._due, key=self._due.get)
            self.seconds = self._due.pop(action)
            action()
        self.seconds = end


@functools.cache
def first_jobs():
    stream = JobStream(board_spec(), 0, True)
    return list(islice(stream, JOBS)), stream.bins


class KeptStream(list):
    def __init__(self, *arguments):
        jobs, self.bins = first_jobs()
        super().__init__(jobs)


@pytest.fixture
def fuzz(tmp_path, monkeypatch):
    monkeypatch.setattr(campaign, "JobStream", KeptStream)
    monkeypatch.setattr("harness.run.disturbed.script_module", lambda spec: SimpleNamespace(address=len))

    def run(board, disturb=True):
        with bare_session(tmp_path, board) as session:
            result, coverage = campaign.FuzzWorkload(0, JOBS, tmp_path, disturb=disturb).run(session)
        assert not result.bench_error
        return result, {
            one.name for one, hits in coverage.hits.items() if one.group == "disturbances" and hits
        }

    return run


class HangsEarly(NpuPeripheral):
    """A stop in the cycles 60 to 89 of a job never ends."""

    def _stop(self, outcome):
        early = self._job and 60 <= (self._timeline.seconds - self._job.started) * self._hertz < 90
        self._defects = ["abort-hangs"] if early else []
        super()._stop(outcome)


class AlwaysHangs(NpuPeripheral):
    def __init__(self, *arguments):
        super().__init__(*arguments, defects=["abort-hangs"])


class IgnoresAbort(NpuPeripheral):
    def _command(self, value):
        return value == Control.ABORT or super()._command(value)


class CallsAbortAnError(NpuPeripheral):
    def _stop(self, outcome):
        aborted = outcome.result_code == ResultCode.ABORTED
        super()._stop(replace(outcome, result_code=ResultCode.ERROR) if aborted else outcome)


class RaisesDoneToo(NpuPeripheral):
    def _finish(self):
        super()._finish()
        self._irq_state |= Irq.DONE if self._result.result_code == ResultCode.ABORTED else 0


class ObeysSoftReset(NpuPeripheral):
    def _command(self, value):
        return super()._command(Control.ABORT if value == Control.SOFT_RESET and self._job else value)


class SpoilsTheNextJob(NpuPeripheral):
    def next_job(self, report):
        aborted, self._result = self._result.result_code == ResultCode.ABORTED, report.result
        counters = report.result.counters
        wrong = replace(report.result, counters=counters._replace(dma_read_bytes=counters.dma_read_bytes + 8))
        return replace(report, result=wrong) if aborted else report


class BusyInReset(NpuPeripheral):
    """As retroSoC's is: BUSY until the reset is released, and an old result stays behind RESULT_VALID."""

    def _status(self):
        status = super()._status() | (Status.BUSY if self._requests else 0)
        return status & ~Status.RESULT_VALID if self._result.result_code == ResultCode.CANCELLED else status

    def read(self, offset):
        stale = offset == Register.RESULT_CODE and self._result.result_code == ResultCode.CANCELLED
        return ResultCode.DONE if stale else super().read(offset)


@pytest.mark.parametrize("block", [NpuPeripheral, BusyInReset])
def test_a_sound_npu_passes_every_kind_of_disturbance(fuzz, block):
    result, kinds = fuzz(ScriptedNpu(block))
    assert (result.verdict, result.cases.verdicts[Verdict.PASS]) == (Verdict.PASS, JOBS)
    assert kinds >= {"abort", "reset", "soft-reset", "invalid"}


def test_without_the_option_no_job_is_disturbed(fuzz):
    board = ScriptedNpu(AlwaysHangs)
    result, kinds = fuzz(board, disturb=False)
    assert (result.verdict, kinds, board.runs) == (Verdict.PASS, set(), JOBS)


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (IgnoresAbort, "the abort was ignored"),
        (CallsAbortAnError, "expected result code"),
        (RaisesDoneToo, "IRQ_STATE is 0x5 and not ABORTED"),
        (ObeysSoftReset, "gets a SOFT_RESET"),
        (SpoilsTheNextJob, "dma_read_bytes is off in the next job, after"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_slip_of_control_gives_one_finding_that_replays(fuzz, block, words):
    (finding,) = fuzz(ScriptedNpu(block))[0].findings
    assert words in "\n".join([finding.summary, *finding.details])
    assert finding.known_defect is None
    assert fails_on(ScriptedNpu(block), Path(finding.reproducer))
    assert not fails_on(ScriptedNpu(), Path(finding.reproducer))


def test_a_finding_gives_the_smallest_job_and_its_moments(fuzz, monkeypatch):
    monkeypatch.setattr("harness.workloads.fuzz.disturbances.Disturber._moment", lambda *arguments: 75)
    (finding,) = fuzz(ScriptedNpu(HangsEarly))[0].findings
    first, last = re.search(r"cycles: (\d+) to (\d+) cycles after START", "\n".join(finding.details)).groups()
    assert (int(first), int(last)) == (pytest.approx(60, abs=6), pytest.approx(89, abs=6))
    assert size_of(Path(finding.reproducer)) == (1, 1)
    (job,) = read_jobs(Path(finding.reproducer))
    assert 60 < job.disturbance.cycle < 85
    assert finding.known_defect == "abort-hangs"
    assert "  known_defects: [abort-hangs]" in finding.details


def test_a_watchdog_that_sleeps_through_starving_is_found(fuzz):
    # The block takes no notice of this register.
    (finding,) = fuzz(ScriptedNpu(npu_starve_register=NPU_BASE + 0xF00))[0].findings
    assert "is starved" in finding.summary
    assert any("the watchdog did not fire" in line for line in finding.details)


def test_the_waiver_for_a_hang_covers_no_other_ending(fuzz):
    result, _ = fuzz(ScriptedNpu(AlwaysHangs, known_defects=["abort-hangs"]))
    assert result.verdict is Verdict.PASS
    assert result.cases.waived["abort-hangs"]
    assert fuzz(ScriptedNpu(CallsAbortAnError, known_defects=["abort-hangs"]))[0].verdict is Verdict.FAIL


def test_an_npu_that_ignores_a_reserved_word_is_found(fuzz):
    class Lenient(ScriptedNpu):
        def run_job(self, base, count, max_cycles, writes=()):
            for write in writes:
                self.write(*write)
            record = self.read(base, 128)
            self.write(base, record[:4] + bytes(4) + record[8:104] + bytes(24))
            try:
                return super().run_job(base, count, max_cycles)
            finally:
                self.write(base, record)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Disturber, "_changed", lambda self, layer: (layer.words()[0], 1, *layer.words()[2:]))
        (finding,) = fuzz(Lenient())[0].findings
    assert "ends wrongly on an invalid descriptor" in finding.summary


def test_disturbances_follow_the_seed_and_invalid_jobs_end_as_they_say():
    def drawn(seed):
        disturber = Disturber(board_spec(), seed, True)
        return [one.job for fuzzed in first_jobs()[0] if (one := disturber.draw(fuzzed.job))]

    jobs = drawn(1)
    assert jobs == drawn(1) != drawn(2)
    assert {job.disturbance.kind for job in jobs if job.disturbance} == set(DisturbanceKind)
    for job in (job for job in jobs if not job.disturbance):
        assert len(valid_descriptors(job)) == job.fault_descriptor < job.job_count


def test_a_board_with_no_wire_for_a_known_hang_is_not_aborted():
    disturber = Disturber(board_spec(known_defects=["abort-hangs"]), 0, False)
    drawn = [disturber.draw(fuzzed.job) for fuzzed in first_jobs()[0]]
    assert not any(one.job.disturbance.stops for one in drawn if one and one.job.disturbance)
    assert "no wire to clear it" in disturber.left_out[0]
