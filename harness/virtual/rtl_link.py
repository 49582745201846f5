"""A simulation of an NPU's ports, in version 2 of the protocol of docs/reference/cosim-protocol.md."""

import zlib
from collections.abc import Sequence
from pathlib import Path

from harness.boards.rtl import BusLog
from harness.boards.virtual import VirtualSettings
from harness.npu.registers import Control, Register
from harness.sim.memory import BusError
from harness.virtual.cosim import REPLY_SECONDS, SLOWEST_CYCLES_PER_SECOND
from harness.virtual.cosim_process import LineProcess
from harness.virtual.rtl_monitor import Monitor
from harness.virtual.soc.memories import Dma, Memories

PAGE_BYTES = 4096
ALL_LANES = 0b1111


class RtlLink:
    """Any call may raise BenchError. An access that the NPU refuses gives None."""

    def __init__(self, command: str, settings: VirtualSettings, memories: Memories) -> None:
        self._program, self._settings, self._memories = LineProcess(command), settings, memories
        self.monitor = Monitor(memories)
        self.seed = settings.seed
        self.cycle = 0  # since power-on
        self.irq = False
        self._quiet = 0
        self._written: dict[int, int] = {}

    @property
    def stalled(self) -> bool:
        """It has not used its memory, or been written to, for so long that it never will."""
        return self._quiet >= self._settings.npu_idle_limit

    @property
    def interrupts_enabled(self) -> bool:
        return bool(self._written.get(Register.IRQ_ENABLE))

    def reset(self) -> None:
        self._written.clear()
        self.monitor.forbid_writes()
        self._ask(f"reset {self._mixed_seed if self._settings.random_state else 0}")

    def close(self) -> None:
        self._program.close()

    def read(self, *offsets: int) -> list[int | None]:
        return self._ask("read " + " ".join(f"{offset:d}" for offset in offsets), len(offsets))

    def write(self, offset: int, value: int, lanes: int = ALL_LANES) -> bool:
        starts = offset == Register.CONTROL and value == Control.START and self._prepare_job()
        if accepted := self._ask(f"write {offset:d} {value:d} {lanes}", 1) != [None]:
            self._written[offset] = value
        elif starts:
            self.monitor.forbid_writes()
        return accepted

    def tick(self, cycles: int) -> None:
        self._ask(f"tick {cycles}", cycles=cycles)

    def wait(self, offset: int, mask: int, value: int, cycles: int) -> bool:
        """Whether the register takes that value before the cycles are up, or the NPU stalls."""
        line = f"wait {offset:d} {mask:d} {value:d} {cycles} {self._settings.npu_idle_limit}"
        return self._ask(line, 1, cycles) == [1]

    def request(self, bits: int) -> None:
        self._ask(f"request {bits}")

    def starve(self, cycles: int) -> None:
        self._ask(f"starve {cycles}")

    def fail_burst(self, number: int) -> None:
        self._ask(f"fail {number}")

    def trace(self, file: Path | None) -> None:
        self._ask(f"trace {file or ''}")
        self.monitor.log = BusLog(self.cycle) if file else None

    @property
    def _mixed_seed(self) -> int:
        """From 1 to 2**31 - 1, and far apart for neighbouring seeds."""
        return zlib.crc32(str(self.seed).encode()) % (2**31 - 1) + 1

    def _prepare_job(self) -> bool:
        """False if a job is running, which START must leave alone."""
        status, base, count = self.read(Register.STATUS, Register.JOB_BASE, Register.JOB_COUNT)
        if not self.monitor.expect_job(self.cycle, status or 0, base or 0, count or 0):
            return False
        # Each job meets the same back-pressure, whatever ran before it, so that a shrunk failure replays.
        s = self._settings
        timing = (s.read_latency, s.write_latency, s.read_gap, s.write_gap, s.back_pressure, self._mixed_seed)
        self._ask("memory " + " ".join(map(str, timing)))
        return True

    def _ask(self, line: str, values: int = 0, cycles: int = 0) -> list[int | None]:
        seconds = REPLY_SECONDS + cycles / SLOWEST_CYCLES_PER_SECOND
        self._program.send(line, seconds)
        while True:
            answer = self._program.receive(seconds)
            try:
                verb, *words = answer.decode().split()
                if verb == "ok":
                    return self._conclude(words, values)
                self._serve(verb, words)
            except (ValueError, IndexError):
                self._program.reject(answer, "not a line of version 2 of the protocol")

    def _conclude(self, words: Sequence[str], values: int) -> list[int | None]:
        if len(words) != 3 + values:
            raise ValueError
        self.cycle, self.irq, self._quiet = int(words[0]), words[1] == "1", int(words[2])
        return [None if word == "error" else int(word) & 0xFFFF_FFFF for word in words[3:]]

    def _serve(self, verb: str, words: Sequence[str]) -> None:
        if verb == "need":
            self._program.reply(self._page(int(words[0])), REPLY_SECONDS)
        elif verb == "wrote":
            self.monitor.write(int(words[0]), int(words[1]), bytes.fromhex(words[2]))
        elif verb == "broke":
            self.monitor.note(int(words[0]), " ".join(words[1:]))
        else:
            raise ValueError

    def _page(self, address: int) -> str:
        try:
            data = Dma(self._memories).read(address, PAGE_BYTES)
        except BusError:
            return "none"
        return f"{'rw' if self._memories.takes_writes(address) else 'ro'} {data.hex()}"
