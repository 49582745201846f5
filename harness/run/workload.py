"""The protocol of everything that runs on a board."""

from typing import TYPE_CHECKING, Protocol

from harness.results.workload import Kind

if TYPE_CHECKING:
    from harness.run.session import BoardSession


class Workload(Protocol):
    name: str
    kind: Kind
    needs: frozenset[str] = frozenset()  # features of the board, by the names that the `needs` marker takes

    def run(self, session: "BoardSession") -> object:
        """Fill in the result that `session.running(self)` gives. It may be run again, on any board."""
