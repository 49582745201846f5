"""Sweeps and timed windows on one virtual board. docs/how-to/characterize.md runs the commands."""

import contextlib
import csv
import io
import json
import time
from itertools import groupby

import pytest

from harness.boards.instruments import ControlSpec, Meter
from harness.history.gate import GateOptions
from harness.history.store import History, default_path
from harness.inputs.options import InputOptions
from harness.inputs.selection import select_inputs
from harness.plugin.board import BoardUnderTest
from harness.report.exports import WRITERS
from harness.report.json_report import write_report
from harness.results.records import Verdict
from harness.run.run import Run, RunOptions
from harness.run.session import BoardSession
from harness.sweep import point as point_module
from harness.sweep.energy import EnergyMethod
from harness.sweep.meters import MeterReader
from harness.sweep.settings import SweptModel, parse_settings
from harness.sweep.workload import SweepOptions, SweepWorkload
from harness.workloads.models.plan import PlanModule
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, session_on
from testkit.instruments import SCPI_METER, logging_control, write_scpi_simulation


@pytest.fixture(scope="module")
def shared_board(tmp_path_factory):
    with session_on(tmp_path_factory.mktemp("sweep")) as session:
        yield session.board


class Bench:
    def __init__(self, board, monkeypatch):
        self.board, self.patch = board, monkeypatch.setattr
        self.folder = board.variants.bench.path.parent
        self.package = SweptModel(DIGITS).package(board.spec)
        self.inputs = select_inputs(self.package.inputs, None, 1, 0, InputOptions())
        self.visited, self.before_point = [], lambda point: None
        visit = point_module.Station.visit

        def watched(rig, point, *arguments, **keywords):
            self.visited += [point.settings] * bool(point.settings)
            self.before_point(point)
            return visit(rig, point, *arguments, **keywords)

        self.patch(point_module.Station, "visit", watched)

    def fit(self, **keys):
        self.patch(self.board, "spec", self.board.spec.model_copy(update=keys))

    @contextlib.contextmanager
    def session(self, **gate):
        with contextlib.closing(Run("test", RunOptions(gate=GateOptions(**gate)))) as self.run:
            yield BoardSession(self.board, self.run)

    def sweep(self, *settings, gate=None, **options):
        self.visited.clear()
        values, how = parse_settings(settings), SweepOptions(**options)
        with self.session(**gate or {}) as session:
            return SweepWorkload("digits", SweptModel(DIGITS), self.inputs, values, how).run(session)

    def energy(self, seconds=0.02, **gate):
        measure = EnergyMethod(seconds).on(self.board)
        with self.session(**gate) as session:
            return ModelWorkload("digits", self.package, self.inputs, measure=measure).run(session)

    def command(self, line):
        return self.board.strategy.power.process.command(line)

    def export(self, form):
        with History(default_path()) as history:
            return WRITERS[form](history.runs()[0], history.results(self.run.id))


