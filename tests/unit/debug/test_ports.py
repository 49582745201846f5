"""What every DebugPort promises, checked against the core and the memory behind it."""

import random
import socket
import struct
from collections.abc import Iterator
from contextlib import closing

import pytest

from harness.debug.cmsis_dap import open_probe
from harness.debug.loader import load
from harness.debug.openocd import open_openocd
from harness.debug.port import DebugPort, check_idcode
from harness.errors import BenchError, InputError
from tests.unit.debug.rig import RAM, SPIN, Rig, running_rig

ADD_ONE_TO_A0 = struct.pack("<I", 0x00150513)
EBREAK = struct.pack("<I", 0x00100073)
BREAKPOINT_CAUSE, DCSR_EBREAKM = 3, 1 << 15


@pytest.fixture(params=["cmsis-dap", "openocd"])
def kind(request: pytest.FixtureRequest) -> str:
    return request.param


def open_port(kind: str, rig: Rig) -> closing[DebugPort]:
    if kind == "openocd":
        return closing(open_openocd(remote_bitbang=rig.bitbang, idcode=0xDEADBEEF))
    return closing(open_probe(rig.probe_id))


@pytest.fixture
def rig() -> Iterator[Rig]:
    with running_rig() as rig:
        yield rig


@pytest.fixture
def port(kind: str, rig: Rig) -> Iterator[DebugPort]:
    with open_port(kind, rig) as port:
        port.halt()
        yield port


@pytest.mark.slow
def test_any_alignment_touches_only_its_own_bytes(port: DebugPort, rig: Rig) -> None:
    for offset in range(4):
        for size in (0, 1, 2, 3, 4, 7, 8, 13, 18):
            data = bytes(range(1, size + 1))
            rig.memory.write(RAM.address, b"\xee" * 32)
            port.write(RAM.address + offset, data)
            assert rig.memory.read(RAM.address, 32) == (b"\xee" * offset + data).ljust(32, b"\xee")
            assert port.read(RAM.address + offset, size) == data


def test_a_read_goes_no_further_than_asked(port: DebugPort, rig: Rig) -> None:
    rig.memory.write(RAM.end - 16, bytes(range(16)))
    for size in (4, 8, 12, 16):
        assert port.read(RAM.end - size, size) == bytes(range(16 - size, 16))


def test_memory_access_leaves_the_registers_alone(port: DebugPort, rig: Rig) -> None:
    values = [0, *(0x8000_0000 + 0x0101_0101 * n for n in range(1, 32))]
    for number in range(1, 32):
        port.write_register(f"x{number}", values[number])
    port.write(RAM.address, bytes(41))
    port.read(RAM.address, 41)
    assert [port.read_register(name) for name in ("s0", "s1", "a0", "t6")] == [
        values[n] for n in (8, 9, 10, 31)
    ]
    port.resume()
    assert [rig.hart.read_register(n) for n in range(32)] == values


def test_resume_runs_from_the_address_and_reset_from_zero(port: DebugPort, rig: Rig) -> None:
    load(port, [(RAM.address, ADD_ONE_TO_A0 * 2 + SPIN)], [RAM])
    port.write_register("a0", 40)
    port.resume(RAM.address)
    port.halt()
    assert (port.read_register("a0"), port.read_register("pc")) == (42, RAM.address + 8)
    port.write_register("pc", RAM.address + 4)
    port.resume()
    port.reset(halt=True)
    assert (rig.hart.halted, port.read_register("pc"), port.read_register("a0")) == (True, 0, 43)
    port.reset(halt=False)
    assert not rig.hart.halted


def test_ebreak_traps_to_the_firmware(port: DebugPort, rig: Rig) -> None:
    rig.hart.state.dcsr |= DCSR_EBREAKM  # as GDB leaves it
    port.write(RAM.address, EBREAK)
    port.resume(RAM.address)
    port.halt()
    assert (rig.hart.state.mcause, rig.hart.state.mepc) == (BREAKPOINT_CAUSE, RAM.address)


