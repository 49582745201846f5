"""A model at every combination of some settings, between two checks of the nominal point."""

import contextlib
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from harness.errors import BenchError, InputError
from harness.history.summary import setup_of
from harness.inputs.sets import InputSet
from harness.package.model import Package
from harness.reference.check import check_reference
from harness.results.metrics import METRICS
from harness.results.records import Finding, Verdict
from harness.results.sweep import Point, PointVerdict, Sweep, is_number, settings_text, value_text
from harness.results.workload import Kind, WorkloadResult
from harness.run.session import BoardSession
from harness.run.workload import Workload
from harness.steps import step
from harness.sweep import edges
from harness.sweep.energy import EnergyMethod
from harness.sweep.journal import Journal
from harness.sweep.point import Station, loses_stated_timing
from harness.sweep.settings import Conditions, Grid, SweptModel
from harness.userfiles import unknown_name
from harness.workloads.models.accuracy import Scoring
from harness.workloads.models.packages import MADE_TIGHT
from harness.workloads.models.plan import PlanModule

SWEEP = Kind("sweep", inferences=True)
# The nominal point is checked again after this many failures, so a bench that breaks ends the sweep soon.
FAILURES_BETWEEN_CHECKS = 16


@dataclass(frozen=True, kw_only=True)
class SweepOptions:
    search: bool = False
    edge_repeat: int = 0  # passes over the inputs on both sides of each edge
    rank: str | None = None
    restart: bool = False
    energy: EnergyMethod | None = None

    def __post_init__(self) -> None:
        if self.rank and self.rank.partition(":")[0] not in METRICS:
            raise InputError(f"cannot rank by an {unknown_name('metric', self.rank, METRICS)}")


@dataclass
class SweepWorkload(Workload):
    name: str
    model: SweptModel
    inputs: InputSet
    settings: Mapping[str, Sequence[Any]]
    options: SweepOptions = field(default_factory=SweepOptions)
    source: Path | None = None
    kind = SWEEP

    def run(self, session: BoardSession) -> WorkloadResult:
        grid, asked = Grid(self.settings, session.board, self.model), self.model
        self.model = grid.fitting_model()
        package = self.model.package(session.board.spec)
        if (self.options.search or self.options.edge_repeat) and not grid.axes[-1].is_numeric:
            raise InputError(f"edges lie along the last setting, and {grid.axes[-1].name} is not numbers")
        Scoring(package, self.inputs)  # refuses labels that the model cannot give
        checked = check_reference(package, self.inputs)
        rig = Station(session, grid.controls, self.inputs, self.options.energy)
        with session.running(self) as result, contextlib.closing(rig):
            checked.tell(result)
            result.notes += [*self.inputs.notes, *package.warnings, *dict.fromkeys(rig.caveats)]
            result.notes += [MADE_TIGHT] * (self.model is not asked)
            if result.verdict is not Verdict.FAIL:
                _Sweeper(self, session, result, grid, rig).run()
        return result


def sweep_name(model: str, settings: Mapping[str, object]) -> str:
    """Sweeps of other settings are kept apart in the history."""
    return f"{model} by {', '.join(settings)}"


class _NominalFailedError(Exception):
    pass


