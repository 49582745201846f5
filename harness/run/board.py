"""What checking and diagnosis need of a board."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from harness.bench.board import NpuAge
from harness.bench.strategy import Reset
from harness.boards.spec import BoardSpec
from harness.link.reports import JobReport
from harness.npu.descriptor import Span
from harness.toolchain.image import Image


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

    def new_job_id(self) -> int: ...

    def polls_for(self, npu_cycles: int) -> tuple[int, float]: ...

    def load(self, module: Image) -> None: ...

    def call(
        self, arguments: Sequence[int], *, seconds: float, writes: Iterable[tuple[int, bytes]] = ()
    ) -> bytes: ...

    def take_violations(self) -> list[str]: ...

    def reset(self) -> None: ...

    def ladder(self) -> dict[str, Callable[[], None]]: ...

    def recover_npu(self) -> str | None: ...


def power_switch(board: JobBoard) -> Callable[[], None] | None:
    """What cycles the board's power, if the bench can."""
    return board.ladder().get(Reset.POWER.value)
