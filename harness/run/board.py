"""What checking and diagnosis need of a board."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from harness.bench.board import NpuAge
from harness.boards.spec import BoardSpec
from harness.link.reports import JobReport
from harness.npu.descriptor import Span


class JobBoard(Protocol):
    """The part of harness.bench.board.Board that runs raw jobs."""

    name: str
    spec: BoardSpec

    @property
    def npu_age(self) -> NpuAge: ...

    @property
    def can_reset(self) -> bool: ...

    def read(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, data: bytes) -> None: ...

    def fill(self, span: Span, pattern: int) -> None: ...

    def digests(self, spans: Sequence[Span]) -> list[int]: ...

    def run_job(
        self, base: int, count: int, max_cycles: int, writes: Iterable[tuple[int, bytes]] = ()
    ) -> JobReport: ...

    def reset(self) -> None: ...

    def recover_npu(self) -> str | None: ...
