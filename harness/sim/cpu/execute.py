"""The fast loop: arithmetic, jumps, and loads and stores that go to memory."""

from enum import IntEnum

from harness.sim.cpu.bits import bit_operation
from harness.sim.cpu.cache import through_cache
from harness.sim.cpu.isa import Op, decode
from harness.sim.cpu.pipeline import time_instruction
from harness.sim.cpu.state import (
    CACHED,
    CONTENDED,
    DECODED_SLOTS,
    NOWHERE,
    PAGE_FLAGS,
    READABLE,
    WORD,
    WRITABLE,
    Cause,
    State,
    Table,
    Words,
    widen,
)
from harness.sim.jit import callee

INHIBIT_CYCLE = 1
INHIBIT_INSTRET = 4
ACCESS_SIZES = 0x1241_1224  # in bytes, a digit for each operation from LW (the lowest) to SB


class Left(IntEnum):
    """What the fast loop left undone at `pc`."""

    NOTHING = 0
    TRAP = 1
    REGISTER_ACCESS = 2
    SYSTEM_INSTRUCTION = 3


@callee
def counts_cycles(s: State) -> bool:
    return s.mcountinhibit & INHIBIT_CYCLE | s.cycle_counter_stuck == 0


@callee
def spend(s: State, cycles: int, retired: int) -> None:
    s.time += cycles
    s.retired += retired
    if not s.halted:
        if counts_cycles(s):
            s.mcycle += cycles
        if not s.mcountinhibit & INHIBIT_INSTRET:
            s.minstret += retired


@callee
def signed(value: int) -> int:
    return (value ^ 0x8000_0000) - 0x8000_0000


@callee
def word_index(page: int, address: int) -> int:
    return (page & ~PAGE_FLAGS) | (address >> 2 & PAGE_FLAGS)


@callee
def decoded_slot(pc: int) -> int:
    return pc & (2 * DECODED_SLOTS - 2)


@callee
def _divide(op: int, a: int, b: int) -> int:
    remainder = op >= Op.REM
    if b == 0:
        return a if remainder else WORD
    if op == Op.DIV or op == Op.REM:
        a, b = signed(a), signed(b)
    quotient = abs(a) // abs(b)
    if (a < 0) != (b < 0):
        quotient = -quotient
    return a - quotient * b if remainder else quotient


@callee
def execute(s: State, pages: Words, words: Words, isa: Table, cycles: int) -> Left:
    """Run one instruction, and more until `cycles` are spent.

    One flat chain of comparisons, which LLVM turns into a jump table. Decoded instructions are checked
    against memory at each fetch, so code may change under them.
    """
    x, decoded = s.x, s.decoded
    pc, jump_cycles, pipelined = s.pc, s.jump_cycles, s.pipelined
    spent = retired = contended = 0
    left = Left.NOTHING
    while True:
        page = widen(pages[pc >> 12 & 0xF_FFFF])
        if not page & READABLE:
            s.cause, s.address = Cause.INSTRUCTION_ACCESS_FAULT.value, pc
            left = Left.TRAP
            break
        contended += page & CONTENDED
        index = word_index(page, pc)
        raw = (widen(words[index]) | widen(words[index + 1]) << 32) >> (pc & 2) * 8 & WORD
        slot = decoded_slot(pc)
        if decoded[slot] & WORD != raw:
            decode(s, isa, raw, slot)
        head, fields = decoded[slot], decoded[slot + 1]
        op, immediate = fields & 255, fields >> 32
        a = x[fields >> 16 & 31]
        b = x[fields >> 24 & 31]
        operand = (b + immediate) & WORD
        following = pc + (head >> 48)
        result = 0
        taken = False

        if op == Op.ADD:
            result = a + operand
        elif op == Op.SUB:
            result = a - b
        elif op == Op.SLL:
            result = a << (operand & 31)
        elif op == Op.SLT:
            result = 1 if signed(a) < signed(operand) else 0
        elif op == Op.SLTU:
            result = 1 if a < operand else 0
        elif op == Op.XOR:
            result = a ^ operand
        elif op == Op.SRL:
            result = a >> (operand & 31)
        elif op == Op.SRA:
            result = signed(a) >> (operand & 31)
        elif op == Op.OR:
            result = a | operand
        elif op == Op.AND:
            result = a & operand
        elif op == Op.MUL:
            result = signed(a) * signed(b)
        elif op == Op.MULH:
            result = signed(a) * signed(b) >> 32
        elif op == Op.MULHSU:
            result = signed(a) * b >> 32
        elif op == Op.MULHU:
            result = a * b >> 32
        elif op == Op.AUIPC:
            result = pc + immediate
        elif op == Op.JAL:
            result, taken = following, True
        elif op == Op.JALR:
            result, taken = following, True
            immediate = ((a + immediate) & ~1) - pc
        elif op == Op.BEQ:
            taken = a == b
        elif op == Op.BNE:
            taken = a != b
        elif op == Op.BLT:
            taken = signed(a) < signed(b)
        elif op == Op.BGE:
            taken = signed(a) >= signed(b)
        elif op == Op.BLTU:
            taken = a < b
        elif op == Op.BGEU:
            taken = a >= b
        elif Op.LW <= op <= Op.SB:
            address = (a + immediate) & WORD
            storing = op >= Op.SW
            size = ACCESS_SIZES >> 4 * (op - Op.LW.value) & 7
            page = widen(pages[address >> 12])
            if address & size - 1:
                s.cause = Cause.MISALIGNED_STORE.value if storing else Cause.MISALIGNED_LOAD.value
                s.address = address
                left = Left.TRAP
                break
            if not page & (WRITABLE if storing else READABLE):
                s.address, s.storing = address, storing
                left = Left.REGISTER_ACCESS
            else:
                contended += page & CONTENDED
                index = word_index(page, address)
                if page & CACHED:
                    index = through_cache(s, words, index, storing)
                word, shift, mask = widen(words[index]), (address & 3) * 8, (1 << 8 * size) - 1
                if storing:
                    stored = word & ~(mask << shift) | (b & mask) << shift
                    words[index] = stored & s.sdram_lines if page & CONTENDED else stored
                    s.changed |= stored ^ word
                else:
                    sign = (mask + 1) >> 1 if op == Op.LH or op == Op.LB else 0
                    result = ((word >> shift & mask) ^ sign) - sign
        elif Op.DIV <= op <= Op.REMU:
            result = _divide(op, a, b)
        elif op == Op.FENCE:
            s.fences += 1
        elif op >= Op.SH1ADD:
            result = bit_operation(op, a, operand)
        else:
            s.address = (a + immediate) & WORD
            left = Left.SYSTEM_INSTRUCTION

        cost = head >> 32 & 0xFFFF
        if pipelined:
            cost = time_instruction(s, pc, raw, fields, a, (pc + immediate) & WORD if taken else NOWHERE)
            if left == Left.SYSTEM_INSTRUCTION:  # it acts in its last cycle, which a read of mcycle shows
                spent, cost = spent + cost - 1, 1
        if left != Left.NOTHING:
            s.instruction, s.operation, s.value = raw, op, b
            s.destination, s.length, s.cost = fields >> 8 & 63, head >> 48, cost
            break
        x[fields >> 8 & 63] = result & WORD
        spent += cost
        retired += 1
        if taken:
            following = pc + immediate
            spent += jump_cycles
        pc = following & WORD
        if spent >= cycles:
            break
    s.pc = pc
    s.sdram_accesses += contended
    spend(s, spent, retired)
    return left
