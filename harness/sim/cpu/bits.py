"""The bit-manipulation extensions Zba, Zbb, Zbc and Zbs."""

from harness.sim.cpu.isa import Op
from harness.sim.cpu.state import WORD
from harness.sim.jit import callee

SIGN = 0x8000_0000


@callee
def _count_ones(value: int) -> int:
    count = 0
    while value:
        value, count = value & value - 1, count + 1
    return count


@callee
def _carryless_product(a: int, b: int) -> int:
    product = 0
    for bit in range(32):
        product ^= a << bit & -(b >> bit & 1)
    return product


@callee
def bit_operation(op: int, a: int, b: int) -> int:
    """The caller drops the bits above the word."""
    position = b & 31
    if op <= Op.SH3ADD:
        return (a << (op - Op.SH1ADD.value + 1)) + b
    if op == Op.ANDN:
        return a & ~b
    if op == Op.ORN:
        return a | ~b
    if op == Op.XNOR:
        return ~(a ^ b)
    if op == Op.CLZ:
        for step in range(5):
            a |= a >> (1 << step)
        return 32 - _count_ones(a)
    if op == Op.CTZ:
        return _count_ones(~a & a - 1 & WORD)
    if op == Op.CPOP:
        return _count_ones(a)
    if op == Op.MIN:
        return min(a ^ SIGN, b ^ SIGN) ^ SIGN
    if op == Op.MAX:
        return max(a ^ SIGN, b ^ SIGN) ^ SIGN
    if op == Op.MINU:
        return min(a, b)
    if op == Op.MAXU:
        return max(a, b)
    if op == Op.SEXT_B:
        return (a & 0xFF ^ 0x80) - 0x80
    if op == Op.SEXT_H:
        return (a & 0xFFFF ^ 0x8000) - 0x8000
    if op == Op.ZEXT_H:
        return a & 0xFFFF
    if op == Op.ROL:
        return a << position | a >> 32 - position
    if op == Op.ROR:
        return a >> position | a << 32 - position
    if op == Op.ORC_B:
        return ((((a & 0x7F7F_7F7F) + 0x7F7F_7F7F | a) & 0x8080_8080) >> 7) * 0xFF
    if op == Op.REV8:
        return a << 24 | (a & 0xFF00) << 8 | a >> 8 & 0xFF00 | a >> 24
    if op == Op.BCLR:
        return a & ~(1 << position)
    if op == Op.BEXT:
        return a >> position & 1
    if op == Op.BINV:
        return a ^ 1 << position
    if op == Op.BSET:
        return a | 1 << position
    return _carryless_product(a, b) >> (32 if op == Op.CLMULH else 31 if op == Op.CLMULR else 0)
