"""Zba, Zbb, Zbc and Zbs beside QEMU, as Unicorn lacks them; and Zilsd, which both lack."""

import random
import subprocess

import pytest

from harness.link.protocol import unpack_words, words
from harness.npu.descriptor import Span
from harness.sim.cpu.bare import BareCore, CallError
from testkit.riscv import WITH_BIT_MANIPULATION, build

RAM = Span(0x8000_0000, 0x40_0000)
RESULTS = RAM.address + 0x1_0000
BINARY = "sh1add sh2add sh3add andn orn xnor min minu max maxu rol ror bclr bext binv bset"
CARRYLESS = "clmul clmulh clmulr"
UNARY = "clz ctz cpop sext.b sext.h zext.h orc.b rev8"
SHIFTING = "rori bclri bexti binvi bseti"
STATEMENTS = [
    *(f"{name} t0, t1, t2" for name in f"{BINARY} {CARRYLESS}".split()),
    *(f"{name} t0, t1" for name in UNARY.split()),
    *(f"{name} t0, t1, {amount}" for name in SHIFTING.split() for amount in (0, 13, 31)),
]
EDGES = [0, 1, 31, 32, 0x80, 0x8000, 0x00FF_0100, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF]

# `compute` stores every statement's result for every pair. Under QEMU they then go to the UART.
PROGRAM = """
.option norvc
    j main
compute:
    li a0, {results}
    la a1, operands
    la a2, end
1:  lw t1, 0(a1)
    lw t2, 4(a1)
{body}
    addi a1, a1, 8
    bne a1, a2, 1b
    ret
main:
    call compute
    li a1, {results}
    li a2, 0x10000000
1:  lbu t0, 0(a1)
    sb t0, 0(a2)
    addi a1, a1, 1
    bne a1, a0, 1b
    li a0, 0x100000
    li a1, 0x5555
    sw a1, 0(a0)
operands: .word {operands}
end:
"""


@pytest.mark.slow
def test_every_instruction_gives_what_it_gives_under_qemu(tmp_path):
    rng = random.Random(0)
    pairs = [(a, b) for a in EDGES for b in EDGES]
    pairs += [
        (rng.getrandbits(rng.choice([32, 20])) << rng.randrange(4), rng.getrandbits(32)) for _ in range(60)
    ]
    source = PROGRAM.format(
        results=RESULTS,
        body="\n".join(f"{statement}\nsw t0, 0(a0)\naddi a0, a0, 4" for statement in STATEMENTS),
        operands=", ".join(str(value % 2**32) for pair in pairs for value in pair),
    )
    image, output = tmp_path / "image", tmp_path / "output"
    image.write_bytes(build(source, RAM.address, march=WITH_BIT_MANIPULATION))
    machine = "-M virt -cpu rv32,zba=true,zbb=true,zbc=true,zbs=true -display none -monitor none"
    command = ["qemu-system-riscv32", *machine.split(), "-bios", image, "-serial", f"file:{output}"]
    subprocess.run(command, check=True, timeout=120)

    core = BareCore([RAM])
    core.write(RAM.address, image.read_bytes())
    end = core.call(RAM.address + 4, [], RAM.end, 1 << 20).value
    cases = [(statement, *pair) for pair in pairs for statement in STATEMENTS]
    ours = dict(zip(cases, unpack_words(core.read(RESULTS, end - RESULTS)), strict=True))
    assert ours == dict(zip(cases, unpack_words(output.read_bytes()), strict=True))


def test_a_pair_is_loaded_and_stored_whole_even_over_its_own_address():
    core = BareCore([RAM])
    load, store, store_zeros = (
        ".insn i 3, 3, a0, 8(a0)",
        ".insn s 0x23, 3, a0, 0(a2)",
        ".insn s 0x23, 3, x0, 8(a2)",
    )
    core.write(RAM.address, build(f"mv a2, a0\n{load}\n{store}\n{store_zeros}\nret", RAM.address))
    core.write(RESULTS, words(1, 2, 3, 4))
    core.call(RAM.address, [RESULTS], RAM.end, 100)
    assert core.read(RESULTS, 16) == words(3, 4, 0, 0)
    with pytest.raises(CallError, match="load access fault of address 0x80400000"):
        core.call(RAM.address, [RAM.end - 12], RAM.end, 100)
