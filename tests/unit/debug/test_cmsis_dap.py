"""Our own client: retries, packets, the public fallback, and benches that fail under it."""

import itertools
import random
import socket
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import pytest

from harness.debug import abstract, cmsis_dap, dap_tcp
from harness.debug.cable import Cable
from harness.debug.cmsis_dap import CmsisDapPort, open_probe
from harness.debug.loader import load
from harness.debug.probes import open_link
from harness.errors import BenchError, InputError
from harness.virtual.jtag import servers
from harness.virtual.jtag.timing import Timing
from tests.unit.debug.rig import RAM, PublicOnly, Rig, running_rig

DATA = random.Random(2).randbytes(2000)
LOAD, STORE = 0x03, 0x23


def set_timing(monkeypatch: pytest.MonkeyPatch, access: Iterator[int], command: Iterator[int]) -> None:
    monkeypatch.setattr(servers, "timing_of", lambda _: Timing(access, command))


def watch_accesses(rig: Rig, seen: Callable[[int, int], None]) -> None:
    """Report the opcode and the address of every load and store from the program buffer."""
    execute = rig.hart.execute_program_buffer

    def watched(words: Any) -> bool:
        if words[0] & 0x7F in (LOAD, STORE):
            seen(words[0] & 0x7F, rig.hart.read_register(8))
        return execute(words)

    rig.hart.execute_program_buffer = watched


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_retries_access_each_word_once_and_in_order(seed: int, monkeypatch: pytest.MonkeyPatch) -> None:
    rng = random.Random(seed)

    def stalls(usual: int, odds: float) -> Iterator[int]:
        return (rng.randrange(400) if rng.random() < odds else usual for _ in itertools.count())

    set_timing(monkeypatch, stalls(6, 0.05 * (seed % 3)), stalls(12, 0.2))
    accesses: list[tuple[int, int]] = []
    with running_rig() as rig, closing(open_probe(rig.probe_id)) as port:
        watch_accesses(rig, lambda *access: accesses.append(access))
        for words in (1, 2, 3, 4, 5, 9, 40):
            accesses.clear()
            data = rng.randbytes(4 * words)
            port.halt()  # forgets the idle cycles learnt so far
            port.write(RAM.address, data)
            port.halt()
            assert port.read(RAM.address, len(data)) == rig.memory.read(RAM.address, len(data)) == data
            assert accesses == [(op, RAM.address + 4 * n) for op in (STORE, LOAD) for n in range(words)]


@pytest.mark.slow
@pytest.mark.parametrize(("packet_bytes", "most_per_kib"), [(64, 140), (512, 17), (4096, 11)])
def test_packets_are_filled(packet_bytes: int, most_per_kib: int) -> None:
    data = random.Random(3).randbytes(32 << 10)
    with running_rig(dap_packet_bytes=packet_bytes) as rig, closing(open_probe(rig.probe_id)) as port:
        load(port, [(RAM.address, data)], [RAM])
        assert rig.memory.read(RAM.address, len(data)) == data
        assert port.round_trips <= most_per_kib * 34


def test_the_public_call_alone_is_enough() -> None:
    with running_rig(defects=["jtag-busy"]) as rig:
        with closing(CmsisDapPort(Cable(PublicOnly(open_link(rig.probe_id)), 1_000_000))) as port:
            assert port.idcode() == 0xDEADBEEF
            load(port, [(RAM.address + 3, DATA[:150])], [RAM])
        assert rig.memory.read(RAM.address + 3, 150) == DATA[:150]


@pytest.mark.parametrize("opcode", [STORE, LOAD])
@pytest.mark.parametrize("fault", ["off", "cycle"])
def test_a_loss_of_power_in_mid_block_is_never_silent(opcode: int, fault: str) -> None:
    def strike(seen: int, address: int) -> None:
        if (seen, address) == (opcode, RAM.address + 400):
            rig.powered = fault != "off"
            rig.power_cycle()

    with running_rig() as rig, closing(open_probe(rig.probe_id)) as port:
        watch_accesses(rig, strike)
        with pytest.raises(BenchError, match="power"):
            load(port, [(RAM.address, DATA)], [RAM])


