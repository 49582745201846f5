"""One small job for each of the NPU's opcodes."""

from harness.bench.board import Board
from harness.bringup.calibration.jobs import assuming
from harness.errors import BenchError
from harness.jobs.build import build_job
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.results.records import Verdict
from harness.run.jobs import BoardJobs
from harness.run.scoreboard import Scoreboard


def check_opcodes(board: Board) -> str:
    wrong, waived = {}, set()
    # The memory's latency is for `hil calibrate` to find, which comes after this.
    with assuming(board, memory_latency=None):
        jobs = BoardJobs(Scoreboard(board))
        for opcode in Opcode:
            side = 1 if opcode == Opcode.FULLY_CONNECTED else 4
            layer = LayerSpec(opcode, h=side, w=side, cin=16, cout=16, kh=2, kw=2, seed=opcode)
            outcome = jobs.check(build_job(opcode.name, [layer], board.spec))
            waived |= set(outcome.case.waived)
            if outcome.case.verdict is not Verdict.PASS:
                wrong[opcode.name] = outcome.case.problems[0]
            if outcome.result.hung:
                break
    if wrong:
        first = next(iter(wrong))
        raise BenchError(
            "opcodes",
            f"wrong results from {', '.join(wrong)}; {first}: {wrong[first]}. Check the NPU's clock and its "
            "way to the RAM. `hil fuzz` narrows an NPU's defect down, and `known_defects` waives known ones",
        )
    return f"all {len(Opcode)} give the golden bytes and compute cycles" + (
        f", allowing for {', '.join(sorted(waived))}" if waived else ""
    )
