"""Traps, counters, interrupts, debug mode, spins and the data cache."""

import pytest

from harness.sim.cpu.privileged import MCAUSE, MCOUNTINHIBIT, MCYCLE, MEPC, MINSTRET, TDATA1, TDATA2, TSELECT
from harness.sim.cpu.state import NEVER, Cause, HaltCause
from harness.virtual.soc.chip import Activity
from harness.virtual.soc.memories import SDRAM, SRAM
from tests.unit.soc.rig import A0, DCSR, DPC, EBREAKM, Rig

CATCH = "la t0, 1f; csrw mtvec, t0; j 2f; .balign 4; 1: ebreak; 2:"
ALARM = (
    "csrw mcountinhibit, x0; li t0, 0x10024000; li t1, {}; sw t1, 0(t0); sw x0, 4(t0);"
    "li t0, 128; csrw mie, t0;"
)
CLEAN_AND_INVALIDATE = {
    "zicbom": ("cbo.clean (a1)", "cbo.inval (a1)"),
    "thead": (".word 0x0255800b", ".word 0x0265800b"),
}


@pytest.fixture(scope="module")
def shared_rig() -> Rig:
    return Rig()


@pytest.fixture(scope="module", params=[None, {}, {"sram": 3, "flash": 1, "registers": 8}], ids=str)
def any_core(request: pytest.FixtureRequest, shared_rig: Rig) -> Rig:
    return shared_rig if request.param is None else Rig(cpu_model="hazard3", cpu_wait_states=request.param)


@pytest.fixture
def rig(shared_rig: Rig) -> Rig:
    shared_rig.board.reset()
    shared_rig.attach()
    return shared_rig


def halt_cause(rig: Rig) -> int:
    return rig.csr(DCSR) >> 6 & 7


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (".word 0xffffffff", Cause.ILLEGAL_INSTRUCTION),
        ("csrr a0, time", Cause.ILLEGAL_INSTRUCTION),
        ("csrr a0, dcsr", Cause.ILLEGAL_INSTRUCTION),
        ("csrw cycle, a0", Cause.ILLEGAL_INSTRUCTION),
        ("cbo.clean (a1)", Cause.ILLEGAL_INSTRUCTION),
        (".word 0x0255800b", Cause.ILLEGAL_INSTRUCTION),
        ("ecall", Cause.ENVIRONMENT_CALL),
        ("lw a0, 2(a1)", Cause.MISALIGNED_LOAD),
        ("sh a0, 1(a1)", Cause.MISALIGNED_STORE),
        ("lw a0, 0(a2)", Cause.LOAD_ACCESS_FAULT),
        ("sw a0, 0(x0)", Cause.STORE_ACCESS_FAULT),
        ("lb a0, 24(a3)", Cause.LOAD_ACCESS_FAULT),
    ],
)
def test_a_trap_names_its_cause_and_instruction(rig: Rig, source: str, cause: Cause) -> None:
    at = rig.run(f"{CATCH} li a1, 0x38000000; li a2, 0x30008000; li a3, 0x10001000; la a0, 3f; 3: {source}")
    assert (rig.csr(MCAUSE), rig.csr(MEPC)) == (cause, at)


def test_bus_errors_do_not_trap_by_default() -> None:
    rig = Rig(bus_errors_trap=False)
    assert rig.run(f"{CATCH} li a0, 0x20000000; sw a0, 0(a0); lw a0, 0(a0); addi a0, a0, 7") == 7


def test_counters_are_stopped_after_reset_and_frozen_while_halted(rig: Rig) -> None:
    assert rig.csr(MCOUNTINHIBIT) == 5
    assert rig.run("nop; nop; rdcycle a0; rdinstret a1; or a0, a0, a1") == 0
    assert rig.run("csrw mcountinhibit, x0; nop; div a0, a0, a0; rdcycle a0") == 19
    rig.wait(0.001)
    assert (rig.csr(MCYCLE), rig.csr(MINSTRET)) == (20, 3)


def test_the_cycle_counter_carries_past_32_bits() -> None:
    rig = Rig(cycle_counter_start=2**32 - 2)
    assert rig.run("csrw mcountinhibit, x0; rdcycleh a1; nop; rdcycleh a0; sub a0, a0, a1") == 1


def test_a_stopped_cycle_counter_leaves_instret_counting() -> None:
    rig = Rig(defects=["cycle-counter-stopped"])
    rig.run("csrw mcountinhibit, x0; nop; nop")
    assert (rig.csr(MCYCLE), rig.csr(MINSTRET)) == (0, 2)


@pytest.mark.parametrize("wait", ["3: j 3b", "wfi"])
def test_a_wait_skips_to_the_timer_interrupt(rig: Rig, wait: str) -> None:
    rig.run(f"{CATCH} {ALARM.format(100_000_000)} csrsi mstatus, 8; {wait}; 4: j 4b")
    assert rig.csr(MCAUSE) == 0x8000_0007
    assert rig[0x1002_BFF8] in (100_000_000, 100_000_001)


