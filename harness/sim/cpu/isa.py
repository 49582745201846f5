"""The core's instruction set as a table, and the decoder that reads it."""

from collections.abc import Collection, Iterator
from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple

import numpy as np

from harness.sim.cpu.costs import CycleCosts
from harness.sim.cpu.state import DISCARD, WORD, State, Table
from harness.sim.jit import callee

EXTENSIONS = frozenset({*"imacb", "zicsr", "zifencei", "zicbom", "zba", "zbb", "zbc", "zbs", "zilsd"})


class Op(IntEnum):
    """An operation's second operand is rs2 plus the immediate, one of which is zero."""

    ILLEGAL = 0
    ADD, SUB, SLL, SLT, SLTU, XOR, SRL, SRA, OR, AND = range(1, 11)
    MUL, MULH, MULHSU, MULHU, DIV, DIVU, REM, REMU = range(11, 19)
    AUIPC, JAL, JALR, BEQ, BNE, BLT, BGE, BLTU, BGEU = range(19, 28)
    LW, LH, LHU, LB, LBU, SW, SH, SB = range(28, 36)
    CSR = 36
    ATOMIC = auto()
    LD = auto()
    SD = auto()
    ECALL = auto()
    EBREAK = auto()
    MRET = auto()
    WFI = auto()
    CLEAN = auto()
    INVALIDATE = auto()
    FLUSH = auto()
    CLEAN_ALL = auto()
    INVALIDATE_ALL = auto()
    FLUSH_ALL = auto()
    FENCE = auto()
    SH1ADD, SH2ADD, SH3ADD, ANDN, ORN, XNOR, CLZ, CTZ, CPOP, MIN, MINU, MAX, MAXU = range(64, 77)
    SEXT_B, SEXT_H, ZEXT_H, ROL, ROR, ORC_B, REV8 = range(77, 84)
    BCLR, BEXT, BINV, BSET, CLMUL, CLMULR, CLMULH = range(84, 91)


Register = tuple[int, int, int]  # shift, mask, and what is added
X0, RA, SP = (0, 0, 0), (0, 0, 1), (0, 0, 2)
RD, RS1, RS2 = (7, 31, 0), (15, 31, 0), (20, 31, 0)
C_RS2, C_HIGH, C_LOW = (2, 31, 0), (7, 7, 8), (2, 7, 8)


class Pattern(NamedTuple):
    mask: int
    match: int
    op: Op
    rd: Register = X0
    rs1: Register = X0
    rs2: Register = X0
    # "12=5 6=4:0": bit 12 of the instruction is bit 5, and 6 downwards are 4 to 0. "-" extends the sign.
    immediate: str = ""
    nonzero: int = WORD  # the encoding is reserved when all these bits are clear


