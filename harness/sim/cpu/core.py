"""The slow loop around the fast one: interrupts, debug mode, register accesses, and skipping waits."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

from harness.sim.cpu.clint import (
    CLINT_BASE,
    EXTERNAL_INTERRUPT,
    SOFTWARE_INTERRUPT,
    TIMER_INTERRUPT,
    pending_interrupts,
    read_clint,
    write_clint,
)
from harness.sim.cpu.execute import Left, execute, spend
from harness.sim.cpu.isa import Op
from harness.sim.cpu.privileged import (
    DCSR_STEP,
    INTERRUPT,
    NO_TRAP,
    STATUS_MIE,
    TRIGGER_HALTS,
    enter_debug_mode,
    retire,
    system_instruction,
    take_trap,
)
from harness.sim.cpu.spins import PROBE_INTERVAL, note_step, skip_turns, start_probe, turns_alike
from harness.sim.cpu.state import (
    NEVER,
    STEADY_SLOTS,
    WIRE_BYTES,
    BusReply,
    Cause,
    HaltCause,
    State,
    Stop,
    Table,
    Words,
)
from harness.sim.cpu.uart import UART_BASE, advance_uart, read_uart, uart_due, write_uart
from harness.sim.jit import callee, jit

ASK_PYTHON = -1
SETTLING_CYCLES = 16  # for a polling loop to see what it waited for


@callee
def steady_slot(address: int) -> int:
    return (address >> 2 ^ address >> 12) % STEADY_SLOTS


@callee
def _answer_access(s: State) -> None:
    """Set `reply`, unless the register is one of Python's."""
    at_uart, at_clint = s.address >> 12 == UART_BASE >> 12, s.address >> 16 == CLINT_BASE >> 16
    if s.has_peripherals and (s.operation == Op.SB or s.operation == Op.SH):
        return
    if not s.has_peripherals or (s.operation != Op.LW and s.operation != Op.SW):
        accepted = False
    elif at_uart or at_clint:
        advance_uart(s)
        offset = s.address & 0xFFFF
        register = (offset & 0xFFF) >> 2
        if s.storing:
            s.changed = 1
            accepted = write_uart(s, register, s.value) if at_uart else write_clint(s, offset, s.value)
        else:
            s.value = read_uart(s, register) if at_uart else read_clint(s, offset)
            accepted = s.value >= 0
    elif not s.storing and s.steady_address[steady_slot(s.address)] == s.address | 1:
        s.value = s.steady_value[steady_slot(s.address)]
        accepted = s.value >= 0
    else:
        return
    s.reply = BusReply.OK.value if accepted else BusReply.ERROR.value


@callee
def _finish_access(s: State) -> int:
    failed = s.reply == BusReply.ERROR
    s.reply = BusReply.NONE.value
    if failed and s.bus_errors_trap:
        return Cause.STORE_ACCESS_FAULT.value if s.storing else Cause.LOAD_ACCESS_FAULT.value
    s.cost += s.register_cycles
    retire(s, 0 if failed else s.value)
    return NO_TRAP


@callee
def _debugger_stops_here(s: State) -> bool:
    for trigger in range(2):
        if s.tdata1[trigger] == TRIGGER_HALTS and s.tdata2[trigger] == s.pc and not s.stepped:
            enter_debug_mode(s, HaltCause.TRIGGER.value)
            return True
    if s.stepped:
        enter_debug_mode(s, HaltCause.STEP.value)
        return True
    s.stepped = s.dcsr & DCSR_STEP
    return False


@callee
def _interrupt_due(s: State) -> int:
    """The time of the next interrupt that the hart would notice."""
    if not s.mie or s.halted or s.hung or s.dcsr & DCSR_STEP or not (s.waiting or s.mstatus & STATUS_MIE):
        return NEVER
    if s.mie >> SOFTWARE_INTERRUPT & s.msip or s.mie >> EXTERNAL_INTERRUPT & s.external_interrupt:
        return s.time
    return s.timer_due if s.mie >> TIMER_INTERRUPT & 1 else NEVER


