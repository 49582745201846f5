"""The cases of a workload, kept on disk so that memory does not grow with their number."""

import errno
import math
import pickle
import struct
import tempfile
import weakref
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from harness.results.records import Case, Verdict

KEPT_FAILURES = 20
_SPOOL_BYTES = 1 << 18
_HEADER = struct.Struct("<2I")  # a case's size and CRC-32


@dataclass
class Distribution:
    """The values that one metric took, with how often each came."""

    counts: Counter[int] = field(default_factory=Counter)

    def percentile(self, percent: float) -> int:
        """By nearest rank, so the result is a value that was seen."""
        rank = max(1, math.ceil(self.counts.total() * percent / 100))
        for value, count in sorted(self.counts.items()):
            rank -= count
            if rank <= 0:
                return value
        raise ValueError("no values")

    @property
    def median(self) -> int:
        return self.percentile(50)

    @property
    def p99(self) -> int:
        return self.percentile(99)


class CaseLog:
    """Cases in the order they were added, with running totals."""

    def __init__(self) -> None:
        self._spool = tempfile.SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115 - lives as long as the log
        weakref.finalize(self, self._spool.close)
        self.verdicts: Counter[Verdict] = Counter()
        self.waived: Counter[str] = Counter()
        self.failures: list[Case] = []
        self.labelled = 0
        self.correct = 0
        self.measured: defaultdict[str, Distribution] = defaultdict(Distribution)
        self.golden: defaultdict[str, Distribution] = defaultdict(Distribution)

    def append(self, case: Case) -> None:
        if case.verdict is Verdict.PASS and case.problems:
            raise RuntimeError(f"{case.name} was called a pass in spite of this: {case.problems[0]}")
        data = pickle.dumps(case)
        self._spool.seek(0, 2)
        # One write, so that Ctrl-C leaves all of it or none.
        self._spool.write(_HEADER.pack(len(data), zlib.crc32(data)) + data)
        self.verdicts[case.verdict] += 1
        self.waived.update(case.waived)
        if case.verdict in (Verdict.FAIL, Verdict.ERROR) and len(self.failures) < KEPT_FAILURES:
            self.failures.append(case)
        # An output that names no class has no top-1. No output at all is a wrong answer.
        if case.label is not None and (case.predicted is not None or not case.output):
            self.labelled += 1
            self.correct += case.label == case.predicted
        for metrics, counters, cpu in (
            (self.measured, case.counters, case.cpu),
            (self.golden, case.golden_counters, case.golden_cpu),
        ):
            npu = {**counters._asdict(), "compute_cycles": counters.compute_cycles} if counters else {}
            for name, value in (npu | cpu).items():
                metrics[name].counts[value] += 1

    def __reduce__(self) -> tuple[object, ...]:
        """So that an xdist worker can hand its results over."""
        return CaseLog, (), None, iter(self)

    def extend(self, cases: Iterable[Case]) -> None:
        for case in cases:
            self.append(case)

    def __len__(self) -> int:
        return self.verdicts.total()

    def __iter__(self) -> Iterator[Case]:
        position = 0
        for _ in range(len(self)):
            self._spool.seek(position)
            size, digest = _HEADER.unpack(self._spool.read(_HEADER.size))
            if zlib.crc32(data := self._spool.read(size)) != digest:
                raise OSError(errno.EIO, "the temporary file of the run's cases is damaged")
            position = self._spool.tell()
            yield pickle.loads(data)
