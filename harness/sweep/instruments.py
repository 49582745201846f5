"""Reaching a control or a meter: by running its command, or through a labgrid driver."""

import shlex
from typing import Any

from harness.bench.board import Board
from harness.bench.driver_calls import call_driver
from harness.bench.resources import base_folder
from harness.boards.instruments import VALUE, Instrument
from harness.children import run_command
from harness.errors import BenchError, InputError
from harness.results.sweep import value_text
from harness.userfiles import unknown_name


class Connection:
    """`title`, such as "control supply", heads its errors."""

    def __init__(self, board: Board, title: str, settings: Instrument) -> None:
        self.title, self._settings, self._say = title, settings, board.say
        self.folder = base_folder(board.target)
        self.driver: Any = self._find_driver(board) if settings.driver else None

    @property
    def caveats(self) -> list[str]:
        """What a driver wants every report to say about its values."""
        return [caveat] if (caveat := getattr(self.driver, "caveat", None)) else []

    def words(self, value: float = 0) -> list[str]:
        return [word.replace(VALUE, value_text(value)) for word in shlex.split(self._settings.command or "")]

    def run(self, value: float = 0) -> str:
        words = self.words(value)
        return run_command(
            words,
            lambda how: BenchError(self.title, f"`{shlex.join(words)}` {how}"),
            self._settings.timeout,
            cwd=self.folder,
        )

    def call(self, method: str, *arguments: Any) -> Any:
        seconds, limit = self._settings.timeout, "its `timeout`"
        return call_driver(
            self.title, self.driver, method, *arguments, seconds=seconds, say=self._say, limit=limit
        )

    def _find_driver(self, board: Board) -> Any:
        wanted, method, drivers = self._settings.driver, self._settings.method, board.target.drivers
        found = [each for each in drivers if wanted in (type(each).__name__, each.name)]
        if len(found) > 1:
            raise InputError(f"{self.title}: there are several of {wanted}; give the `name` of one")
        if not found:
            names = (each.name or type(each).__name__ for each in drivers)
            raise InputError(f"{self.title}: {unknown_name('driver', wanted, names)}")
        methods = [name for name in dir(found[0]) if callable(getattr(type(found[0]), name, None))]
        methods = [name for name in methods if not name.startswith("_")]
        if method and method not in methods:
            raise InputError(f"{self.title}: {wanted}: {unknown_name('method', method, methods)}")
        return found[0]
