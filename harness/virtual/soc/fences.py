"""A monitor of the core's fences around an NPU job. The core keeps order without them, as others need not."""

from harness.boards.virtual import Fenced
from harness.npu.registers import Control, Register, Status
from harness.sim.cpu.state import WORD, State

# The bits by which a read of these registers shows that a job has ended.
_ENDED: dict[int, int] = {
    Register.STATUS: Status.RESULT_VALID,
    Register.IRQ_STATE: WORD,
    Register.RESULT_CODE: WORD,
}


class FenceMonitor:
    def __init__(self, state: State) -> None:
        self._state = state
        self._at_last_read = self._at_start = 0
        self._at_end: int | None = None

    def note_access(self, offset: int, value: int, storing: int) -> None:
        """Of one of the NPU's registers."""
        if storing:
            if offset == Register.CONTROL and value == Control.START:
                self._at_start, self._at_end = self._state.fences, None
        elif self._at_end is None and value & _ENDED.get(offset, 0):
            self._at_end = self._state.fences

    def read(self) -> int:
        fences = self._state.fences
        before = self._at_start > self._at_last_read
        after = self._at_end is not None and fences > self._at_end
        self._at_last_read = fences
        return int(Fenced.BEFORE_START) * before | int(Fenced.AFTER_END) * after
