"""A model and its inputs as a workload."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import BenchError
from harness.inputs.sets import InputSet
from harness.package.model import Package
from harness.reference.check import check_reference
from harness.results.records import Case, Verdict
from harness.results.workload import WorkloadResult
from harness.run.session import BoardSession
from harness.run.workload import Workload
from harness.workloads.models import MODEL, soak
from harness.workloads.models.accuracy import Scoring
from harness.workloads.models.budgets import Budgets
from harness.workloads.models.run import ModelStream


@dataclass
class ModelWorkload(Workload):
    name: str
    package: Package
    inputs: InputSet
    min_top1: float | None = None
    source: Path | None = None
    min_auc: float | None = None
    # Adds its measurements to a result that has passed.
    measure: Callable[[BoardSession, WorkloadResult, Package, InputSet], None] | None = None
    budgets: Budgets = field(default_factory=Budgets)
    kind = MODEL

    def run(self, session: BoardSession) -> WorkloadResult:
        package, inputs, options = self.package, self.inputs, session.run.options
        scoring = Scoring(package, inputs, self.min_top1, self.min_auc)
        checked = check_reference(package, inputs)
        with session.running(self) as result:
            checked.tell(result)
            try:
                with soak.progress(self.name, inputs, options) as advance:
                    ModelStream(session, result, package).run(soak.passes(inputs, options), advance)
            except BenchError:
                _list_the_rest(result, inputs)
                raise
            finally:
                result.notes += [*inputs.notes, *package.warnings]
                soak.report_error_rate(result, options)
            if result.unavailable:
                _list_the_rest(result, inputs)
            scoring.tell(result)
            self.budgets.judge(result, is_test_plan=bool(package.guard_bytes))
            if self.measure and result.verdict is Verdict.PASS:
                self.measure(session, result, package, inputs)
        return result


def _list_the_rest(result: WorkloadResult, inputs: InputSet) -> None:
    for position in range(len(result.cases), len(inputs)):
        result.cases.append(Case(name=inputs[position].name, verdict=Verdict.NOT_RUN))