def _base() -> Iterator[Pattern]:
    i_type = "- 31=11:0"
    yield Pattern(0x7F, 0x37, Op.ADD, RD, immediate="- 31=31:12")
    yield Pattern(0x7F, 0x17, Op.AUIPC, RD, immediate="- 31=31:12")
    yield Pattern(0x7F, 0x6F, Op.JAL, RD, immediate="- 31=20|10:1|11|19:12")
    yield Pattern(0x707F, 0x67, Op.JALR, RD, RS1, X0, i_type)
    for funct, op in {0: Op.BEQ, 1: Op.BNE, 4: Op.BLT, 5: Op.BGE, 6: Op.BLTU, 7: Op.BGEU}.items():
        yield Pattern(0x707F, funct << 12 | 0x63, op, X0, RS1, RS2, "- 31=12|10:5 11=4:1|11")
    for funct, op in {0: Op.LB, 1: Op.LH, 2: Op.LW, 4: Op.LBU, 5: Op.LHU}.items():
        yield Pattern(0x707F, funct << 12 | 0x03, op, RD, RS1, X0, i_type)
    for funct, op in enumerate((Op.SB, Op.SH, Op.SW)):
        yield Pattern(0x707F, funct << 12 | 0x23, op, X0, RS1, RS2, "- 31=11:5 11=4:0")
    for funct, op in {0: Op.ADD, 2: Op.SLT, 3: Op.SLTU, 4: Op.XOR, 6: Op.OR, 7: Op.AND}.items():
        yield Pattern(0x707F, funct << 12 | 0x13, op, RD, RS1, X0, i_type)
        yield Pattern(0xFE00_707F, funct << 12 | 0x33, op, RD, RS1, RS2)
    for bits, op in {0x1000: Op.SLL, 0x5000: Op.SRL, 0x4000_5000: Op.SRA}.items():
        yield Pattern(0xFE00_707F, bits | 0x13, op, RD, RS1, X0, "24=4:0")
        yield Pattern(0xFE00_707F, bits | 0x33, op, RD, RS1, RS2)
    yield Pattern(0xFE00_707F, 0x4000_0033, Op.SUB, RD, RS1, RS2)
    for funct in range(8):
        yield Pattern(0xFE00_707F, 0x0200_0033 | funct << 12, Op(Op.MUL + funct), RD, RS1, RS2)


def _bit_manipulation() -> Iterator[Pattern]:
    for funct7, ops in {
        0x05: {1: Op.CLMUL, 2: Op.CLMULR, 3: Op.CLMULH, 4: Op.MIN, 5: Op.MINU, 6: Op.MAX, 7: Op.MAXU},
        0x10: {2: Op.SH1ADD, 4: Op.SH2ADD, 6: Op.SH3ADD},
        0x20: {4: Op.XNOR, 6: Op.ORN, 7: Op.ANDN},
        0x30: {1: Op.ROL},
    }.items():
        for funct, op in ops.items():
            yield Pattern(0xFE00_707F, funct7 << 25 | funct << 12 | 0x33, op, RD, RS1, RS2)
    for bits, op in {
        0x2800_1000: Op.BSET,
        0x4800_1000: Op.BCLR,
        0x4800_5000: Op.BEXT,
        0x6000_5000: Op.ROR,
        0x6800_1000: Op.BINV,
    }.items():
        yield Pattern(0xFE00_707F, bits | 0x13, op, RD, RS1, X0, "24=4:0")
        yield Pattern(0xFE00_707F, bits | 0x33, op, RD, RS1, RS2)
    for number, op in {0: Op.CLZ, 1: Op.CTZ, 2: Op.CPOP, 4: Op.SEXT_B, 5: Op.SEXT_H}.items():
        yield Pattern(0xFFF0_707F, 0x6000_1013 | number << 20, op, RD, RS1)
    for match, op in {0x0800_4033: Op.ZEXT_H, 0x2870_5013: Op.ORC_B, 0x6980_5013: Op.REV8}.items():
        yield Pattern(0xFFF0_707F, match, op, RD, RS1)


def _system() -> Iterator[Pattern]:
    yield Pattern(0x707F, 0x000F, Op.FENCE, nonzero=0x00F0_0000)
    yield Pattern(0x707F, 0x000F, Op.ADD)  # a fence that orders nothing, such as pause
    yield Pattern(0x707F, 0x100F, Op.CLEAN_ALL)  # fence.i
    for match, op in {
        0x73: Op.ECALL,
        0x10_0073: Op.EBREAK,
        0x3020_0073: Op.MRET,
        0x1050_0073: Op.WFI,
    }.items():
        yield Pattern(WORD, match, op)
    yield Pattern(0x7F, 0x73, Op.CSR, RD, RS1, nonzero=0x3000)
    yield Pattern(0xF9F0_707F, 0x1000_202F, Op.ATOMIC, RD, RS1)
    for funct in (0, 1, 3, 4, 8, 12, 16, 20, 24, 28):
        yield Pattern(0xF800_707F, funct << 27 | 0x202F, Op.ATOMIC, RD, RS1, RS2)
    # Zilsd, whose pairs begin at an even register.
    yield Pattern(0x70FF, 0x3003, Op.LD, RD, RS1, X0, "- 31=11:0")
    yield Pattern(0x10_707F, 0x3023, Op.SD, X0, RS1, RS2, "- 31=11:5 11=4:0")


