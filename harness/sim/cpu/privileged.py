"""Machine mode and debug mode as on Hazard3: CSRs, traps, atomics and the other rare instructions."""

# ruff: noqa: SIM109  (numba compiles a loop for each `in`)

from harness.sim.cpu.cache import maintain_line, through_cache
from harness.sim.cpu.clint import pending_interrupts
from harness.sim.cpu.execute import counts_cycles, signed, spend, word_index
from harness.sim.cpu.isa import Op
from harness.sim.cpu.state import (
    CACHE_LINES,
    CACHED,
    LINE_WORDS,
    NOWHERE,
    READABLE,
    WORD,
    WRITABLE,
    Cause,
    HaltCause,
    State,
    Words,
    widen,
)
from harness.sim.jit import callee

MSTATUS, MISA, MIE, MTVEC, MSTATUSH, MCOUNTINHIBIT = 0x300, 0x301, 0x304, 0x305, 0x310, 0x320
MSCRATCH, MEPC, MCAUSE, MTVAL, MIP = range(0x340, 0x345)
TSELECT, TDATA1, TDATA2, TINFO, DCSR, DPC = 0x7A0, 0x7A1, 0x7A2, 0x7A4, 0x7B0, 0x7B1
MCYCLE, MINSTRET, CYCLE, INSTRET, HIGH_HALF = 0xB00, 0xB02, 0xC00, 0xC02, 0x80
MVENDORID, MCONFIGPTR = 0xF11, 0xF15

RV32IMACB = 0x4000_1107
STATUS_MIE, STATUS_MPIE, STATUS_MPP = 0x8, 0x80, 0x1800
INTERRUPT = 0x8000_0000
DCSR_FIXED = 0x4000_0603  # version 4, counters stop, machine mode
DCSR_STEP, DCSR_CAUSE, DCSR_EBREAKM = 0x4, 0x1C0, 0x8000
MCONTROL, TRIGGER_DMODE, TRIGGER_ACTION, TRIGGER_M_EXECUTE = 0x2000_0000, 0x0800_0000, 0x1000, 0x44
TRIGGER_HALTS = TRIGGER_DMODE | TRIGGER_ACTION | TRIGGER_M_EXECUTE

NO_CSR = -1
NO_TRAP = 0
AMO_ADD, AMO_SWAP, LOAD_RESERVED, STORE_CONDITIONAL, AMO_XOR = range(5)
AMO_OR, AMO_AND, AMO_MIN, AMO_MAX, AMO_MINU = range(8, 28, 4)


@callee
def retire(s: State, result: int) -> None:
    """Finish the instruction that the fast loop left."""
    s.x[s.destination] = result & WORD
    s.pc = (s.pc + s.length) & WORD
    spend(s, s.cost, 1)


@callee
def enter_debug_mode(s: State, cause: int) -> None:
    s.dpc = s.pc
    s.dcsr = s.dcsr & ~DCSR_CAUSE | cause << 6
    s.halted = s.changed = 1
    s.waiting = 0


@callee
def take_trap(s: State, cause: int) -> None:
    status = STATUS_MPIE if s.mstatus & STATUS_MIE else 0
    s.changed |= (s.mepc ^ s.pc) | (s.mcause ^ cause) | (s.mstatus ^ status)
    s.mepc, s.mcause, s.mstatus = s.pc, cause, status
    s.reservation, s.expected_pc = 0, NOWHERE
    s.pc = (s.mtvec & ~3) + (4 * (cause & 31) if cause & INTERRUPT and s.mtvec & 1 else 0)
    spend(s, 1 + s.jump_cycles, 0)


