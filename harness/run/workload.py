"""The protocol of everything that runs on a board."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from harness.results.workload import Kind

if TYPE_CHECKING:
    from harness.run.session import BoardSession


class Workload(Protocol):
    name: str
    kind: Kind
    needs: frozenset[str] = frozenset()  # features of the board, by the names that the `needs` marker takes
    source: Path | None = None  # the file that it is named after, if the user gave it no name

    def run(self, session: "BoardSession") -> object:
        """Fill in the result that `session.running(self)` gives. It may be run again, on any board."""