def _compressed() -> Iterator[Pattern]:
    small, shift, word = "- 12=5 6=4:0", "6=4:0", "12=5:3 6=2|6"
    jump, branch = "- 12=11|4|9:8|10|6|7|3:1|5", "- 12=8|4:3 6=7:6|2:1|5"
    yield Pattern(0xE003, 0x0000, Op.ADD, C_LOW, SP, X0, "12=5:4|9:6|2|3", 0x1FE0)
    yield Pattern(0xE003, 0x4000, Op.LW, C_LOW, C_HIGH, X0, word)
    yield Pattern(0xE003, 0xC000, Op.SW, X0, C_HIGH, C_LOW, word)
    yield Pattern(0xE003, 0x0001, Op.ADD, RD, RD, X0, small)
    yield Pattern(0xE003, 0x2001, Op.JAL, RA, immediate=jump)
    yield Pattern(0xE003, 0x4001, Op.ADD, RD, immediate=small)
    yield Pattern(0xEF83, 0x6101, Op.ADD, SP, SP, X0, "- 12=9 6=4|6|8:7|5", 0x107C)
    yield Pattern(0xE003, 0x6001, Op.ADD, RD, X0, X0, "- 12=17 6=16:12", 0x107C)
    yield Pattern(0xFC03, 0x8001, Op.SRL, C_HIGH, C_HIGH, X0, shift)
    yield Pattern(0xFC03, 0x8401, Op.SRA, C_HIGH, C_HIGH, X0, shift)
    yield Pattern(0xEC03, 0x8801, Op.AND, C_HIGH, C_HIGH, X0, small)
    for funct, op in enumerate((Op.SUB, Op.XOR, Op.OR, Op.AND)):
        yield Pattern(0xFC63, 0x8C01 | funct << 5, op, C_HIGH, C_HIGH, C_LOW)
    yield Pattern(0xE003, 0xA001, Op.JAL, immediate=jump)
    yield Pattern(0xE003, 0xC001, Op.BEQ, X0, C_HIGH, X0, branch)
    yield Pattern(0xE003, 0xE001, Op.BNE, X0, C_HIGH, X0, branch)
    yield Pattern(0xF003, 0x0002, Op.SLL, RD, RD, X0, shift)
    yield Pattern(0xE003, 0x4002, Op.LW, RD, SP, X0, "12=5 6=4:2|7:6", 0x0F80)
    yield Pattern(0xE003, 0xC002, Op.SW, X0, SP, C_RS2, "12=5:2|7:6")
    yield Pattern(0xF003, 0x8002, Op.ADD, RD, X0, C_RS2, nonzero=0x007C)
    yield Pattern(0xF003, 0x9002, Op.ADD, RD, RD, C_RS2, nonzero=0x007C)
    yield Pattern(0xF07F, 0x8002, Op.JALR, X0, RD, nonzero=0x0F80)
    yield Pattern(0xF07F, 0x9002, Op.JALR, RA, RD, nonzero=0x0F80)
    yield Pattern(0xFFFF, 0x9002, Op.EBREAK)