@callee
def _read_csr(s: State, number: int) -> int:
    counter = number & ~HIGH_HALF
    half = 32 if number & HIGH_HALF else 0
    if counter == MCYCLE or counter == CYCLE:
        s.changed |= counts_cycles(s)
        return s.mcycle >> half & WORD
    if counter == MINSTRET or counter == INSTRET:
        s.changed = 1
        return s.minstret >> half & WORD
    if number == MSTATUS:
        return s.mstatus | STATUS_MPP
    if number == MISA:
        return RV32IMACB
    if number == MIE:
        return s.mie
    if number == MTVEC:
        return s.mtvec
    if number == MCOUNTINHIBIT:
        return s.mcountinhibit
    if number == MSCRATCH:
        return s.mscratch
    if number == MEPC:
        return s.mepc
    if number == MCAUSE:
        return s.mcause
    if number == MIP:
        s.changed = 1
        return pending_interrupts(s)
    if number == TSELECT:
        return s.tselect
    if number == TDATA1:
        return s.tdata1[s.tselect] | MCONTROL
    if number == TDATA2:
        return s.tdata2[s.tselect]
    if number == TINFO:
        return 1 << 2
    if number == DCSR and s.halted:
        return s.dcsr | DCSR_FIXED
    if number == DPC and s.halted:
        return s.dpc
    unused_counter = MCYCLE + 3 <= counter < MCYCLE + 32 or MCOUNTINHIBIT + 3 <= number < MSCRATCH
    if unused_counter or number == MTVAL or number == MSTATUSH or MVENDORID <= number <= MCONFIGPTR:
        return 0
    return NO_CSR


@callee
def _write_csr(s: State, number: int, value: int) -> None:
    half = 32 if number & HIGH_HALF else 0
    trigger_writable = s.halted != 0 or s.tdata1[s.tselect] & TRIGGER_DMODE == 0
    if number & ~HIGH_HALF == MCYCLE:
        s.mcycle = s.mcycle & ~(WORD << half) | value << half
    elif number & ~HIGH_HALF == MINSTRET:
        s.minstret = s.minstret & ~(WORD << half) | value << half
    elif number == MSTATUS:
        s.mstatus = value & (STATUS_MIE | STATUS_MPIE)
    elif number == MIE:
        s.mie = value & 0x888
    elif number == MTVEC:
        s.mtvec = value & ~2
    elif number == MCOUNTINHIBIT:
        s.mcountinhibit = value & 5
    elif number == MSCRATCH:
        s.mscratch = value
    elif number == MEPC:
        s.mepc = value & ~1
    elif number == MCAUSE:
        s.mcause = value & (INTERRUPT | 15)
    elif number == TSELECT:
        s.tselect = value & 1
    elif number == TDATA1 and trigger_writable:
        s.tdata1[s.tselect] = value & (TRIGGER_HALTS if s.halted else TRIGGER_M_EXECUTE)
    elif number == TDATA2 and trigger_writable:
        s.tdata2[s.tselect] = value
    elif number == DCSR:
        s.dcsr = s.dcsr & DCSR_CAUSE | value & (DCSR_STEP | DCSR_EBREAKM)
    elif number == DPC:
        s.dpc = value & ~1


@callee
def _access_csr(s: State) -> int:
    number, kind, source = s.instruction >> 20, s.instruction >> 12 & 3, s.instruction >> 15 & 31
    operand = source if s.instruction & 0x4000 else s.x[source]
    writes = kind == 1 or source != 0
    old = _read_csr(s, number)
    if old == NO_CSR or (writes and number >> 10 == 3):
        return Cause.ILLEGAL_INSTRUCTION.value
    retire(s, old)
    if writes:
        new = operand if kind == 1 else old | operand if kind == 2 else old & ~operand
        s.changed |= old ^ new
        _write_csr(s, number, new)
    return NO_TRAP


@callee
def _combine(kind: int, old: int, operand: int) -> int:
    if kind == AMO_ADD:
        return (old + operand) & WORD
    if kind == AMO_XOR:
        return old ^ operand
    if kind == AMO_OR:
        return old | operand
    if kind == AMO_AND:
        return old & operand
    if kind < AMO_MIN:
        return operand
    less = old < operand if kind >= AMO_MINU else signed(old) < signed(operand)
    return old if less == (kind == AMO_MIN or kind == AMO_MINU) else operand


