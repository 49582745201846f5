"""Fuzzing and diagnosis, on defects of the RTL and on others that the virtual board does not have."""

import functools
from itertools import islice
from pathlib import Path

import pytest

from harness.diagnosis import investigation
from harness.errors import UnrecoverableError
from harness.jobs.raw import read_jobs
from harness.npu.descriptor import Opcode
from harness.results.records import Verdict
from harness.sim.known_defects import known_defects
from harness.virtual.npu_defects import INVENTED_DEFECTS
from harness.workloads.fuzz import run as campaign
from harness.workloads.fuzz.stream import JobStream
from testkit.diagnosis import (
    BareNpu,
    Slip,
    bare_session,
    board_spec,
    fails_on,
    fails_on_simulator,
    size_of,
)


class KeptStream(list):
    """The same jobs for every test, drawn once."""

    def __init__(self, can_reset):
        stream = JobStream(board_spec(), 0, can_reset)
        super().__init__(islice(stream, 300))
        self.bins = stream.bins


kept_stream = functools.cache(KeptStream)


@pytest.fixture
def fuzz(tmp_path, monkeypatch):
    monkeypatch.setattr(campaign, "JobStream", lambda spec, seed, can_reset: kept_stream(can_reset))

    def run(board, jobs=150):
        with bare_session(tmp_path, board) as session:
            return campaign.FuzzWorkload(0, jobs, tmp_path / "out").run(session)[0]

    return run


def listed(name):
    return lambda: [INVENTED_DEFECTS[name]()] if name in INVENTED_DEFECTS else known_defects([name])


def slip(condition, effect="flip"):
    return lambda: [Slip(condition, effect)]


def holds(finding, defects):
    path = Path(finding.reproducer)
    return (
        fails_on(BareNpu(defects()), path) and not fails_on(BareNpu(), path) and not fails_on_simulator(path)
    )


def crosses(span):
    return span.size and span.address // 4096 != (span.end - 1) // 4096


