"""What the `board` fixture gives the test of a workload under --hil-split."""

from typing import NoReturn

import pytest

from harness.errors import BenchError
from harness.plugin.state import PluginState
from harness.report.terminal import trouble
from harness.results.records import BoardInfo, Verdict
from harness.results.workload import WorkloadResult, overall_verdict
from harness.workloads.catalog import Unavailable, WorkloadEntry
from harness.workloads.models import MODEL
from harness.workloads.models.packages import obtain_package


class BoardsTogether:
    def __init__(self, state: PluginState, names: list[str], *, strict: bool) -> None:
        self._state, self._names, self._strict = state, names, strict

    def _run_workload(self, workload: WorkloadEntry) -> None:
        from harness.workloads.models.split import SplitModel, run_split

        state = self._state
        try:
            target, reference = workload.locate_models(state.boards[self._names[0]].cache)
        except Unavailable as error:
            self._not_run(workload.name, error.reason)
        model = SplitModel(
            workload.name, target, workload.arena or "separate", None, reference, workload.placement
        )
        package = obtain_package(model.target, model.arena, state.boards[self._names[0]].cache)
        inputs = workload.open_inputs(package.inputs)
        results = run_split(
            state.run,
            state.bench,
            self._names,
            model,
            inputs,
            workload.min_top1,
            state.say,
            workload.min_auc,
            workload,
        )
        said = "\n".join(line for result in results for line in trouble(result))
        if (verdict := overall_verdict(results)) is Verdict.FAIL:
            pytest.fail(said, pytrace=False)
        if verdict is not Verdict.PASS:
            raise BenchError(workload.name, said)

    def _not_run(self, workload: str, reason: str) -> NoReturn:
        for name in self._names:
            board = BoardInfo(name=name, kind=self._state.boards[name].kind)
            self._state.run.record(WorkloadResult(name=workload, kind=MODEL, board=board, unavailable=reason))
        if self._strict:
            raise BenchError("workload", f"{workload} is unavailable: {reason}") from None
        pytest.skip(f"not run: {reason}")
