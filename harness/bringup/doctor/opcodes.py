"""One small job for each of the NPU's opcodes."""

import contextlib

from harness.bench.board import Board
from harness.errors import BenchError
from harness.jobs.build import build_job
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.results.records import Verdict
from harness.run.jobs import BoardJobs
from harness.run.scoreboard import Scoreboard
from harness.sim.known_defects import ALL_MEASURED


def check_opcodes(board: Board) -> str:
    wrong, waived = _run_each(board)
    if wrong:
        first = next(iter(wrong))
        raise BenchError(
            "opcodes", f"wrong results from {', '.join(wrong)}; {first}: {wrong[first]}. {_advice(board)}"
        )
    checked = "bytes and compute cycles" if board.spec.is_timed else "bytes"
    return f"all {len(board.spec.opcodes)} give the golden {checked}" + (
        f", allowing for {', '.join(sorted(waived))}" if waived else ""
    )


def _advice(board: Board) -> str:
    """The first thing that a retroSoC shows is a known defect, for which the bench is not to blame."""
    with contextlib.suppress(BenchError):
        wrong, waived = _run_each(board, known_defects=(ALL_MEASURED,))
        if waived and not wrong:
            return (
                f"That is a known defect of the retroSoC's RTL ({', '.join(sorted(waived))}): "
                f"`known_defects: [{ALL_MEASURED}]` under NpuBoard waives them all"
            )
    return (
        "Check the NPU's clock and its way to the RAM. `hil fuzz` narrows an NPU's defect down, and "
        "`known_defects` waives known ones"
    )


def _run_each(board: Board, **settings: object) -> tuple[dict[str, str], set[str]]:
    """The first problem of each opcode that has one, and the defects that were waived."""
    wrong: dict[str, str] = {}
    waived: set[str] = set()
    # The memory's latency is for `hil calibrate` to find, which comes after this.
    with board.assuming(memory_latency=None, **settings):
        jobs = BoardJobs(Scoreboard(board))
        for opcode in board.spec.opcodes:
            side = 1 if opcode == Opcode.FULLY_CONNECTED else 4
            layer = LayerSpec(opcode, h=side, w=side, cin=16, cout=16, kh=2, kw=2, seed=opcode)
            outcome = jobs.check(build_job(opcode.name, [layer], board.spec))
            waived |= set(outcome.case.waived)
            if outcome.case.verdict is not Verdict.PASS:
                wrong[opcode.name] = outcome.case.problems[0]
            if outcome.result.hung:
                break
    return wrong, waived
