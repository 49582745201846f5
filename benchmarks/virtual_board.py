"""The virtual board: its core beside Unicorn's, and its paced clock beside the wall's."""

import tempfile
import time
from pathlib import Path

from unicorn import UC_ARCH_RISCV, UC_MODE_RISCV32, Uc
from unicorn.riscv_const import UC_RISCV_REG_A0, UC_RISCV_REG_RA, UC_RISCV_REG_SP

from benchmarks.row import Row
from harness.npu.descriptor import Span
from harness.sim.cpu.bare import BareCore
from harness.sim.cpu.costs import LP_1_TIMING, CpuTiming
from testkit.riscv import build
from testkit.virtual_monitor import Monitor, monitor

RAM = Span(0x3800_0000, 1 << 20)
MTIME = 0x1002_BFF8
BURST = bytes(27_648)  # one visual wake words input
BYTE_SECONDS = 11 / 921_600  # the host sends two stop bits
KERNEL = """
unsigned mix(unsigned rounds) {
    unsigned char *bytes = (unsigned char *)0x38010000;
    unsigned sum = 1;
    while (rounds--)
        for (int i = 0; i < 1024; ++i) {
            sum = sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0) ^ bytes[i];
            bytes[i] = sum >> 3;
            sum += bytes[i * 7 & 1023] * (signed char)bytes[i / 2];
        }
    return sum;
}
"""


def _core_speed(timing: CpuTiming, rounds: int = 3000) -> Row:
    code = build(KERNEL, RAM.address, "c")
    core = BareCore([RAM], timing=timing)
    core.write(RAM.address, code)
    core.call(RAM.address, [0], RAM.end, 100)
    start = time.process_time()
    result = core.call(RAM.address, [rounds], RAM.end, 10**9)
    ours = result.instructions / (time.process_time() - start) / 1e6

    peer = Uc(UC_ARCH_RISCV, UC_MODE_RISCV32)
    peer.mem_map(*RAM)
    peer.mem_write(RAM.address, code)
    end = RAM.address + len(code)
    for register, value in {UC_RISCV_REG_A0: rounds, UC_RISCV_REG_RA: end, UC_RISCV_REG_SP: RAM.end}.items():
        peer.reg_write(register, value)
    start = time.process_time()
    peer.emu_start(RAM.address, end, count=10**9)
    theirs = result.instructions / (time.process_time() - start) / 1e6
    assert peer.reg_read(UC_RISCV_REG_A0) == result.value
    return Row(
        f"Virtual core as {timing.model}, counting instructions",
        f"{ours:.0f} MIPS",
        f"Unicorn: {theirs:.0f} MIPS",
        f"{ours / theirs:.1f} times",
    )


def _stream(board: Monitor, bursts: int) -> tuple[float, float, float]:
    """Seconds on the wall, on the board's timer, and of the process's CPU."""
    board.boot()
    timer, cpu, start = board.ask("r", MTIME), board.cpu_seconds(), time.perf_counter()
    for _ in range(bursts):
        board.ask("s", len(BURST), BURST)
    timer = board.ask("r", MTIME) - timer
    return time.perf_counter() - start, timer / 1e6, board.cpu_seconds() - cpu


def measure() -> list[Row]:
    bursts = 10
    wire = bursts * len(BURST) * BYTE_SECONDS
    with tempfile.TemporaryDirectory() as folder:
        with monitor(Path(folder), paced=True) as board:
            wall, timer, cpu = _stream(board, bursts)
        with monitor(Path(folder)) as board:
            unpaced = _stream(board, bursts)[0]
    return [
        _core_speed(LP_1_TIMING),
        _core_speed(CpuTiming("hazard3", ((RAM, 15),))),
        Row(
            "Paced board: a stream at 921,600 baud",
            f"{wall:.3f} s",
            f"the wire: {wire:.3f} s",
            f"{wall / wire - 1:+.1%}",
            "within 2 %",
            abs(wall / wire - 1) <= 0.02,
        ),
        Row(
            "Paced board: its timer",
            f"{timer:.3f} s",
            f"the wall: {wall:.3f} s",
            f"{timer / wall - 1:+.2%}",
            "within 1 %",
            abs(timer / wall - 1) <= 0.01,
        ),
        Row("Paced board: CPU", f"{cpu:.2f} s", f"the wall: {wall:.2f} s", f"{cpu / wall:.0%} of a core"),
        Row(
            "Unpaced board: the same stream",
            f"{unpaced:.2f} s",
            f"the wire: {wire:.2f} s",
            f"{wire / unpaced:.1f} times",
        ),
    ]