def test_a_bus_error_names_its_address() -> None:
    with running_rig() as rig, closing(open_probe(rig.probe_id)) as port:
        port.halt()
        with pytest.raises(BenchError, match=f"load: .*trapped.*{RAM.end:#x}"):
            port.read(RAM.end - 40, 80)


def test_a_debugger_that_died_in_mid_block_leaves_no_trap_behind() -> None:
    with running_rig() as rig:
        with closing(open_probe(rig.probe_id)) as port, pytest.MonkeyPatch.context() as patch:
            port.halt()
            patch.setattr(abstract.AbstractCommands, "_end_burst", lambda _: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                port.write(RAM.address, DATA[:40])
        with closing(open_probe(rig.probe_id)) as port:
            port.halt()
            port.write_register("a0", 0xFFFF_FFFF)
        assert rig.memory.read(RAM.address, 48) == DATA[:40] + bytes(8)


@pytest.mark.parametrize(
    ("access", "command", "message"),
    [(10**9, 12, "halt: .*DMI status 3 after 4096 idle"), (6, 10**12, "still runs after")],
)
def test_busy_for_ever_ends(access: int, command: int, message: str, monkeypatch: pytest.MonkeyPatch) -> None:
    set_timing(monkeypatch, itertools.repeat(access), itertools.repeat(command))
    monkeypatch.setattr(abstract, "TIMEOUT_S", 0.05)
    with (
        running_rig() as rig,
        closing(open_probe(rig.probe_id)) as port,
        pytest.raises(BenchError, match=message),
    ):
        load(port, [(RAM.address, DATA)], [RAM])


def test_a_core_that_will_not_halt(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(cmsis_dap, "TIMEOUT_S", 0.05)
    with running_rig() as rig, closing(open_probe(rig.probe_id)) as port:
        monkeypatch.setattr(rig.hart, "halt", lambda: None)
        assert port.idcode() == 0xDEADBEEF
        with pytest.raises(BenchError, match=r"halt: waited .* for the core to halt"):
            port.halt()


def test_resume_fences_the_instruction_stream() -> None:
    executed = []
    with running_rig() as rig, closing(open_probe(rig.probe_id)) as port:
        execute = rig.hart.execute_program_buffer
        rig.hart.execute_program_buffer = lambda words: executed.append(words[0]) or execute(words)
        port.halt()
        port.resume(0)
    assert executed[-1] == 0x0000100F


def test_a_probe_has_one_user_at_a_time() -> None:
    with running_rig() as rig:
        with closing(open_probe(rig.probe_id)) as port:
            with pytest.raises(BenchError, match=r"probe: .*no other run is using it"):
                open_probe(rig.probe_id)
            assert port.idcode() == 0xDEADBEEF
        with pytest.raises(BenchError, match=r"probe: .*closed"):
            port.idcode()


def test_a_silent_probe_times_out(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(dap_tcp, "TIMEOUT_S", 0.05)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(BenchError, match=r"probe: .*timed out"),
    ):
        open_probe(f"tcp:127.0.0.1:{silent.getsockname()[1]}")


def test_another_protocol_is_named() -> None:
    with pytest.raises(ConnectionError, match="not CMSIS-DAP"):
        dap_tcp.take_packet(bytearray(b"SSH-2.0-OpenSSH\r\n"), dap_tcp.RESPONSE)


@pytest.mark.parametrize("probe_id", ["tcp:", "tcp:host", "tcp:host:0", "tcp:host:65536", "tcp::4441"])
def test_a_malformed_address_is_refused(probe_id: str) -> None:
    with pytest.raises(InputError, match="tcp:HOST:PORT"):
        dap_tcp.TcpInterface(probe_id)
