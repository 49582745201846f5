"""Hazard3's timing, cycle by cycle: one bus port, the prefetch queue, the branch predictor and the divider.

It follows the instructions that the core has executed, and tells how long each took to leave the execute
stage. The queue is known by the number of halfwords in each place; their contents do not matter here.

An access has an address phase, which ends when the bus is ready, and then a data phase of one cycle plus
its wait states. A load or store goes before a fetch, but a request that has got the bus keeps it.
"""

# ruff: noqa: SIM109  (numba compiles a loop for each `in`)

from harness.sim.cpu.isa import Op
from harness.sim.cpu.state import DISCARD, NEVER, NOWHERE, WORD, State
from harness.sim.jit import callee

IDLE, FETCH, DATA = range(3)  # who has the bus
NO_ACCESS, PLAIN_ACCESS, EXCLUSIVE_ACCESS = range(3)  # what the memory stage holds
NO_WORK, ONE_ACCESS, READ_THEN_WRITE, DIVISION, FULL_QUEUE = range(5)  # what an instruction waits for

DIVIDE_CYCLES = 19  # and one more to negate a negative dividend
BUFFER_HALFWORDS = 3  # in front of the queue's two words
FENCE, FENCE_I = 0x000F, 0x100F
LOAD_RESERVED, STORE_CONDITIONAL = 2, 3


@callee
def pipeline_state(s: State) -> tuple[int, ...]:
    """All that the timing of later instructions depends on."""
    return (
        s.expected_pc,
        s.bus_owner,
        s.bus_wait,
        s.bus_promised,
        s.fetch_address,
        s.fetch_waiting,
        s.fetch_after_branch,
        s.halfwords_arriving,
        s.halfwords_buffered,
        s.halfwords_queued,
        s.predicted_pc,
        s.predicted_end,
        s.predicted_target,
        s.unpredicted_word,
        s.memory_stage,
        s.loading_register,
    )


@callee
def _wait_states(s: State, address: int) -> int:
    for region in range(s.wait_regions):
        if s.wait_start[region] <= address < s.wait_end[region]:
            return s.wait_cycles[region]
    return s.register_waits


@callee
def _start_fetch(s: State, predicting: bool) -> None:
    """The bus takes the next word's address. After the predicted branch's last word comes its target."""
    start = s.fetch_address
    word = start & ~3
    end = s.fetch_address = word + 4
    at_branch = predicting and start <= s.predicted_pc < end
    if s.fetch_after_branch or (at_branch and s.predicted_end <= end):
        end, s.fetch_address, s.fetch_after_branch = s.predicted_end, s.predicted_target, 0
    else:
        s.fetch_after_branch = at_branch
    s.halfwords_arriving, s.bus_wait = (end - start) >> 1, _wait_states(s, word)


@callee
def _pass(s: State, size: int, used: int, blocked: bool, work: int, amount: int, target: int) -> int:
    """The cycles until an instruction of `size` halfwords has left the execute stage, taking `used` with it.

    `blocked` holds it until the memory stage is empty. `amount` is the wait states of its accesses, or the
    cycles of its division. It sends the fetches to `target`, unless that is NOWHERE.
    """
    accesses = 1 if work == ONE_ACCESS else 2 if work == READ_THEN_WRITE else 0
    dividing = amount - 1 if work == DIVISION else 0
    own_access = False  # the data phase on the bus is this instruction's
    cycles = 0
    while True:
        cycles += 1
        ready = s.bus_wait == 0
        memory_busy = s.bus_owner == DATA and not ready
        first, second = s.halfwords_queued & 3, s.halfwords_queued >> 2
        running = s.halfwords_buffered >= size and not blocked

        # The front end asks only for what it is sure to have room for.
        jumping = running and target != NOWHERE and not s.fetch_waiting
        fetching = s.fetch_waiting != 0 or jumping or not (second or (first and s.bus_owner == FETCH))
        grant = s.bus_promised
        if grant == IDLE:
            grant = DATA if running and accesses and not own_access else FETCH if fetching else IDLE
        if ready:
            own_access = grant == DATA
            accesses -= own_access
        if jumping:
            s.fetch_address, s.fetch_after_branch, target = target, 0, NOWHERE
        finished = not (accesses or dividing) and target == NOWHERE
        if work == READ_THEN_WRITE:
            finished = finished and not own_access
        elif work == FULL_QUEUE:
            finished = second != 0
        leaving = running and finished and not memory_busy

        buffered = s.halfwords_buffered - (used if leaving else 0)
        arrived = s.halfwords_arriving if ready and s.bus_owner == FETCH else 0
        if not first:
            first, arrived = arrived, 0
        moved = first != 0 and buffered + first <= BUFFER_HALFWORDS
        if moved:
            buffered, first, second = buffered + first, second, 0
        if arrived:
            first, second = (first, arrived) if first else (arrived, 0)
        if jumping:
            buffered, first, second, s.halfwords_arriving = 0 if leaving else size, 0, 0, 0
            # A target that the bus takes at once goes past the predictor.
            s.unpredicted_word = s.fetch_address >> 2 if ready and grant == FETCH else NOWHERE
        s.halfwords_buffered, s.halfwords_queued = buffered, first | second << 2

        steady = not (moved or jumping or leaving or (blocked and not memory_busy))
        if ready:
            steady = steady and s.bus_owner == IDLE and grant == IDLE
            s.bus_owner, s.bus_promised = grant, IDLE
            s.fetch_waiting = fetching and grant != FETCH
            if grant == FETCH:
                _start_fetch(s, not jumping)
            elif grant == DATA:
                s.bus_wait = amount
        else:
            s.bus_wait -= 1
            s.bus_promised, s.fetch_waiting = grant, fetching
        if leaving:
            return cycles
        blocked = blocked and memory_busy

        # Nothing more happens until the bus or the divider has finished.
        counting = running and dividing > 0
        dividing -= counting
        if steady:
            skipped = min(NEVER if ready else s.bus_wait, dividing if counting else NEVER)
            cycles += skipped
            s.bus_wait -= 0 if ready else skipped
            dividing -= skipped if counting else 0


