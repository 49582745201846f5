"""The core beside Unicorn, which is QEMU's RISC-V translator."""

import random
from collections.abc import Iterator

import pytest
from unicorn import UC_ARCH_RISCV, UC_MODE_RISCV32, Uc, UcError
from unicorn.riscv_const import UC_RISCV_REG_PC, UC_RISCV_REG_X0

from harness.npu.descriptor import Span
from harness.sim.cpu.address_space import AddressSpace
from harness.sim.cpu.hart import Hart
from harness.sim.cpu.state import CACHED, READABLE, WRITABLE, Cause, Stop
from testkit.riscv import build

RAM = Span(0x3800_0000, 0x4_0000)
DATA = RAM.address + 0x3_0000
NOP = b"\x01\x00"
EDGES = [0, 1, 2, 31, 32, 0x7FFF_FFFF, 0x8000_0000, 0x8000_0001, 0xFFFF_FFFE, 0xFFFF_FFFF, 0xFFFF, 0x8000]
SIZES = {"lb": 1, "lbu": 1, "lh": 2, "lhu": 2, "lw": 4, "sb": 1, "sh": 2, "sw": 4}
ARITHMETIC = "add sub sll slt sltu xor srl sra or and mul mulh mulhsu mulhu div divu rem remu"
ATOMICS = "swap add xor and or min max minu maxu"


class Pair:
    def __init__(self, contents: bytes, cached: bool = False) -> None:
        self.space = AddressSpace(RAM.size)
        self.space.map(RAM, self.space.allocate(RAM.size), READABLE | WRITABLE | CACHED * cached)
        self.hart = Hart(self.space)
        self.hart.state.stop_on_trap = self.hart.state.bus_errors_trap = 1
        self.peer = Uc(UC_ARCH_RISCV, UC_MODE_RISCV32)
        self.peer.mem_map(*RAM)
        self.write(RAM.address, contents)

    def write(self, address: int, data: bytes) -> None:
        self.space.write(address, data)
        self.peer.mem_write(address, data)

    def set_register(self, number: int, value: int) -> None:
        self.hart.write_register(number, value)
        self.peer.reg_write(UC_RISCV_REG_X0 + number, value)

    def registers(self, numbers: range | list[int]) -> tuple[list[int], list[int]]:
        return (
            [self.hart.read_register(number) for number in numbers],
            [self.peer.reg_read(UC_RISCV_REG_X0 + number) for number in numbers],
        )


