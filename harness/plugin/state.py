"""What the plug-in's parts share during one pytest run."""

import contextlib
import functools
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from harness import timeline
from harness.errors import InputError
from harness.plugin.options import chosen_options
from harness.results.workload import WorkloadResult
from harness.startup import unwind_on_signals

if TYPE_CHECKING:
    from harness.bench.benchfile import BenchFile
    from harness.boards.spec import BoardSpec
    from harness.run.run import Run, RunOptions

# Make room below pytest's line of dots and remember the place in it; then go back there.
_LEAVE_LINE, _RETURN_TO_LINE = "\x1bD\x1bD\x1bM\x1bM\x1b7\r\n", "\x1b8"


class PluginState:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.chosen = chosen_options(config)
        self.refusal: InputError | None = None  # of a file that collection read
        self._timeline = contextlib.ExitStack()
        self.inapplicable = 0  # selected tests that do not apply to their boards
        # Each with its test's place in the collection.
        self.from_workers: list[tuple[int, WorkloadResult]] = []
        # Taken while pytest is not capturing, so that progress reaches the terminal.
        self._terminal = os.fdopen(os.dup(1), "w") if os.isatty(1) and not self.is_worker else None

    @property
    def is_worker(self) -> bool:
        return hasattr(self._config, "workerinput")

    @property
    def names_boards(self) -> bool:
        """Whether the command names a bench of ours, rather than none or one for labgrid alone."""
        return bool(self._environment) and "NpuBoard" in str(self._environment.config.data)

    @property
    def _environment(self) -> Any:
        from labgrid.pytestplugin.hooks import LABGRID_ENV_KEY

        return self._config.stash.get(LABGRID_ENV_KEY, None)

    @cached_property
    def bench(self) -> "BenchFile":
        from harness.bench.access import check_access
        from harness.bench.benchfile import find_bench_file, read_bench_file

        option, loaded = self._config.option, self._environment
        if self.is_worker and not loaded:
            raise InputError("under xdist, name the bench with --lg-env")
        path = Path(loaded.config_file) if loaded else find_bench_file(None)
        bench = read_bench_file(path, self.chosen.defect or (), self.chosen.npu_command, loaded)
        if coordinator := getattr(option, "lg_coordinator", None):
            bench.environment.config.set_option("coordinator_address", coordinator)
        check_access(bench)
        return bench

    @cached_property
    def boards(self) -> "dict[str, BoardSpec]":
        names = [self.bench.choose(name) for name in self.chosen.boards or ()]
        return {name: self.bench.boards[name] for name in names or self.bench.boards}

    @cached_property
    def options(self) -> "RunOptions":
        from harness.run.run import no_progress

        options = self.chosen.for_run(self._progress if self._terminal else no_progress)
        has_workers = self.is_worker or getattr(self._config.option, "numprocesses", None)
        if has_workers and (self.chosen.halt_on_failure or self.chosen.timeline):
            raise InputError("--hil-halt-on-failure and --hil-timeline follow one board, so leave out -n")
        return replace(options, announce=self.say)

    @cached_property
    def run(self) -> "Run":
        """Under xdist the controller starts it, and the workers join."""
        from harness.run.run import Run

        joined = getattr(self._config, "workerinput", {}).get("hil_run")
        self._unwind_on_signals()
        options = self.options
        self._timeline.enter_context(timeline.recording(self.chosen.timeline))
        return Run(shlex.join(["pytest", *self._config.invocation_params.args]), options, joined)

    @property
    def started(self) -> bool:
        return "run" in vars(self)

    @property
    def results(self) -> list[WorkloadResult]:
        in_order = sorted(self.from_workers, key=lambda entry: entry[0])
        return [*(self.run.results if self.started else ()), *(result for _, result in in_order)]

    def say(self, text: str) -> None:
        """At once and past pytest's capture, as it explains why nothing moves."""
        capture = self._config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            print(f"\n{text}", file=sys.stderr, flush=True)

    def close(self) -> None:
        self._timeline.close()
        if self.started:
            self.run.close()
        if self._terminal:
            self._terminal.close()

    def _unwind_on_signals(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for taken in unwind_on_signals():
                self._config.add_cleanup(functools.partial(signal.signal, taken, signal.SIG_DFL))  # type: ignore[arg-type]

    @contextlib.contextmanager
    def _progress(self, title: str, steps: int) -> Iterator[Callable[[], None]]:
        from rich.console import Console

        from harness.report.terminal import show_progress

        write = functools.partial(print, file=self._terminal, end="", flush=True)
        write(_LEAVE_LINE)
        try:
            with show_progress(Console(file=self._terminal), title, steps) as advance:
                yield advance
        finally:
            write(_RETURN_TO_LINE)


STATE = pytest.StashKey[PluginState]()