@callee
def _atomic(s: State, pages: Words, words: Words) -> int:
    kind, page = s.instruction >> 27, widen(pages[s.address >> 12])
    storing = kind != LOAD_RESERVED
    if s.address & 3:
        return Cause.MISALIGNED_STORE.value if storing else Cause.MISALIGNED_LOAD.value
    if not page & (WRITABLE if storing else READABLE):
        return Cause.STORE_ACCESS_FAULT.value if storing else Cause.LOAD_ACCESS_FAULT.value
    index = word_index(page, s.address)
    if page & CACHED:
        index = through_cache(s, words, index, storing)
    old = result = widen(words[index])
    if kind == LOAD_RESERVED:
        s.reservation = s.address | 1
    elif kind == STORE_CONDITIONAL:
        storing = s.reservation == s.address | 1
        result, s.reservation = 0 if storing else 1, 0
    if storing:
        words[index] = _combine(kind, old, s.value)
        s.changed |= old ^ words[index]
    retire(s, result)
    return NO_TRAP


@callee
def _access_pair(s: State, pages: Words, words: Words) -> int:
    """Zilsd's ld and sd, which reach memory only."""
    storing = s.operation == Op.SD
    first, register = s.address, s.instruction >> (20 if storing else 7) & 31
    if first & 3:
        return Cause.MISALIGNED_STORE.value if storing else Cause.MISALIGNED_LOAD.value
    for half in range(2):
        s.address = (first + 4 * half) & WORD
        if not pages[s.address >> 12] & (WRITABLE if storing else READABLE):
            return Cause.STORE_ACCESS_FAULT.value if storing else Cause.LOAD_ACCESS_FAULT.value
    for half in range(2):
        address = (first + 4 * half) & WORD
        page = widen(pages[address >> 12])
        index = word_index(page, address)
        if page & CACHED:
            index = through_cache(s, words, index, storing)
        if storing:
            words[index] = s.x[register + half] if register else 0
        elif register:
            s.x[register + half] = widen(words[index])
    s.changed = 1
    retire(s, s.x[register])
    return NO_TRAP


@callee
def _maintain_cache(s: State, pages: Words, words: Words) -> None:
    op = s.operation
    clean = op != Op.INVALIDATE and op != Op.INVALIDATE_ALL
    invalidate = op != Op.CLEAN and op != Op.CLEAN_ALL
    tag = word_index(widen(pages[s.address >> 12]), s.address) // LINE_WORDS
    if op >= Op.CLEAN_ALL:
        for line in range(CACHE_LINES):
            maintain_line(s, words, line, clean, invalidate)
    elif s.line_tag[tag % CACHE_LINES] == tag:
        maintain_line(s, words, tag % CACHE_LINES, clean, invalidate)


@callee
def system_instruction(s: State, pages: Words, words: Words) -> int:
    """Carry out what the fast loop left, and return the cause of the trap that it raises, if any."""
    op = s.operation
    if op == Op.CSR:
        return _access_csr(s)
    if op == Op.ATOMIC:
        return _atomic(s, pages, words)
    if op == Op.LD or op == Op.SD:
        return _access_pair(s, pages, words)
    if op == Op.ILLEGAL:
        return Cause.ILLEGAL_INSTRUCTION.value
    if op == Op.ECALL:
        return Cause.ENVIRONMENT_CALL.value
    if op == Op.EBREAK:
        if s.halted or not s.dcsr & DCSR_EBREAKM:
            return Cause.BREAKPOINT.value
        enter_debug_mode(s, HaltCause.EBREAK.value)
        return NO_TRAP
    retire(s, s.value)
    if op == Op.MRET:
        status = STATUS_MPIE | (STATUS_MIE if s.mstatus & STATUS_MPIE else 0)
        s.changed |= s.mstatus ^ status
        s.pc, s.mstatus, s.reservation, s.expected_pc = s.mepc, status, 0, NOWHERE
    elif op == Op.WFI:
        s.waiting = not (s.halted or s.dcsr & DCSR_STEP)
    else:
        _maintain_cache(s, pages, words)
    return NO_TRAP
