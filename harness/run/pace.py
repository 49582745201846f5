"""Jobs whose compute cycles hardly depend on the memory.

On a board that states no memory, a job's band can be 5 % wide and so hide a slow NPU. These jobs read their
input a beat at a time, which leaves no room for a gap, and their bands are narrower than 0.1 %.
"""

from typing import TYPE_CHECKING

from harness.jobs.build import build_job
from harness.jobs.raw import write_jobs
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import Opcode
from harness.results.records import Finding, Verdict
from harness.results.workload import WorkloadResult
from harness.run.jobs import BoardJobs

if TYPE_CHECKING:
    from harness.run.session import BoardSession

# The other opcodes have no parameters and read eight bytes at a time, so their bands have no width.
PACE_LAYERS = {
    Opcode.CONV2D: LayerSpec(Opcode.CONV2D, h=12, w=12, cin=8, cout=8, kh=3, kw=3, tile_w=2),
    Opcode.DEPTHWISE3X3: LayerSpec(Opcode.DEPTHWISE3X3, h=12, w=12, cin=8, tile_w=2),
    Opcode.FULLY_CONNECTED: LayerSpec(Opcode.FULLY_CONNECTED, cin=1024, cout=1, k_slice=8),
    Opcode.ADD: LayerSpec(Opcode.ADD, h=8, w=8, cin=8, tile_w=2),
}


def check_pace(session: "BoardSession", result: WorkloadResult, opcode: int) -> Finding | None:
    name = Opcode(opcode).name
    job = build_job(f"pace of {name}", [PACE_LAYERS[Opcode(opcode)]], session.board.spec)
    outcome = session.recovering(result, lambda: BoardJobs(session.scoreboard).check(job))
    if outcome.result.hung:
        session.clear_hang(result)
    if outcome.case.verdict is Verdict.PASS:
        return None
    write_jobs(path := session.path_for(f"pace-{name}.jsonl"), [job])
    why = "the board states no memory_latency, so its pace is checked with a job that gaps hardly change"
    first, *others = outcome.case.problems
    return Finding(summary=f"{job.name}: {first}", details=[*others, why], reproducer=str(path))
