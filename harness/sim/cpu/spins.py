"""Finding loops that only wait, so that their turns can be counted rather than run.

Every so often the hart is probed: stepped until it is back at the same pc, having changed nothing but
registers. If those are as they were too, it spins. If the ones that differ are only ever stepped by a
constant and compared for equality, it counts, and each turn goes the same way until a comparison flips.
Either way every counter ends as if the turns had been run.
"""

from harness.sim.cpu.execute import decoded_slot, signed, spend
from harness.sim.cpu.isa import Op
from harness.sim.cpu.pipeline import pipeline_state
from harness.sim.cpu.state import NEVER, PIPELINE_FIELDS, WORD, State
from harness.sim.jit import callee

PROBE_INTERVAL = 32_768  # cycles
LONGEST_TURN = 64  # instructions


@callee
def start_probe(s: State) -> None:
    s.next_probe = s.time + PROBE_INTERVAL
    s.changed, s.probe_steps, s.probe_pc, s.probe_time = 0, LONGEST_TURN, s.pc, s.time
    s.probe_retired, s.probe_accesses, s.probe_polls = s.retired, s.sdram_accesses, s.empty_polls
    for number in range(32):
        s.probe_x[number] = s.x[number]
        s.probe_margin[number] = WORD
    pipeline = pipeline_state(s)
    for field in range(PIPELINE_FIELDS):
        s.probe_pipeline[field] = pipeline[field]


@callee
def note_step(s: State, pc: int) -> None:
    """A register's margin is how far it could move without the instruction at `pc` noticing."""
    fields = s.decoded[decoded_slot(pc) + 1]
    op, rd, rs1, rs2 = fields & 255, fields >> 8 & 31, fields >> 16 & 31, fields >> 24 & 31
    if op == Op.BEQ or op == Op.BNE:
        distance = abs(signed((s.x[rs1] - s.x[rs2]) & WORD))
        s.probe_margin[rs1] = min(s.probe_margin[rs1], distance)
        s.probe_margin[rs2] = min(s.probe_margin[rs2], distance)
    elif op != Op.ADD or rd != rs1 or rs2 != 0:
        s.probe_margin[rd] = s.probe_margin[rs1] = s.probe_margin[rs2] = 0
    s.probe_steps = 0 if s.changed else s.probe_steps - 1


@callee
def turns_alike(s: State) -> int:
    """How many more turns are sure to go as the probed one did: NEVER for a spin."""
    pipeline = pipeline_state(s)
    for field in range(PIPELINE_FIELDS):
        if s.probe_pipeline[field] != pipeline[field]:  # the next turn may take another time
            return 0
    margin, speed = WORD, 0
    for number in range(32):
        if s.x[number] != s.probe_x[number]:
            margin = min(margin, s.probe_margin[number])
            speed += abs(signed((s.x[number] - s.probe_x[number]) & WORD))
    return max(0, margin - 1) // speed if speed else NEVER


@callee
def skip_turns(s: State, most: int, horizon: int) -> int:
    """Pass over whole turns up to the time `horizon`, and return the cycles that they took."""
    period = s.time - s.probe_time
    turns = min(most, max(0, horizon - s.time) // period)
    if most != NEVER:
        for number in range(32):
            s.x[number] = (s.x[number] + turns * (s.x[number] - s.probe_x[number])) & WORD
    s.sdram_accesses += turns * (s.sdram_accesses - s.probe_accesses)
    s.empty_polls += turns * (s.empty_polls - s.probe_polls)
    spend(s, turns * period, turns * (s.retired - s.probe_retired))
    return turns * period