# The defect, the size of its smallest reproducer, and what the summary must say.
DEFECTS = {
    "lane": (listed("stuck-lane"), (1, 6), "wrong values"),
    "rounding": (listed("single-rounding"), (1, 1), "wrong values"),
    "overrun": (listed("write-past-end"), (1, 1), "outside the tensor"),
    "stale sums": (listed("stale-pool-sums"), (2, 2), "after GLOBAL_AVERAGE_POOL"),
    "unaligned": (listed("stale-unaligned-store"), (1, 29), "is unaligned"),
    "cycles": (listed("slow-opcode"), (1, 1), "cycles is off in DEPTHWISE3X3"),
    "pair": (listed("hang-after-add"), (2, 2), "hangs in MAX_POOL 1x1x1 to 1x1x1 after ADD"),
    "relation": (
        slip(lambda d: d.opcode == 1 and d.pad_left > d.pad_right and d.stride_w == 2),
        (1, 1),
        "stride_w 2",
    ),
    "line": (slip(lambda d: d.opcode == 5 and crosses(d.input0_span)), None, "crosses a 4 KiB line"),
    "bytes": (slip(lambda d: d.opcode == 6 and d.cout % 8 == 3, "dma_read_bytes"), (1, 3), "dma_read_bytes"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("defects", "size", "words"), DEFECTS.values(), ids=DEFECTS)
def test_a_defect_gives_one_finding_with_a_tiny_reproducer(fuzz, defects, size, words):
    result = fuzz(BareNpu(defects()))
    (finding,) = result.findings
    assert words in finding.summary
    assert finding.occurrences == result.cases.verdicts[Verdict.FAIL]
    assert len(result.cases) == 150
    assert holds(finding, defects)
    found = size_of(Path(finding.reproducer))
    assert found == size if size else found <= (1, 2)


@pytest.mark.slow
def test_a_sound_npu_passes(fuzz):
    result = fuzz(BareNpu(), 300)
    assert (result.verdict, result.cases.verdicts[Verdict.PASS]) == (Verdict.PASS, 300)


@pytest.mark.slow
def test_a_defect_in_nearly_every_job_hides_no_other(fuzz):
    each = [listed(name) for name in ("macs-accumulate", "stuck-lane", "max-pool-sees-padding")]
    board = BareNpu([one for defects in each for one in defects()])
    result = fuzz(board)
    assert len(result.findings) == 3
    for defects in each:
        assert any(holds(finding, defects) for finding in result.findings)
    assert board.runs < 1500


@pytest.mark.slow
def test_a_defect_that_goes_by_count_gets_its_count(fuzz):
    def defects():
        return [Slip(lambda _: True, "flip", only_in_job=40)]

    (finding,) = fuzz(BareNpu(defects()), 100).findings
    assert len(list(read_jobs(Path(finding.reproducer)))) == 40
    assert holds(finding, defects)


@pytest.mark.slow
def test_a_random_defect_is_called_so_and_its_job_repeated(fuzz):
    (finding,) = fuzz(BareNpu(listed("rare-bit-flip")())).findings
    assert any("at random" in line for line in finding.details)
    assert holds(finding, listed("rare-bit-flip"))


def test_jobs_that_are_sure_to_hang_are_left_out(fuzz):
    result = fuzz(BareNpu([Slip(lambda d: d.opcode == Opcode.CLAMP, "hang")]))
    assert result.cases.verdicts[Verdict.FAIL] == 1 + campaign.HANGS_TO_BE_SURE
    assert result.cases.verdicts[Verdict.NOT_RUN]
    assert any("would hang" in text for text in result.not_checked)


@pytest.mark.slow
def test_waived_defects_give_no_finding_and_draw_no_reproducer_to_them(fuzz):
    waived = ["stale-pool-sums", "macs-accumulate", "stale-unaligned-store"]
    unlisted = slip(lambda d: d.opcode == Opcode.GLOBAL_AVERAGE_POOL and d.h > 2)
    result = fuzz(BareNpu([*known_defects(waived), *unlisted()], known_defects=waived))
    (finding,) = result.findings
    assert "GLOBAL_AVERAGE_POOL 3x1x1" in finding.summary
    assert result.cases.waived["stale-pool-sums"]
    assert holds(finding, unlisted)


@pytest.mark.slow
def test_without_a_reset_wire_a_reproducer_still_holds(fuzz):
    defects = listed("stale-pool-sums")
    (finding,) = fuzz(BareNpu(defects(), can_reset=False)).findings
    assert any("no wire" in line for line in finding.details)
    assert holds(finding, defects)
    assert size_of(Path(finding.reproducer))[0] == 2


@pytest.mark.slow
def test_a_hang_that_nothing_clears_stays_a_finding(fuzz):
    defects = listed("hang-after-add")
    result = fuzz(BareNpu(defects(), can_reset=False))
    (finding,) = result.findings
    assert (result.verdict, len(result.cases)) == (Verdict.FAIL, 150)
    assert result.cases.verdicts[Verdict.NOT_RUN]
    assert "no reset line" in result.bench_error
    assert holds(finding, defects)


def test_a_finding_outlasts_a_bench_that_fails_during_diagnosis(fuzz):
    class Dying(BareNpu):
        def run_job(self, *arguments):
            if self.runs == 15:
                raise UnrecoverableError("npu-identity", "the board is gone")
            return super().run_job(*arguments)

    defects = slip(lambda _: True)
    result = fuzz(Dying(defects()))
    (finding,) = result.findings
    assert result.verdict is Verdict.FAIL
    assert any("the board is gone" in line for line in finding.details)
    assert holds(finding, defects)


@pytest.mark.slow
def test_with_no_effort_left_failures_are_still_grouped_and_reproduced(fuzz, monkeypatch):
    monkeypatch.setattr(investigation, "EFFORT_PER_RUN", 0)
    monkeypatch.setattr(investigation, "LEAST_EFFORT", 30)
    board = BareNpu(listed("stuck-lane")())
    (finding,) = fuzz(board).findings
    assert holds(finding, listed("stuck-lane"))
    assert board.runs < 200