def test_a_bus_error_is_a_load_error_and_the_port_goes_on(port: DebugPort) -> None:
    with pytest.raises(BenchError) as writing:
        port.write(RAM.end - 16, bytes(range(64)))
    with pytest.raises(BenchError) as reading:
        port.read(RAM.end + 64, 64)
    assert (writing.value.stage, reading.value.stage) == ("load", "load")
    assert port.read(RAM.end - 16, 16) == bytes(range(16))


def test_memory_of_a_running_core_is_refused(port: DebugPort) -> None:
    port.resume()
    with pytest.raises(BenchError, match=r"(?i)expected a halted core"):
        port.read(RAM.address, 16)


def test_bad_arguments_are_refused(port: DebugPort) -> None:
    with pytest.raises(InputError, match="unknown register"):
        port.read_register("a0; shutdown")
    with pytest.raises(InputError, match="32-bit address space"):
        port.write(0xFFFF_FFFE, bytes(4))


def test_a_port_outlasts_a_power_cycle(port: DebugPort, rig: Rig) -> None:
    load(port, [(RAM.address, b"before")], [RAM])
    rig.power_cycle()
    load(port, [(RAM.address, b"after!")], [RAM])
    assert rig.memory.read(RAM.address, 6) == b"after!"


def test_an_unpowered_board_opens_and_fails_at_the_idcode(kind: str, rig: Rig) -> None:
    rig.powered = False
    with open_port(kind, rig) as port:
        for step in (port.idcode, port.halt):
            with pytest.raises(BenchError, match=r"jtag-idcode: .*0xffffffff.*power"):
                step()
        rig.powered = True
        port.halt()
        assert rig.hart.halted


def test_a_wrong_idcode_is_shown_beside_the_right_one(kind: str) -> None:
    with running_rig(defects=["wrong-idcode"]) as rig, open_port(kind, rig) as port:
        seen = port.idcode()
    with pytest.raises(BenchError, match=r"jtag-idcode: .*0x13727093, expected 0xdeadbeef"):
        check_idcode(seen, 0xDEADBEEF)


@pytest.mark.slow
def test_a_slow_debug_module_loses_nothing(kind: str) -> None:
    data = random.Random(1).randbytes(3001)
    with running_rig(defects=["jtag-busy"]) as rig, open_port(kind, rig) as port:
        load(port, [(RAM.address + 1, data)], [RAM])
        assert rig.memory.read(RAM.address, 3010) == b"\0" + data + bytes(8)


def test_an_absent_adapter_is_a_probe_error(kind: str, rig: Rig) -> None:
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # ours, and not listening
        rig.bitbang = unused.getsockname()
        rig.probe_id = f"tcp:127.0.0.1:{rig.bitbang[1]}"
        with pytest.raises(BenchError, match=r"probe: .*(refused|Failed to connect)"):
            open_port(kind, rig)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["adapter", "power"])
def test_a_bench_lost_in_mid_write_is_an_error(port: DebugPort, rig: Rig, fault: str) -> None:
    execute = rig.hart.execute_program_buffer

    def fail_midway(words: tuple[int, int]) -> bool:
        if rig.hart.read_register(8) == RAM.address + 400:
            if fault == "adapter":
                raise ConnectionResetError  # the server drops its host
            rig.powered = False
        return execute(words)

    rig.hart.execute_program_buffer = fail_midway
    with pytest.raises(BenchError) as error:
        port.write(RAM.address, bytes(4000))
    assert (error.value.stage == "probe") == (fault == "adapter"), error.value


def test_a_reset_takes_on_a_core_in_a_tight_loop(port: DebugPort, rig: Rig) -> None:
    load(port, [(RAM.address, SPIN)], [RAM])
    port.resume(RAM.address)
    port.reset(halt=False)
    assert (rig.hart.halted, rig.hart.state.pc) == (False, 0)


def test_a_transport_that_powers_up_stuck_is_freed(kind: str) -> None:
    with running_rig(defects=["jtag-needs-trst"]) as rig, open_port(kind, rig) as port:
        load(port, [(RAM.address, b"freed")], [RAM])
        assert rig.memory.read(RAM.address, 5) == b"freed"