@pytest.fixture
def bench(shared_board, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shared_board.strategy.power_on()
    bench = Bench(shared_board, monkeypatch)
    yield bench
    shared_board.strategy.target.activate(shared_board.strategy.power)
    bench.command("supply 1")
    bench.command("clock 72")
    shared_board.switch_off()


def verdicts(result):
    return [str(point.verdict) for point in result.sweep.points]


def test_each_way_to_fail_is_data_and_is_stored_and_exported(bench, tmp_path):
    result = bench.sweep("supply=0.7,0.75,0.8,0.9")
    assert verdicts(result) == ["no boot", "hang", "wrong values", "pass"]
    assert (result.verdict, result.metrics["margin"], result.metrics["passing_points"]) == ("pass", 0.1, 1)
    assert any("invented" in note for note in result.notes)
    wrong = result.sweep.points[2]
    assert f", {wrong.first_wrong_layer}) is the first of" in wrong.problem
    rows = list(csv.DictReader(io.StringIO(bench.export("sweep-csv"))))
    assert [row["verdict"] for row in rows] == verdicts(result)
    assert (rows[2]["supply"], rows[2]["first_wrong_layer"]) == ("0.8", wrong.first_wrong_layer)
    write_report(path := tmp_path / "report.json", result.verdict, [result])
    last = json.loads(path.read_text())["points"][-1]
    assert (last["settings"], last["verdict"]) == ({"supply": 0.9}, "pass")
    assert last["figures"]["active_cycles"] == result.cases.golden["active_cycles"].median


def test_the_search_finds_the_same_edge_in_under_a_third_of_the_points(bench):
    settings = "clock=72,80,88", "supply=0.82:1.04:0.02"
    whole, found = bench.sweep(*settings), bench.sweep(*settings, search=True)
    assert len(bench.visited) < len(whole.sweep.points) / 3
    assert len({edge.passes_at for edge in whole.sweep.edges}) > 2
    assert (found.sweep.edges, found.metrics) == (whole.sweep.edges, whole.metrics)
    assert verdicts(found).count("not run") == len(whole.sweep.points) - len(bench.visited)


def test_repeating_finds_a_rare_error_and_moves_the_edge(bench):
    setting = "supply=0.83,0.846,0.86"
    result = bench.sweep(setting, edge_repeat=12)
    assert verdicts(result) == ["wrong values", "wrong values", "pass"]
    assert bench.visited.count({"supply": 0.846}) == bench.visited.count({"supply": 0.86}) == 2
    rare, clean = (point.figures for point in result.sweep.points[1:])
    assert 0 < rare["errors_per_inference"] < 0.5
    assert (clean["errors_per_inference"], clean["inferences"]) == (0, 12)
    assert clean["error_rate_bound"] == pytest.approx(1 - 0.05 ** (1 / 12))


def test_the_gate_follows_the_margin(bench, tmp_path):
    gate = {"baseline": tmp_path / "baseline.json"}
    assert bench.sweep("supply=0.9,1", gate=gate | {"update_baseline": True}).verdict is Verdict.PASS
    bench.before_point = lambda point: bench.command(f"clock {100 if point.settings else 72}")
    [finding] = bench.sweep("supply=0.9,1", gate=gate).findings
    assert "margin 0.10 -> 0" in finding.summary
    other_points = bench.sweep("supply=1", gate=gate)
    assert "regressions: margin was not compared: the cases differ" in other_points.not_checked


def test_a_sweep_in_which_no_point_passes_fails_and_has_no_margin(bench):
    result = bench.sweep("supply=0.8")
    assert (result.verdict, result.findings[0].summary) == (Verdict.FAIL, "no point passed")
    assert "margin" not in result.metrics


def test_a_stated_clock_that_the_board_does_not_follow_is_no_passing_point(bench):
    result = bench.sweep("NpuBoard.npu_hz=72e6,288e6")
    assert verdicts(result) == ["pass", "wrong values"]
    assert "not at its stated npu_hz of 288 MHz" in result.sweep.points[1].problem


def test_a_bench_that_is_broken_before_or_after_gives_no_margin(bench):
    bench.fit(controls={"heat": ControlSpec(**logging_control("heat"))})
    bench.command("supply 0.8")
    before = bench.sweep("heat=6,7")
    assert "wrong values at the nominal point before" in before.findings[0].summary
    assert not bench.visited

    bench.command("supply 1")
    bench.before_point = lambda point: point.settings == {"heat": 7} and bench.command("supply 0.5")
    after = bench.sweep("heat=6,7")
    assert "no boot at the nominal point after" in after.bench_error
    assert (after.verdict, verdicts(after)) == (Verdict.ERROR, ["pass", "not run"])
    assert "margin" not in before.metrics | after.metrics
    assert (bench.folder / "log").read_text().split()[-2:] == ["heat=5", "heat=1"]


def test_a_clock_that_ignores_its_control_is_a_fault_of_the_bench(bench):
    stuck = {"command": "true {value}", "clock": "npu_hz", "unit": "MHz", "min": 1, "max": 200, "nominal": 72}
    bench.fit(controls={"clock": ControlSpec(**stuck)})
    assert "did not follow its control" in bench.sweep("clock=144").bench_error


def test_a_stopped_sweep_restores_its_controls_and_resumes_with_what_was_confirmed(bench):
    def stop(point):
        if point.settings == {"supply": 0.7}:
            raise KeyboardInterrupt

    bench.before_point = stop
    with pytest.raises(KeyboardInterrupt):
        bench.sweep("supply=0.9,0.8,0.7")
    assert bench.energy(0.001).verdict is Verdict.PASS, "the supply is still low"
    bench.before_point = lambda point: None
    assert verdicts(bench.sweep("supply=0.9,0.8,0.7")) == ["pass", "wrong values", "no boot"]
    assert bench.visited == [{"supply": 0.8}, {"supply": 0.7}]
    assert not list(default_path().parent.glob("sweeps/*"))


def test_a_compiler_option_that_gives_wrong_values_fails_the_run(bench):
    bench.before_point = lambda point: bench.command(f"supply {0.8 if point.settings else 1}")
    [finding] = bench.sweep("arena=tight").findings
    assert finding.summary == "wrong values at arena=tight, where the bench is nominal"


def test_a_test_sweeps_a_key_of_the_bench_file_and_gets_its_board_back(bench):
    with bench.session() as session:
        board = BoardUnderTest(session, "test", strict=True)
        result = board.sweep(DIGITS, {"VirtualBoard.read_latency": [1, 12]}, random=1)
    quick, slow = (point.figures for point in result.sweep.points)
    assert verdicts(result) == ["pass", "pass"]
    assert quick["dma_stall_cycles"] == 0 < slow["dma_stall_cycles"]
    assert any("stall cycles and CPU windows away from" in text for text in result.not_checked)


def test_the_invented_meter_gives_the_energy_of_the_jobs_and_the_gate_follows_it(bench, tmp_path):
    result = bench.energy(baseline=tmp_path / "baseline.json", update_baseline=True)
    cycles, whole = (result.cases.measured[name].median for name in ("active_cycles", "inference_cycles"))
    assert result.metrics["energy_microjoules"] == pytest.approx(cycles * (150e-6 + 2000 / 72e6), 1e-5)
    assert result.metrics["inferences_per_second"] == pytest.approx(24e6 / whole, 0.02)
    assert any("no official result" in note for note in result.notes)
    assert "npu_hil_energy_microjoules{" in bench.export("openmetrics")
    assert '"meter_milliwatts:npu","milliwatts"' in bench.export("csv")
    bench.command("supply 1.1")
    assert "energy_microjoules" in bench.energy(baseline=tmp_path / "baseline.json").findings[0].summary


def test_meters_are_read_while_the_board_works_and_the_link_is_silent(bench):
    write_scpi_simulation(bench.folder)
    bench.fit(meters={"core": Meter(**SCPI_METER), "io": Meter(**SCPI_METER | {"volts": 2.0})})
    events, write, read = [], bench.board.wire.write, MeterReader.read
    bench.patch(bench.board.wire, "write", lambda data: (events.append(None), write(data)))
    bench.patch(MeterReader, "read", lambda meter: events.append(bench.command("energy")) or read(meter))
    bench.patch("harness.sweep.energy.WINDOWS", 1)
    metrics = bench.energy(1).metrics
    # Between two requests, the invented counter shows that the board was at work from reading to reading.
    silences = [set(between) for is_reading, between in groupby(events, bool) if is_reading]
    assert max(map(len, silences)) > 4
    assert (metrics["meter_milliamperes:core"], metrics["power_milliwatts"]) == (25, 25 * (1.2 + 2))
    assert metrics["energy_microjoules"] == pytest.approx(80_000 / metrics["inferences_per_second"], 1e-4)


def test_a_reading_that_ends_after_the_window_does_not_count(bench):
    bench.fit(meters={"slow": Meter(command="true", measures="power")})
    opened = []

    def read(meter):
        deadline = time.monotonic() + 60
        while opened and not bench.board.strategy.console.serial.in_waiting:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        opened.append(True)
        return 1.0

    bench.patch(MeterReader, "read", read)
    result = bench.energy()
    assert "no reading within the window" in result.bench_error
    assert not result.recoveries


@pytest.mark.parametrize(
    ("trouble", "message"),
    [("supply 0.83", "are not the same as the first"), ("hang-npu", "inference 0: the NPU hung")],
)
def test_an_inference_that_goes_wrong_only_in_a_window_is_a_failure(bench, trouble, message):
    repeat = PlanModule.repeat
    bench.patch(PlanModule, "repeat", lambda *arguments: bench.command(trouble) and repeat(*arguments))
    result = bench.energy()
    assert message in result.findings[0].summary
    assert "energy_microjoules" not in result.metrics


def test_a_window_that_repeats_a_wrong_output_is_a_failure(bench):
    repeat = PlanModule.repeat

    def with_other_input(plan, board, *arguments):
        board.write(plan.input_address, bytes(plan.package.input_bytes))
        return repeat(plan, board, *arguments)

    bench.patch(PlanModule, "repeat", with_other_input)
    assert "the output differs" in bench.energy().findings[0].summary
