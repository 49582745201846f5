import subprocess
import sys

import pytest

from harness.npu.descriptor import Span
from harness.sim.cpu.bare import BareCore, CallError, CallResult
from harness.sim.memory import BusError
from testkit.riscv import build

RAM = Span(0x3800_0000, 0x1_0000)


def call(source: str, *args: int, **options: bool) -> CallResult:
    core = BareCore([RAM], **options)
    core.write(RAM.address, build(source, RAM.address))
    return core.call(RAM.address, args, RAM.end, max_instructions=100_000)


def test_a_call_costs_what_lp_1_says() -> None:
    source = (
        "1: sw a0, -4(sp); lw t0, -4(sp); mul t0, t0, t0; addi a0, a0, -1; bnez a0, 1b; div a0, a1, a2; ret"
    )
    assert call(source, 10_000, -42, 7) == CallResult(2**32 - 6, 10_000 * 7 - 1 + 18 + 2, 50_002)


def test_arguments_past_the_eighth_are_on_the_stack() -> None:
    assert call("lw a0, 4(sp); add a0, a0, a7; ret", *range(100, 110)).value == 109 + 107


def test_counters_run() -> None:
    assert call("rdcycle t0; nop; rdcycle a0; sub a0, a0, t0; ret").value == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nop; lw a0, 16(x0)", "load access fault of address 0x00000010 at pc 0x38000002"),
        (".word 0x0255800b", "illegal instruction 0x255800b at pc 0x38000000"),
        ("jr x0", "instruction access fault at pc 0x00000000"),
        ("1: j 1b", "no return within 100,000 instructions"),
        ("1: addi a0, a0, 1; j 1b", "no return within 100,000 instructions"),
        ("wfi; ret", "no return"),
    ],
)
def test_a_trap_or_an_overrun_says_where(source: str, message: str) -> None:
    with pytest.raises(CallError, match=message):
        call(source)


def test_thead_instructions_can_be_skipped() -> None:
    assert call(".word 0x0255800b; .word 0x0265800b; ret", 3, skip_thead=True) == CallResult(3, 4, 3)


def test_memory_outside_the_spans_is_refused() -> None:
    with pytest.raises(BusError, match="at 0x38010000"):
        BareCore([RAM]).write(RAM.end - 1, b"ab")


def test_cost_models_and_the_control_command_load_without_numba() -> None:
    modules = "harness.sim.cpu.costs, harness.boards.virtual, harness.virtual.control"
    code = f"import sys, {modules}; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