@callee
def _advance(s: State, pages: Words, words: Words, isa: Table, until: int) -> int:
    """Run towards `until`, by one instruction at least. Returns a trap's cause, NO_TRAP or ASK_PYTHON."""
    if not s.reply:
        interrupt = _interrupt_due(s)
        if interrupt <= s.time:
            if s.mie >> EXTERNAL_INTERRUPT & s.external_interrupt:
                return INTERRUPT | EXTERNAL_INTERRUPT
            software = pending_interrupts(s) & s.mie & 1 << SOFTWARE_INTERRUPT
            return INTERRUPT | (SOFTWARE_INTERRUPT if software else TIMER_INTERRUPT)
        watched = not s.halted and (s.dcsr & DCSR_STEP | s.tdata1[0] | s.tdata1[1]) != 0
        if watched and _debugger_stops_here(s):
            return NO_TRAP
        left = execute(s, pages, words, isa, 0 if watched else min(until, interrupt) - s.time)
        if left == Left.NOTHING:
            return NO_TRAP
        if left == Left.TRAP:
            return s.cause
        if left == Left.SYSTEM_INSTRUCTION:
            return system_instruction(s, pages, words)
        _answer_access(s)
    return _finish_access(s) if s.reply else ASK_PYTHON


@callee
def _next_event(s: State) -> int:
    return min(uart_due(s), _interrupt_due(s))


@callee
def _run(s: State, pages: Words, words: Words, isa: Table) -> Stop:
    """Leaves `idle` set if nothing in here will ever end the hart's wait."""
    budget_end = s.time + s.budget
    waited_until = NEVER
    s.idle = s.probe_steps = 0
    while s.time < s.limit or s.reply:
        if not s.reply and (s.time >= budget_end or s.sent_count > WIRE_BYTES // 2):
            return Stop.BUDGET
        if s.waiting and _interrupt_due(s) <= s.time:
            s.waiting = 0
        if (s.halted or s.waiting or s.hung) and not s.injecting:
            advance_uart(s)
            s.idle, s.probe_steps = _next_event(s) == NEVER, 0
            if s.idle and s.limit == NEVER:
                break
            asleep = min(_next_event(s), s.limit) - s.time
            budget_end += asleep
            spend(s, asleep, 0)
            continue

        pc = s.pc
        if not (s.probe_steps or s.injecting) and s.time >= s.next_probe:
            advance_uart(s)
            start_probe(s)
        until = s.limit if s.injecting else min(s.limit, s.next_probe)
        cause = _advance(s, pages, words, isa, s.time if s.probe_steps else until)
        if cause == ASK_PYTHON:
            return Stop.ACCESS
        if cause != NO_TRAP:
            s.cause = cause
            if s.stop_on_trap or s.injecting:
                return Stop.TRAP
            take_trap(s, cause)

        if not s.probe_steps:
            # One wait is often followed by another, as for each byte of a stream, so probe the next early.
            if s.pc == pc and s.time > waited_until + SETTLING_CYCLES:
                waited_until, s.next_probe = NEVER, s.time
            continue
        advance_uart(s)
        note_step(s, pc)
        turns = turns_alike(s) if s.probe_steps and s.pc == s.probe_pc else 0
        if turns:
            s.idle, s.probe_steps = turns == NEVER and _next_event(s) == NEVER, 0
            horizon = min(_next_event(s), s.limit)
            if horizon != NEVER:
                budget_end += skip_turns(s, turns, horizon)
                waited_until, s.next_probe = horizon, s.time + PROBE_INTERVAL
            elif s.idle:
                break
    return Stop.LIMIT


def _compile_entry() -> Callable[[Any, Words, Words, Table], int]:
    # numba's cache watches only this file, but its key includes what a closure holds.
    sources = crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

    @jit
    def run(states: Any, pages: Words, words: Words, isa: Table) -> int:
        stop = _run(states[0], pages, words, isa)
        advance_uart(states[0])
        return stop.value if sources >= 0 else 0

    return run


run_core = _compile_entry()
