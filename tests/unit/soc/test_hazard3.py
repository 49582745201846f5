"""The `hazard3` cycle model against cycles measured on the core's RTL."""

import pytest

from harness.boards.spec import CpuWaitStates
from harness.link.protocol import unpack_words
from harness.npu.descriptor import Span
from harness.sim.cpu.address_space import AddressSpace
from harness.sim.cpu.costs import CpuTiming, cpu_timing
from harness.sim.cpu.hart import Hart
from harness.sim.cpu.state import NEVER, READABLE, WRITABLE
from harness.virtual.soc.memories import FLASH_WINDOWS, SDRAM, SRAM, WAIT_STATE_KEYS
from testkit.data import measurements
from testkit.riscv import WITH_BIT_MANIPULATION, build

CODE, DATA = Span(0x3800_0000, 0x10_0000), Span(0x3000_0000, 0x1000)
SLOT = 0x1000
A0 = 10
REGISTERS, LOG = Span(0x1000_0000, 0x3_0000), 0x3820_0000

SEQUENCE = """
.option norvc
    la t0, 8f
    csrw mtvec, t0
    sw a0, 0(a0)
    mv a5, a0
    li a1, 1234567
    li a2, 89
    neg a3, a1
    j 7f
8:  csrr t6, mepc
    addi t6, t6, 4
    csrw mepc, t6
    mret
7:  csrr s2, mcycle
{source}
.option norvc
9:  csrr a0, mcycle
    sub a0, a0, s2
    wfi
"""

FUNCTION = """
.option norvc
    la s3, 8f
    csrr s2, mcycle
    jalr s3
    csrr a0, mcycle
    sub a0, a0, s2
    wfi
8:
{source}
"""


def memory_at(*spans):
    space = AddressSpace(sum(span.size for span in spans))
    for span in spans:
        space.map(span, space.allocate(span.size), READABLE | WRITABLE)
    return space


def cycles(frame, sources, waits):
    """Each source in a slot of its own, all assembled at once."""
    texts = (frame.format(source=source).replace(".globl f\nf:", "") for source in sources)
    program = "".join(
        f".option rvc\n.balign {SLOT}\n{text.replace('.L', f'.L{index}_')}"
        for index, text in enumerate(texts)
    )
    space = memory_at(CODE, DATA)
    hart = Hart(space, timing=CpuTiming("hazard3", ((CODE, waits), (DATA, waits))))
    space.write(CODE.address, build(program, CODE.address, march=WITH_BIT_MANIPULATION))
    for index in range(len(sources)):
        space.write(DATA.address, bytes(64))
        hart.reset(halt=False)
        hart.state.pc, hart.state.mcountinhibit = CODE.address + SLOT * index, 0
        hart.write_register(A0, DATA.address)
        hart.run(NEVER, 1 << 20)
        yield hart.read_register(A0)


@pytest.mark.parametrize("waits", [0, 1, 4])
def test_sequences_take_the_cycles_that_they_took_on_the_rtl(waits):
    lines = measurements("hazard3_sequences")
    empty, *found = cycles(SEQUENCE, ["", *(line["source"] for line in lines)], waits)
    assert {line["name"]: count - empty for line, count in zip(lines, found, strict=True)} == {
        line["name"]: line["cycles"][str(waits)] for line in lines
    }


@pytest.mark.parametrize("waits", [0, 1, 4, 14])
def test_functions_take_the_cycles_that_they_took_on_the_rtl(waits):
    lines = measurements("hazard3_functions")
    found = cycles(FUNCTION, [line["source"] for line in lines], waits)
    assert {line["name"]: count for line, count in zip(lines, found, strict=True)} == {
        line["name"]: line["cycles"][str(waits)] for line in lines
    }


@pytest.mark.parametrize("number", range(12))
def test_programs_across_memories_of_unequal_speed_take_the_cycles_that_they_took_on_the_rtl(number):
    line = measurements("hazard3_programs")[number]
    space = memory_at(FLASH_WINDOWS[0], SRAM, SDRAM, REGISTERS)
    for part in line["code"]:
        space.write(part["address"], build(part["source"], part["address"], march=WITH_BIT_MANIPULATION))
    hart = Hart(space, timing=cpu_timing("hazard3", CpuWaitStates(**line["wait_states"]), WAIT_STATE_KEYS))
    hart.state.pc = line["code"][0]["address"]
    hart.run(NEVER, 1 << 30)
    assert list(unpack_words(space.read(LOG, 4 * len(line["cycles"])))) == line["cycles"]
