"""Register accesses that a board makes back to back. firmware/module/registers.c is the other half."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum

from harness.bench.board import Board
from harness.boards.spec import BoardSpec
from harness.link.protocol import unpack_words, words
from harness.npu.registers import TIMEOUT_AFTER_RESET, Irq, Register, Status
from harness.toolchain.firmware import build_module, firmware_files
from harness.toolchain.image import Image

ALL_BITS = 0xFFFF_FFFF


class _Access(IntEnum):
    READ = 0
    WRITE = 1
    WRITE_BYTE = 2
    POLL = 3
    TIMED_WRITE = 4
    HOG = 5


@dataclass(frozen=True)
class Reading:
    """The value that a register should have at one step of a script."""

    step: int
    register: int
    value: int
    mask: int
    equal: bool = True

    def holds(self, seen: Sequence[int]) -> bool:
        return (seen[self.step] & self.mask == self.value) == self.equal

    def describe(self, seen: Sequence[int]) -> str:
        bits = "" if self.mask == ALL_BITS else f" in the bits {self.mask:#x}"
        wanted = f"{self.value:#x}" if self.equal else f"anything but {self.value:#x}"
        name = self.register.name if isinstance(self.register, Register) else f"offset {self.register:#x}"
        return f"{name} reads {seen[self.step]:#x}, expected {wanted}{bits}"


class Script:
    def __init__(self, npu_base: int) -> None:
        self._base = npu_base
        self._steps: list[tuple[_Access, int, int, int]] = []
        self._waits: dict[int, tuple[str, Reading]] = {}
        self._required: list[tuple[str, tuple[Reading, ...]]] = []
        self._assumed: list[tuple[str, Reading]] = []
        self._predicted: dict[int, tuple[str, Reading]] = {}

    def write(self, register: int, value: int) -> None:
        self.write_at(self._base + register, value)

    def write_at(self, address: int, value: int) -> None:
        self._steps.append((_Access.WRITE, address, value, 0))

    def write_byte(self, register: int, value: int) -> None:
        self._steps.append((_Access.WRITE_BYTE, self._base + register, value, 0))

    def write_twice(self, first: tuple[int, int], core_cycles: int, second: tuple[int, int]) -> int:
        """Two writes, each an address and a value, that far apart. Gives the step that sees their cycles."""
        self._steps += [(_Access.TIMED_WRITE, *first, core_cycles), (_Access.WRITE, *second, 0)]
        return len(self._steps) - 1

    def hog(self, address: int, reads: int) -> None:
        """Keep the memory at this address busy."""
        self._steps.append((_Access.HOG, address, reads, 0))

    def read(self, register: int, value: int, mask: int = ALL_BITS, *, equal: bool = True) -> Reading:
        self._steps.append((_Access.READ, self._base + register, 0, 0))
        return Reading(len(self._steps) - 1, register, value, mask, equal)

    def wait(self, what: str, register: Register, value: int, mask: int) -> None:
        """Poll for a value. The script ends here if it does not come."""
        self._waits[len(self._steps)] = what, Reading(len(self._steps), register, value, mask)
        self._steps.append((_Access.POLL, self._base + register, value, mask))

    def acknowledge(self) -> None:
        self.write(Register.IRQ_STATE, Irq.ALL)
        self.wait("READY", Register.STATUS, Status.READY, Status.READY)

    def set_up_job(self, base: int, count: int, job_id: int, timeout: int | None) -> dict[Register, int]:
        """All but START. Gives what was written."""
        settings = {
            Register.JOB_BASE: base,
            Register.JOB_COUNT: count,
            Register.JOB_ID: job_id,
            Register.TIMEOUT_CYCLES: timeout or TIMEOUT_AFTER_RESET,
        }
        self.acknowledge()
        for register, value in settings.items():
            self.write(register, value)
        return settings

    def require(self, when: str, *any_of: Reading) -> None:
        self._required.append((when, any_of))

    def expect(self, when: str, register: int, value: int, mask: int = ALL_BITS) -> None:
        self.require(when, self.read(register, value, mask))

    def assume(self, otherwise: str, reading: Reading) -> None:
        """Note a race that the script must win, or else its rule is not checked."""
        self._assumed.append((otherwise, reading))

    def unless(self, defect: str, value: int, mask: int = ALL_BITS) -> None:
        """What a known defect makes the last read or wait see instead."""
        step = len(self._steps) - 1
        self._predicted[step] = defect, Reading(step, self._steps[step][1] - self._base, value, mask)

    @property
    def defects(self) -> set[str]:
        """The known defects that this script can meet."""
        return {defect for defect, _ in self._predicted.values()}

    def run(self, board: Board, module: Image, max_cycles: int) -> list[int]:
        """The value at each step that was reached. `max_cycles` bounds each wait."""
        polls, seconds = board.polls_for(max_cycles)
        table = module.address("hil_steps"), b"".join(words(*step) for step in self._steps)
        reply = board.call([len(self._steps), polls], seconds=1 + seconds * len(self._waits), writes=[table])
        return list(unpack_words(reply))

    def is_stuck(self, seen: Sequence[int]) -> bool:
        return len(seen) - 1 in self._waits and not self._waits[len(seen) - 1][1].holds(seen)

    def waived(self, seen: Sequence[int], known: Collection[str]) -> dict[int, str]:
        """The steps at which the board did just what one of these defects predicts."""
        return {
            step: defect
            for step, (defect, reading) in self._predicted.items()
            if defect in known and step < len(seen) and reading.holds(seen)
        }

    def problems(self, seen: Sequence[int], known: Collection[str] = ()) -> list[str]:
        if self.doubts(seen):
            return []
        waived = self.waived(seen, known)
        if self.is_stuck(seen) and len(seen) - 1 not in waived:
            what, reading = self._waits[len(seen) - 1]
            return [f"waited in vain for {what}: {reading.describe(seen)}"]
        reached = len(seen) if self.is_stuck(seen) else len(self._steps)
        return [
            f"{when}: {any_of[0].describe(seen)}"
            for when, any_of in self._required
            if not any(one.step >= reached or one.step in waived or one.holds(seen) for one in any_of)
        ]

    def doubts(self, seen: Sequence[int]) -> list[str]:
        return [
            text for text, reading in self._assumed if reading.step < len(seen) and not reading.holds(seen)
        ]


def script_module(spec: BoardSpec) -> Image:
    return build_module(spec, firmware_files("module/registers.c"))
