"""Under pytest-xdist: a board's tests go to one worker, and its results come back to the controller."""

import contextlib
import pickle
from collections.abc import Generator
from typing import Any

import pytest

from harness.errors import ExitStatus, InputError
from harness.plugin.state import STATE, PluginState


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config, state = session.config, session.config.stash[STATE]
    if state.is_worker:
        config.pluginmanager.register(_Worker(config))
        if state.names_boards:
            config.option.loadgroup = True
    elif config.pluginmanager.has_plugin("dsession"):
        config.pluginmanager.register(_Controller(state))
        if state.names_boards:
            config.option.dist = "loadgroup"
            # The workers refuse the same, and one of their messages is shown.
            with contextlib.suppress(InputError):
                _ = state.boards, state.run


class _Worker:
    def __init__(self, config: pytest.Config) -> None:
        self._state = config.stash[STATE]
        self._output: dict[str, object] = config.workeroutput  # type: ignore[attr-defined]
        self._sent = 0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """With each test rather than at the end, so that they outlast a worker that dies."""
        report = yield
        if fresh := self._state.run.results[self._sent :] if self._state.started else []:
            self._sent += len(fresh)
            report.hil_results = pickle.dumps(fresh)  # type: ignore[attr-defined]
        return report

    def pytest_collection_finish(self) -> None:
        self._output["hil_inapplicable"] = self._state.inapplicable


class _Controller:
    def __init__(self, state: PluginState) -> None:
        self._state = state

    def pytest_configure_node(self, node: Any) -> None:
        if self._state.started:
            node.workerinput["hil_run"] = self._state.run.id

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Taken off the report before other plug-ins write that out."""
        if results := vars(report).pop("hil_results", None):
            self._state.from_workers += [(report.item_index, result) for result in pickle.loads(results)]

    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        if refusal := output.get("hil_refused"):
            pytest.exit(refusal, ExitStatus.REFUSED)
        # Every worker collects every test.
        self._state.inapplicable = output.get("hil_inapplicable", self._state.inapplicable)
