"""A result's findings as the page shows them: each with its own title, and the command that replays it."""

import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from harness.history.records import Key, Result, RunRecord, problems
from harness.history.store import History

# A workload that meets a known cause gets a copy of the first one's finding, with this as its first detail.
_SAME_CAUSE = re.compile(r"(.*?) has the same cause(: .*)", re.DOTALL)
_BENCH_OPTION = re.compile(r"--(?:hil-)?(lg-env|defect|npu-command)(?:=(.*))?", re.DOTALL)


def title_of(finding: Mapping[str, Any]) -> str:
    """A copy's summary names an input of another workload."""
    shared = _SAME_CAUSE.fullmatch(next(iter(finding["details"]), ""))
    return shared[1] + shared[2] if shared else str(finding["summary"])


def first_problem(result: Result) -> str | None:
    return next(map(title_of, result.details.get("findings", ())), None) or next(iter(problems(result)), None)


def words_of(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:  # a program may store any text as its command
        return command.split()


class Findings:
    def __init__(self, history: History) -> None:
        self._history = history
        self._owners: dict[str, dict[tuple[str, str], str]] = {}
        self.reproducers: set[str] = set()  # the digests of those that were shown

    def of(self, result: Result, run: RunRecord) -> list[dict[str, Any]]:
        own = [self._shown(finding, result.key, run) for finding in result.details.get("findings", ())]
        return own + [self._pooled(line, result.key, run) for line in result.details.get("same_causes", ())]

    def _pooled(self, line: str, key: Key, run: RunRecord) -> dict[str, Any]:
        """The groups of one suite share a finding, and all but the first store only this line."""
        owners = (
            owner
            for (board, summary), owner in self._owners_in(run).items()
            if board == key.board and line == f"as in {owner}: {summary}"
        )
        return {"summary": line, "details": [], "sameCause": next(owners, None)}

    def _shown(self, finding: Mapping[str, Any], key: Key, run: RunRecord) -> dict[str, Any]:
        shown = dict(finding)
        if (title := title_of(finding)) != finding["summary"]:
            owner = self._owners_in(run).get((key.board, finding["summary"]))
            shown |= {"summary": title, "details": finding["details"][1:], "sameCause": owner}
        if reproducer := finding["reproducer"]:
            self.reproducers.add(reproducer["digest"])
            shown["reproducer"] = reproducer | {"command": _replay_command(reproducer["name"], key, run)}
        return shown

    def _owners_in(self, run: RunRecord) -> dict[tuple[str, str], str]:
        """By board and summary, the workload that has the diagnosis."""
        if run.id not in self._owners:
            self._owners[run.id] = {
                (result.key.board, finding["summary"]): result.key.workload
                for result in reversed(self._history.results(run.id))
                for finding in result.details.get("findings", ())
                if title_of(finding) == finding["summary"]
            }
        return self._owners[run.id]


def _replay_command(file: str, key: Key, run: RunRecord) -> str:
    path = f"./{file}" if file.startswith("-") else file
    return shlex.join(["hil", "replay", path, "--board", key.board, *_bench_options(run.command)])


def _bench_options(command: str) -> Iterator[str]:
    """Those of `hil` or of pytest that made the board what it was."""
    for word, following in pairwise([*words_of(command), ""]):
        if option := _BENCH_OPTION.fullmatch(word):
            yield from (f"--{option[1]}", following if option[2] is None else option[2])