def random_statement(rng: random.Random, label: int) -> str:
    """x8 points at the data, x30 at the log and x31 is scratch. Every result is logged, so none can hide."""
    rd, rs1, rs2 = (f"x{rng.choice([0, 1, 5, 9, 10, 11, 12, 15, 16, 29])}" for _ in range(3))
    rs1 = rng.choice([rd, rs1])
    small = rng.choice([rng.randint(-32, 31), rng.randint(-2048, 2047)])
    access = rng.choice(list(SIZES))
    skipped = f"addi {rd}, {rd}, 1\n" + "nop\n" * rng.choice([0, 1, 7, 60]) + f"{label}:"
    statement = rng.choice(
        [
            *[f"{rng.choice(ARITHMETIC.split())} {rd}, {rs1}, {rs2}"] * 5,
            *[f"li {rd}, {rng.choice([*EDGES, rng.getrandbits(32)])}"] * 3,
            f"{rng.choice(['addi', 'slti', 'sltiu', 'xori', 'ori', 'andi'])} {rd}, {rs1}, {small}",
            f"{rng.choice(['slli', 'srli', 'srai'])} {rd}, {rs1}, {rng.randrange(32)}",
            f"{rng.choice(['lui', 'auipc'])} {rd}, {rng.getrandbits(20)}",
            *[f"{access} {rd}, {small & -SIZES[access]}(x8)"] * 2,
            f"amo{rng.choice(ATOMICS.split())}.w {rd}, {rs2}, (x8)",
            f"lr.w {rd}, (x8)\nsc.w x31, {rs2}, (x8)\nsw x31, 4(x8)\nsc.w {rs1}, {rs2}, (x8)",
            f"{rng.choice(['beq', 'bne', 'blt', 'bge', 'bltu', 'bgeu'])} {rs1}, {rs2}, {label}f\n{skipped}",
            f"jal {rd}, {label}f\n{skipped}",
            f"la x31, {label}f + 9\njalr {rd}, -8(x31)\n{skipped}",
            f"li x31, 3\n{label}: add {rd}, {rd}, {rs2}\naddi x31, x31, -1\nbnez x31, {label}b",
        ]
    )
    return f"{statement}\nsw {rd}, 0(x30)\naddi x30, x30, 4"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_programs_leave_the_same_registers_and_memory(seed: int) -> None:
    rng = random.Random(seed)
    body = "\n".join(random_statement(rng, label) for label in range(1, 3000))
    code = build(f".option {'rvc' if seed % 3 else 'norvc'}\n{body}\nfence.i\necall", RAM.address)
    pair = Pair(code + rng.randbytes(RAM.size - len(code)), cached=seed >= 3)
    for number in range(1, 32):
        pair.set_register(number, {8: DATA, 30: DATA + 0x7000}.get(number, rng.getrandbits(32)))
    end = RAM.address + len(code) - 4

    pair.hart.state.pc = RAM.address
    assert pair.hart.run(1 << 20, 1 << 20) == Stop.TRAP
    pair.peer.emu_start(RAM.address, end, count=1 << 20)

    assert pair.hart.state.pc == pair.peer.reg_read(UC_RISCV_REG_PC) == end
    ours, theirs = pair.registers(range(32))
    assert ours == theirs
    assert pair.space.read(*RAM) == pair.peer.mem_read(*RAM)


def integer_encodings() -> Iterator[int]:
    """One 16-bit encoding in eleven, less floating point, which Unicorn has and this core has not."""
    for code in range(0, 1 << 16, 11):
        floating = code & 3 in (0, 2) and code >> 13 in (1, 3, 5, 7)
        if code & 3 != 3 and not floating:
            yield code


def is_reserved(code: int) -> bool:
    """Reserved in the ISA manual for RV32, though Unicorn lets some pass."""
    wide_shift = code & 0xF003 == 0x1002 or code & 0xF803 == 0x9001
    rv64_only = code & 0xFC03 == 0x9C01
    zero_operand = code & 0xF07F == 0x6001 or code & 0xEF83 == 0x4002
    return wide_shift or rv64_only or zero_operand or code & 0xE003 == 0x8000


@pytest.mark.slow
def test_compressed_encodings_do_the_same_or_trap_alike() -> None:
    rng = random.Random(0)
    pair = Pair(NOP * 0x1000 + rng.randbytes(RAM.size - 0x2000))
    state, at = pair.hart.state, RAM.address + 0x1000
    executed = 0
    for index, code in enumerate(integer_encodings()):
        pair.write(at, code.to_bytes(2, "little"))
        pair.peer.ctl_remove_cache(at, at + 2)
        used = sorted({1, 2, code >> 7 & 31, code >> 2 & 31, 8 + (code >> 7 & 7), 8 + (code >> 2 & 7)} - {0})
        for number in used:
            pair.set_register(number, DATA + 4 * rng.randrange(1024))
        if code >> 14 == 3 and code & 3 == 1 and index % 2:
            pair.set_register(8 + (code >> 7 & 7), 0)
        state.pc = at
        trapped = pair.hart.run(state.time + 1, 1) == Stop.TRAP
        if is_reserved(code):
            assert trapped and state.cause == Cause.ILLEGAL_INSTRUCTION, hex(code)
            continue
        try:
            pair.peer.emu_start(at, 0, count=1)
        except UcError:
            if trapped:
                continue
        ours, theirs = pair.registers(used)
        assert (trapped, state.pc, ours) == (False, pair.peer.reg_read(UC_RISCV_REG_PC), theirs), hex(code)
        executed += 1
    assert executed > 2000
    assert pair.space.read(*RAM) == pair.peer.mem_read(*RAM)
