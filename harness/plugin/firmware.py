"""What `board.run_firmware` gives a test."""

import contextlib
import re
from collections.abc import Iterator
from types import TracebackType
from typing import Self

from harness.errors import BenchError, InputError
from harness.plugin.verdicts import passed
from harness.results.workload import WorkloadResult
from harness.run.session import BoardSession
from harness.workloads.firmware.run import FirmwareWorkload
from harness.workloads.firmware.running import FirmwareFailedError, RunningFirmware


class Firmware:
    """It runs until `close`, the end of the test, or the next use of the board that needs the runner."""

    result: WorkloadResult

    def __init__(self, workload: FirmwareWorkload, session: BoardSession) -> None:
        self._run = contextlib.ExitStack()
        self.result, self._running = self._run.enter_context(workload.started(session))
        if not self._running:
            self._run.close()
            passed(self.result)

    def expect(self, pattern: str | re.Pattern[str], timeout: float | None = None) -> re.Match[str]:
        """Wait for a regular expression, in what came after the last match."""
        with self._used() as running:
            return running.expect(pattern, timeout)

    def expect_exact(self, text: str, timeout: float | None = None) -> re.Match[str]:
        return self.expect(re.escape(text), timeout)

    def expect_verdict(self, timeout: float | None = None) -> None:
        """Wait for Unity's next summary, or for TEST_STATUS."""
        with self._used() as running:
            running.expect_verdict(timeout)

    def send(self, data: str | bytes) -> None:
        """Nothing is added, not even a line's end."""
        with self._used() as running:
            running.send(data)

    def close(self) -> None:
        """Judge the firmware, and bring the runner back."""
        if self._running:
            self._end()
            passed(self.result)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self.close()

    def _end(self, error: BaseException | None = None) -> None:
        self._running = None
        if error:
            self._run.__exit__(type(error), error, error.__traceback__)
        else:
            self._run.close()

    @contextlib.contextmanager
    def _used(self) -> Iterator[RunningFirmware]:
        if not self._running:
            raise InputError(f"{self.result.name} no longer runs: it was closed, or the board was used again")
        try:
            yield self._running
            return
        except (FirmwareFailedError, BenchError, KeyboardInterrupt) as error:
            self._end(error)
            if isinstance(error, KeyboardInterrupt):
                raise
        passed(self.result)