@callee
def _time_atomic(s: State, kind: int, address: int, blocked: bool) -> int:
    blocked = blocked or s.memory_stage == EXCLUSIVE_ACCESS
    exclusive = kind == LOAD_RESERVED or kind == STORE_CONDITIONAL
    work = ONE_ACCESS if exclusive else READ_THEN_WRITE
    if kind == STORE_CONDITIONAL and s.reservation != address | 1:
        work = NO_WORK
    s.memory_stage = EXCLUSIVE_ACCESS if exclusive else NO_ACCESS
    return _pass(s, 2, 2, blocked, work, _wait_states(s, address), NOWHERE)


@callee
def time_instruction(s: State, pc: int, raw: int, fields: int, base: int, target: int) -> int:
    """The cycles since the instruction before. `base` is rs1's value; `target` is NOWHERE unless it jumps."""
    op, rd, rs1, rs2 = fields & 255, fields >> 8 & 63, fields >> 16 & 31, fields >> 24 & 31
    size = 2 if raw & 3 == 3 else 1
    following, address = pc + 2 * size, (base + (fields >> 32)) & WORD
    cycles = 0
    if pc != s.expected_pc:  # after a trap, mret, fence.i or a debugger
        s.predicted_pc = NOWHERE
        cycles = _pass(s, 0, 0, s.memory_stage != NO_ACCESS, NO_WORK, 0, pc)
        s.memory_stage, s.loading_register = NO_ACCESS, DISCARD

    # A store takes its data a stage later, so only its address can wait for a load.
    storing = Op.SW <= op <= Op.SB or op == Op.SD
    blocked = rs1 == s.loading_register or (rs2 == s.loading_register and not storing)
    s.expected_pc, s.loading_register = following if target == NOWHERE else target, DISCARD
    work, amount, stage = NO_WORK, 0, NO_ACCESS
    if Op.LW <= op <= Op.SB or op == Op.LD or op == Op.SD:
        work, amount, stage = ONE_ACCESS, _wait_states(s, address), PLAIN_ACCESS
        s.loading_register = rd
        if op > Op.SB:  # a pair, whose half that may hold the address comes last
            cycles += _pass(s, size, 0, blocked, work, amount, NOWHERE)
            blocked, s.loading_register = False, rd | rs1 & 1
    elif Op.BEQ <= op <= Op.BGEU:
        if pc == s.predicted_pc and pc >> 2 != s.unpredicted_word:
            if target == NOWHERE:
                s.predicted_pc, target = NOWHERE, following
            else:
                target = NOWHERE
        elif target != NOWHERE and target < pc:
            s.predicted_pc, s.predicted_end, s.predicted_target = pc, following, target
    elif Op.DIV <= op <= Op.REMU:
        work, amount = DIVISION, DIVIDE_CYCLES + (base >> 31 if op == Op.DIV or op == Op.REM else 0)
    elif op == Op.ATOMIC:
        cycles += _time_atomic(s, raw >> 27, address, blocked)
        s.loading_register = rd if s.memory_stage else DISCARD
        return cycles
    elif raw & 0x707F == FENCE:
        blocked = s.memory_stage != NO_ACCESS
    elif raw & 0x707F == FENCE_I:
        blocked, work, s.expected_pc = s.memory_stage != NO_ACCESS, FULL_QUEUE, NOWHERE
    if pc == s.predicted_pc and not Op.BEQ <= op <= Op.BGEU:  # the code has been overwritten
        s.expected_pc = NOWHERE
    s.memory_stage = stage
    return cycles + _pass(s, size, size, blocked, work, amount, target)
