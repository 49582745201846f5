"""The `hazard3` cycle model against cycles measured on the core's RTL."""

import pytest

from harness.npu.descriptor import Span
from harness.sim.cpu.bare import BareCore
from harness.sim.cpu.costs import CpuTiming
from testkit.data import measurements
from testkit.riscv import WITH_BIT_MANIPULATION, build

CODE, DATA = Span(0x3800_0000, 0x10_0000), Span(0x3000_0000, 0x1000)
SLOT = 0x1000

SEQUENCE = """
.option norvc
    mv s1, ra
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
    jr s1
"""

FUNCTION = """
.option norvc
    mv s1, ra
    la s3, 8f
    csrr s2, mcycle
    jalr s3
    csrr a0, mcycle
    sub a0, a0, s2
    jr s1
8:
{source}
"""


def cycles(frame, sources, waits):
    """Each source in a slot of its own, all assembled at once."""
    texts = (frame.format(source=source).replace(".globl f\nf:", "") for source in sources)
    program = "".join(
        f".option rvc\n.balign {SLOT}\n{text.replace('.L', f'.L{index}_')}"
        for index, text in enumerate(texts)
    )
    core = BareCore([CODE, DATA], timing=CpuTiming("hazard3", registers=waits))
    core.write(CODE.address, build(program, CODE.address, march=WITH_BIT_MANIPULATION))
    for index in range(len(sources)):
        core.write(DATA.address, bytes(64))
        yield core.call(CODE.address + SLOT * index, [DATA.address], DATA.end, 100_000).value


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
