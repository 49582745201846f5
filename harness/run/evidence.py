"""What a workload keeps of its first mismatch: the wrong tensors and, if asked, the board as it is."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from harness.errors import UnrecoverableError
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult

GOLDEN = "_golden"  # after a wrong tensor's name


class HaltedError(UnrecoverableError):
    def __init__(self) -> None:
        super().__init__("halted", "the board is left as it was at the first failure")


class Evidence:
    """A run has one. Diagnosis runs jobs again, so only what is taken at once shows a rare failure."""

    def __init__(self, *, halts: bool) -> None:
        self.halts = halts
        self.halted_by: WorkloadResult | None = None
        self.first_mismatch: str | None = None  # of the workload under way
        self._result: WorkloadResult | None = None
        self._case = ""
        self._tensors: Mapping[str, ArrayLike] = {}

    def begin(self, result: WorkloadResult) -> None:
        self._result, self.first_mismatch, self._tensors = result, None, {}

    @property
    def has_tensors(self) -> bool:
        return _has_wrong_tensor(self._tensors)

    def mismatch(self, case: str, problem: str, read: Callable[[], Mapping[str, ArrayLike]]) -> None:
        """A case in which only counters differ gives way to the first with wrong bytes."""
        if not self.has_tensors and (_has_wrong_tensor(tensors := read()) or not self._tensors):
            self._case, self._tensors = case, tensors
        self.first_mismatch = self.first_mismatch or f"{case}: {problem}"

    @property
    def is_halted(self) -> bool:
        result = self._result
        if self.halts and result and (self.first_mismatch or result.verdict is Verdict.FAIL):
            self.halted_by = self.halted_by or result
        return self.halted_by is not None

    def guard(self) -> None:
        """Called before each use of the board."""
        if self.is_halted:
            raise HaltedError

    def end(self, result: WorkloadResult, path: Path) -> None:
        if self._tensors and result.verdict is Verdict.FAIL:
            arrays = {"case": np.array(self._case)} | {k: np.asarray(v) for k, v in self._tensors.items()}
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                np.savez_compressed(path, allow_pickle=False, **arrays)
                result.tensors = str(path)
            except OSError as error:
                result.notes.append(f"the wrong tensors could not be written to {path}: {error.strerror}")
        self._result, self.first_mismatch, self._tensors = None, None, {}


def _has_wrong_tensor(tensors: Mapping[str, ArrayLike]) -> bool:
    return any(name.endswith(GOLDEN) for name in tensors)