class _Sweeper:
    def __init__(
        self, workload: SweepWorkload, session: BoardSession, result: WorkloadResult, grid: Grid, rig: Station
    ) -> None:
        self._workload, self._session, self._result = workload, session, result
        self._grid, self._rig = grid, rig
        self._options, self._repeat = workload.options, session.run.options.repeat
        points = [Point(settings) for settings in grid.points]
        self._sweep = result.sweep = Sweep(grid.axes, points, ranked_by=self._options.rank)
        self._built: tuple[object, Package] | None = None
        self._done: dict[str, Point] = {}
        self._unconfirmed: list[Point] = []  # failures with no good nominal check after them

    def run(self) -> None:
        try:
            self._adopt(self._check_nominal("before", metered=True))
            self._resume()
            self._explore()
            self._check_nominal("after")
        except KeyboardInterrupt:
            self._result.notes.append("the same command resumes this sweep")
            raise
        except _NominalFailedError:
            return
        finally:
            for point in self._unconfirmed:
                doubt = f"seen as '{point.verdict}', but the bench was not shown to work afterwards"
                vars(point).update(vars(Point(point.settings, problem=doubt)))
            for point in self._sweep.points if self._unconfirmed else ():
                point.presumed = None
        self._rig.close()  # a control that cannot be restored leaves no margin to gate
        self._conclude()
        self._journal.discard()

    def _adopt(self, nominal: WorkloadResult) -> None:
        """The sweep's cases, layers and metrics are those of the nominal point."""
        result = self._result
        result.cases.extend(nominal.cases)
        result.metrics |= nominal.metrics
        result.not_checked += nominal.not_checked
        result.notes = list(dict.fromkeys(result.notes + nominal.notes))
        for name in ("board", "layers", "model_sha256", "compiler", "image_id", "toolchain"):
            setattr(result, name, getattr(nominal, name))

    def _resume(self) -> None:
        board = self._session.board
        assert board.variants
        bench = board.variants.bench
        settings = bench.environment.config.data["targets"][board.variants.target]
        self._journal = Journal(
            {
                "board": board.name,
                "bench": hashlib.sha256(repr(settings).encode()).hexdigest(),
                "setup": setup_of(self._result),
                "axes": [asdict(axis) for axis in self._grid.axes],
                "repeat": [self._repeat, self._options.edge_repeat],
                "energy": repr(self._options.energy),
            }
        )
        if self._options.restart:
            self._journal.discard()
        self._done = self._journal.read()
        if self._done:
            said = f"resumed a sweep that was stopped, with its {len(self._done):,} finished points"
            self._result.notes.append(said)
            self._session.announce(self._result, said)

    def _explore(self) -> None:
        sweep, options = self._sweep, self._options
        rows = edges.ordered_rows(sweep) if sweep.axes[-1].is_numeric else sweep.rows
        with self._session.run.options.progress(self._result.name, len(sweep.points)) as advance:
            if options.search:
                self._search(rows, advance)
            else:
                for point in sweep.points:
                    self._visit(point)
                    advance()
        for row in rows if options.edge_repeat else ():
            self._repeat_at_edges(row)

    def _search(self, rows: list[list[Point]], advance: Callable[[], None]) -> None:
        axis = self._sweep.axes[-1]
        values = sorted(axis.values)
        likeliest = axis.nominal if is_number(axis.nominal) else values[len(values) // 2]
        search = edges.EdgeSearch(len(values), values.index(min(values, key=lambda v: abs(v - likeliest))))
        for row in rows:

            def passes(position: int, row: list[Point] = row) -> bool:
                if (point := self._visit(row[position])).verdict is PointVerdict.NOT_RUN:
                    raise InputError(f"the search needs {settings_text(point.settings)}: {point.problem}")
                return point.works

            for point, works in zip(row, search.row(passes), strict=True):
                if point.verdict is PointVerdict.NOT_RUN:
                    point.presumed = "pass" if works else "fail"
                advance()

    def _repeat_at_edges(self, row: list[Point]) -> None:
        """An edge moves inwards until the point inside it passes every time."""
        repeated: set[int] = set()
        while beside := [
            p for pair in edges.neighbours_across_edges(row) for p in pair if id(p) not in repeated
        ]:
            repeated.add(id(point := beside[0]))
            if point.verdict not in (PointVerdict.HANG, PointVerdict.NO_BOOT):  # which have no rate
                self._visit(point, self._options.edge_repeat)

    def _visit(self, point: Point, passes: int = 0) -> Point:
        """With `passes`, again for an error rate. A failure once seen stands."""
        name = settings_text(point.settings)
        earlier = self._done.get(name)
        if earlier and earlier.figures.get("inferences", 0) >= passes * len(self._workload.inputs):
            vars(point).update(vars(earlier))
            return point
        seen = Point(point.settings)
        with step(f"point {name}"):
            self._measure(seen, self._grid.conditions(point.settings), max(passes, self._repeat))
        if earlier and earlier.fails and not seen.fails:
            seen = _with_earlier_failure(seen, earlier)
        vars(point).update(vars(seen))
        self._done[name] = seen
        if not point.fails:
            self._journal.add(point)
        elif not any(each is point for each in self._unconfirmed):
            self._unconfirmed.append(point)
        if len(self._unconfirmed) >= FAILURES_BETWEEN_CHECKS:
            self._check_nominal("during")
        return point

    def _measure(self, point: Point, conditions: Conditions, repeat: int) -> None:
        try:
            package = self._package_for(conditions)
        except InputError as error:  # such as a plan that does not fit
            point.problem = str(error)
        else:
            self._rig.visit(point, conditions, package, repeat, metered=True)

    def _package_for(self, conditions: Conditions) -> Package:
        """One that is known to build for the board. Controls have no say in it."""
        wanted = conditions.keys, conditions.options
        if not self._built or self._built[0] != wanted:
            spec = self._rig.spec_at(conditions)
            self._built = (
                wanted,
                PlanModule(self._workload.model.package(spec, conditions.options), spec).package,
            )
        return self._built[1]

    def _check_nominal(self, when: str, metered: bool = False) -> WorkloadResult:
        point, package = Point({}), self._package_for(Conditions())
        with step(f"nominal point, {when} the sweep"):
            result = self._rig.visit(point, Conditions(), package, self._repeat, metered)
        if point.verdict is PointVerdict.NOT_RUN:
            raise InputError(f"the nominal point cannot be run: {point.problem}")
        if point.fails:
            said = f"{point.verdict} at the nominal point {when} the sweep, so there is no margin"
            if result.verdict is not Verdict.FAIL:
                raise BenchError("nominal", f"{said}: {point.problem}")
            self._result.findings.append(Finding(summary=said, details=[str(point.problem)]))
            raise _NominalFailedError
        for each in self._unconfirmed:
            self._journal.add(each)
        self._unconfirmed = []
        return result

    def _conclude(self) -> None:
        sweep, result, axis = self._sweep, self._result, self._sweep.axes[-1]
        result.metrics["passing_points"] = sum(point.works for point in sweep.points)
        sweep.edges = edges.find_edges(sweep) if axis.is_numeric else []
        if result.metrics["passing_points"] and (found := edges.margin(sweep)):
            result.metrics["margin"], met_edge = found
            amount = f"{value_text(found[0])} {axis.unit}".strip()
            how_far = amount if met_edge else f"at least {amount}"
            result.notes.append(f"the margin of {axis.name} is {how_far} from {value_text(axis.nominal)}")
        elif sweep.edges:
            result.not_checked.append("the margin: no row has every other setting at its nominal value")
        for point in sweep.points:
            where, conditions = settings_text(point.settings), self._grid.conditions(point.settings)
            if point.verdict.failed and conditions.bench_is_nominal:
                summary = f"{point.verdict} at {where}, where the bench is nominal"
                result.findings.append(Finding(summary=summary, details=[str(point.problem)]))
            elif point.verdict is PointVerdict.NOT_RUN and point.problem:
                result.not_checked.append(f"{where}: {point.problem}")
        if not any(point.verdict is not PointVerdict.NOT_RUN for point in sweep.points):
            raise InputError(f"no point could be run: {sweep.points[0].problem}")
        if not result.metrics["passing_points"] and not result.findings:
            first = next(point for point in sweep.points if point.verdict.failed)
            seen = f"{first.verdict} at {settings_text(first.settings)}: {first.problem}"
            advice = "the nominal point passes, so sweep closer to it to find an edge"
            result.findings.append(Finding(summary="no point passed", details=[seen, advice]))
        self._tell_limits()

    def _tell_limits(self) -> None:
        result, board, points = self._result, self._session.board, self._sweep.points
        if any(loses_stated_timing(self._grid.conditions(point.settings)) for point in points):
            result.not_checked.append(
                "stall cycles and CPU windows away from the nominal bench: they are only measured"
            )
        if not board.power_driver_name:
            result.not_checked.append("starting from power-on at each point: the bench has no power switch")
        if presumed := sum(bool(point.presumed) for point in points):
            result.not_checked.append(
                f"{presumed:,} of the {len(points):,} points: the search presumes them from their edge"
            )
        if (rank := self._options.rank) and rank not in self._sweep.metric_names:
            result.not_checked.append(f"the ranking: no point measured {rank}")


def _with_earlier_failure(seen: Point, earlier: Point) -> Point:
    """The rate is that of the repeats alone."""
    problem = f"{earlier.problem}; it did not come again in the repeats"
    return Point(seen.settings, earlier.verdict, seen.figures, earlier.first_wrong_layer, problem)