def test_wfi_wakes_without_a_trap_when_interrupts_are_off(rig: Rig) -> None:
    assert rig.run(f"{CATCH} {ALARM.format(5000)} wfi; li a0, 0x1002bff8; lw a0, 0(a0)") == 5000
    assert rig.csr(MCAUSE) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "loop",
    [
        "lw t1, 0(x0); mul t2, t1, t1; j 3b",
        "addi a0, a0, -1; bnez a0, 3b; ebreak",
        "addi a0, a0, -4; addi a1, a1, 6; beq a0, a1, 1b; j 3b",
        "addi a0, a0, 7; lw t1, 0(x0); bnez a0, 3b",
        "addi a0, a0, -1; srli t1, a0, 17; bnez t1, 3b; ebreak",
        "addi a0, a0, -1; bge a0, a1, 3b; ebreak",
        "lw t1, 0(x0); divu t2, t1, t1; addi a0, a0, 1; bnez a0, 3b",
        "c.nop; .option norvc; lw t1, 0(x0); .option rvc; c.nop; c.nop; beqz a1, 3b",
        "addi a1, a1, 1; add a0, a0, a1; j 3b",
    ],
)
def test_skipping_turns_of_a_loop_ends_as_running_them_would(any_core: Rig, loop: str) -> None:
    rig = any_core

    def ending(probed: bool) -> list[int]:
        rig.board.reset()
        rig.attach()
        rig.start(
            f"{CATCH} li a0, 200000; li a1, 0; li t2, 0; {ALARM.format(50_001)} csrsi mstatus, 8; 3: {loop}"
        )
        rig.hart.state.next_probe = 0 if probed else NEVER
        rig.hart.run(1 << 30, 1 << 30)
        assert rig.hart.halted
        return [*map(rig.hart.read_register, (6, 7, 10, 11)), *map(rig.csr, (MCYCLE, MINSTRET, MEPC))]

    assert ending(probed=False) == ending(probed=True)


def test_a_countdown_is_no_spin_even_in_memory(rig: Rig) -> None:
    loop = "1: lw t0, 0(a1); addi t0, t0, -1; sw t0, 0(a1); snez t0, t0; bnez t0, 1b"
    assert rig.run(f"li a1, 0x38000000; li t0, 200000; sw t0, 0(a1); {loop}; li a0, 5") == 5


def test_a_long_countdown_costs_few_slices(any_core: Rig) -> None:
    rig = any_core
    rig.board.reset()
    rig.attach()
    rig.start("li a0, 100000000; 1: addi a0, a0, -1; bnez a0, 1b; ebreak")
    for _ in range(3):
        rig.chip.run(until=20)
    assert (rig.hart.halted, rig.hart.read_register(A0)) == (True, 0)


def test_blank_flash_leaves_the_core_idle(rig: Rig) -> None:
    rig.hart.reset(halt=False)
    assert rig.chip.run() == Activity.IDLE
    rig.hart.halt()
    assert (rig.csr(DPC), rig.csr(MCAUSE), halt_cause(rig)) == (0, 2, HaltCause.REQUEST)


def test_step_and_triggers(rig: Rig) -> None:
    rig.run("li a0, 0; ebreak; addi a0, a0, 1; addi a0, a0, 1; addi a0, a0, 1; addi a0, a0, 1")
    assert (halt_cause(rig), rig.csr(DPC)) == (HaltCause.EBREAK, SRAM.address + 2)
    rig.set_csr(DPC, SRAM.address + 4)
    rig.set_csr(DCSR, EBREAKM | 4)
    rig.hart.resume()
    assert (halt_cause(rig), rig.csr(DPC), rig.hart.read_register(A0)) == (
        HaltCause.STEP,
        SRAM.address + 6,
        1,
    )
    for register, value in {
        DCSR: EBREAKM,
        TSELECT: 1,
        TDATA1: 0x2800_1044,
        TDATA2: SRAM.address + 10,
    }.items():
        rig.set_csr(register, value)
    rig.hart.resume()
    rig.chip.run()
    assert (halt_cause(rig), rig.hart.read_register(A0)) == (HaltCause.TRIGGER, 3)


def test_the_program_buffer_fails_on_an_exception_or_a_loop_and_changes_no_csr(rig: Rig) -> None:
    assert not rig.hart.execute_program_buffer([0xFFFF_FFFF])
    assert not rig.hart.execute_program_buffer([0x0000_006F])
    assert (rig.csr(MCAUSE), rig.csr(DPC), halt_cause(rig)) == (0, 0, HaltCause.RESET)


def test_a_hung_core_runs_again_only_when_sent_elsewhere(rig: Rig) -> None:
    rig.start("1: addi a0, a0, 1; j 1b")
    rig.board.hang_core()
    rig.hart.halt()
    rig.hart.resume()
    assert rig.chip.run() == Activity.IDLE
    rig.hart.halt()
    assert rig.run("li a0, 9", SDRAM.address) == 9


@pytest.mark.parametrize("kind", CLEAN_AND_INVALIDATE)
def test_the_data_cache_hides_stores_until_cleaned_and_memory_until_invalidated(kind: str) -> None:
    rig, (clean, invalidate) = Rig(cache=kind), CLEAN_AND_INVALIDATE[kind]
    rig.memory.write(SDRAM.address, bytes(128))
    rig.run("li a1, 0x38000000; li t0, 1; sw t0, 60(a1); sw t0, 64(a1)")
    assert (rig[SDRAM.address + 60], rig.memory.read(SDRAM.address + 60, 5)) == (1, bytes(5))
    rig.run(clean)
    assert rig.memory.read(SDRAM.address + 60, 5) == b"\1\0\0\0\0"
    rig.memory.write(SDRAM.address, b"\7")
    assert rig.run("lw a0, 0(a1)") == 0
    assert rig.run(f"{invalidate}; lw a0, 0(a1)") == 7
    rig.run("fence.i")
    assert rig.memory.read(SDRAM.address + 64, 1) == b"\1"
    other = next(pair[0] for name, pair in CLEAN_AND_INVALIDATE.items() if name != kind)
    rig.run(f"{CATCH} {other}")
    assert rig.csr(MCAUSE) == Cause.ILLEGAL_INSTRUCTION