def _cache_instructions(kinds: Collection[str]) -> Iterator[Pattern]:
    if "zicbom" in kinds:
        for funct, op in enumerate((Op.INVALIDATE, Op.CLEAN, Op.FLUSH)):
            yield Pattern(0xFFF0_7FFF, funct << 20 | 0x200F, op, X0, RS1)
    if "thead" in kinds:
        for funct, op in enumerate((Op.CLEAN, Op.CLEAN, Op.INVALIDATE, Op.FLUSH)):
            for addressing in (0x24, 0x28):  # virtual and physical
                yield Pattern(0xFFF0_7FFF, (addressing + funct) << 20 | 0x0B, op, X0, RS1)
        for funct, op in enumerate((Op.CLEAN_ALL, Op.INVALIDATE_ALL, Op.FLUSH_ALL), 1):
            yield Pattern(WORD, funct << 20 | 0x0B, op)
        yield Pattern(0xFFCF_FFFF, 0x0180_000B, Op.FENCE)  # the four kinds of sync
        yield Pattern(0xFFEF_FFFF, 0x0100_000B, Op.ADD)  # icache.iall and .ialls
        yield Pattern(0xFF70_7FFF, 0x0300_000B, Op.ADD)  # icache.iva and .ipa


def _immediate_sources(layout: str) -> list[int]:
    """For each bit of the immediate, the instruction's bit that it comes from; 32 reads as zero."""
    sources: dict[int, int] = {}
    for piece in layout.removeprefix("-").split():
        start, runs = piece.split("=")
        ends = [[int(end) for end in run.split(":")] for run in runs.split("|")]
        bits = [bit for run in ends for bit in range(run[0], run[-1] - 1, -1)]
        sources.update({bit: int(start) - offset for offset, bit in enumerate(bits)})
    if layout.startswith("-"):
        sources.update(dict.fromkeys(range(max(sources), 32), sources[max(sources)]))
    return [sources.get(bit, 32) for bit in range(32)]


def _cost(op: Op, costs: CycleCosts) -> int:
    for first, last, cost in (
        (Op.MUL, Op.MULHU, costs.multiply),
        (Op.DIV, Op.REMU, costs.divide),
        (Op.LW, Op.LBU, costs.load),
        (Op.SW, Op.SB, costs.store),
        (Op.ATOMIC, Op.ATOMIC, costs.atomic),
        (Op.LD, Op.LD, 2 * costs.load),
        (Op.SD, Op.SD, 2 * costs.store),
    ):
        if first <= op <= last:
            return cost
    return costs.plain


_MASK, _MATCH, _NONZERO, _OP, _COST = range(5)
_REGISTERS, _IMMEDIATE = 5, 14


@cache
def instruction_table(costs: CycleCosts, cache_kinds: tuple[str, ...]) -> Table:
    """One row for each pattern. The first that fits an instruction decides, and the last fits all."""
    patterns = (*_compressed(), *_base(), *_system(), *_bit_manipulation(), *_cache_instructions(cache_kinds))
    rows = [
        [
            p.mask,
            p.match,
            p.nonzero,
            p.op,
            _cost(p.op, costs),
            *p.rd,
            *p.rs1,
            *p.rs2,
            *_immediate_sources(p.immediate),
        ]
        for p in (*patterns, Pattern(0, 0, Op.ILLEGAL))
    ]
    return np.array(rows, dtype=np.int64)


@callee
def decode(s: State, isa: Table, raw: int, slot: int) -> None:
    """Fill two words of `s.decoded`: raw, cost and length; then op, rd, rs1, rs2 and the immediate."""
    row = 0
    while row < len(isa) - 1 and (raw & isa[row, _MASK] != isa[row, _MATCH] or not raw & isa[row, _NONZERO]):
        row += 1
    fields = isa[row, _OP]
    for operand in range(3):
        column = _REGISTERS + 3 * operand
        number = (raw >> isa[row, column] & isa[row, column + 1]) + isa[row, column + 2]
        fields |= (number if number or operand else DISCARD) << (8 + 8 * operand)
    for bit in range(32):
        fields |= (raw >> isa[row, _IMMEDIATE + bit] & 1) << (32 + bit)
    s.decoded[slot] = raw | isa[row, _COST] << 32 | (4 if raw & 3 == 3 else 2) << 48
    s.decoded[slot + 1] = fields
