"""Models from end to end on the virtual board, and that each check of a run can fail."""

from collections import Counter
from dataclasses import replace

import pytest

from harness.errors import InputError
from harness.inputs.options import InputOptions
from harness.inputs.sources import open_inputs, random_inputs
from harness.results.records import Verdict
from harness.workloads.jobs.replay import JobsWorkload
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.plan import PlanModule
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, session_on, virtual_target
from testkit.data import STATELESS_MODELS, measurements_file, public_data, public_model


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with session_on(tmp_path_factory.mktemp("models")) as session:
        yield session


def run(session, target=DIGITS, count=2, plan="separate", **options):
    package = obtain_package(target, plan)
    return ModelWorkload("model", package, random_inputs(package.input, count, 0), **options).run(session)


def run_on(tmp_path, board=None, plan="separate", **virtual):
    with session_on(tmp_path, virtual_target(board, virtual)) as session:
        return run(session, plan=plan)


def problems(result):
    assert result.verdict is Verdict.FAIL, result
    return "\n".join(problem for case in result.cases for problem in case.problems)


@pytest.mark.parametrize("model", STATELESS_MODELS)
def test_a_public_model_passes_with_nothing_left_unchecked(session, model):
    result = run(session, public_model(model))
    assert (result.verdict, result.not_checked, result.recoveries) == (Verdict.PASS, [], [])
    assert [layer.measured for layer in result.layers] == [layer.golden for layer in result.layers]
    for case in result.cases:
        assert len(case.digests) == len(result.layers)
        assert case.golden_cpu.items() <= case.cpu.items() and case.golden_cpu["input_copy_cycles"] > 0


def test_upstreams_package_runs_as_it_is_with_its_t_head_instructions(session):
    package = obtain_package(public_data("upstream-package/kws"))
    result = ModelWorkload(
        "kws", package, open_inputs(public_data("inputs/kws"), package.input, InputOptions())
    ).run(session)
    assert (result.verdict, result.cases.correct, len(result.cases)) == (Verdict.PASS, 11, 20)
    assert {case.counters.active_cycles for case in result.cases} == {1_268_566}
    assert all(len(case.digests) == 11 for case in result.cases)


def test_every_job_measured_on_the_rtl_passes_on_the_board(session):
    result = JobsWorkload("vectors", measurements_file("vectors.jsonl")).run(session)
    assert result.cases.verdicts == {Verdict.PASS: 137}


def test_a_plan_that_is_on_the_board_is_not_loaded_again(session):
    run(session)
    loads = session.board.strategy.loads
    assert run(session).verdict is Verdict.PASS
    assert session.board.strategy.loads == loads


class FlippingInputs:
    """Flips one bit on the board once the plan is loaded and the first input is asked for."""

    notes = class_names = ()
    needs_class_names, labels = False, Counter()

    def __init__(self, session, inputs, address):
        self._board, self._inputs, self._address = session.board, inputs, address

    def __len__(self):
        return len(self._inputs)

    def __iter__(self):
        self._board.write(self._address, bytes([self._board.read(self._address, 1)[0] ^ 0x40]))
        yield from self._inputs


def run_flipped(session, offset):
    package = replace(obtain_package(DIGITS), reference=None)  # whose check would ask for the inputs first
    address = PlanModule(package, session.board.spec).bases.weights + offset(package)
    return ModelWorkload(
        "flipped", package, FlippingInputs(session, random_inputs(package.input, 4, 0), address)
    ).run(session)


def test_one_flipped_weight_bit_turns_the_run_red_and_the_next_run_mends_it(session):
    assert "layer 0" in problems(run_flipped(session, lambda package: 33))
    assert run(session).verdict is Verdict.PASS


def test_a_flipped_bit_that_no_output_shows_turns_the_run_red_too(session):
    result = run_flipped(session, lambda package: len(package.weights) - 1)  # a spare lane
    assert result.cases.verdicts == {Verdict.PASS: 4} and result.verdict is Verdict.FAIL


def test_a_board_one_percent_slower_is_red_unless_the_board_allows_it(tmp_path):
    assert "+1.00%" in problems(run_on(tmp_path, defects=["slow-1-percent"]))
    allowed = run_on(tmp_path, {"tolerance": {"compute_cycles": 2}}, defects=["slow-1-percent"])
    assert allowed.verdict is Verdict.PASS


@pytest.mark.parametrize("plan", ["separate", "tight"])
def test_a_wrong_layer_is_found_although_the_output_is_right(tmp_path, plan):
    result = run_on(tmp_path, plan=plan, defects=["single-rounding"])
    assert any(case.problems and not any("output" in text for text in case.problems) for case in result.cases)
    assert "whose bytes differ" in problems(result)


def test_stall_cycles_are_checked_only_where_a_latency_is_stated(tmp_path):
    assert "dma_stall_cycles" in problems(run_on(tmp_path, read_latency=9))
    stated = run_on(tmp_path, {"memory_latency": {"read": 9, "write": 4}}, read_latency=9, write_latency=4)
    assert (stated.verdict, stated.not_checked) == (Verdict.PASS, [])
    unstated = run_on(tmp_path, {"memory_latency": None, "cpu_model": None}, read_latency=9)
    assert unstated.verdict is Verdict.PASS
    assert [text.partition(":")[0] for text in unstated.not_checked] == ["stall cycles", "CPU windows"]


def test_cpu_windows_are_checked(tmp_path):
    assert "softmax_cycles: 0" in problems(run_on(tmp_path, defects=["cycle-counter-stopped"]))


def test_a_plan_too_large_for_the_board_is_refused_before_it_is_powered(tmp_path):
    small = {"layout": {"module": {"base": 0x3910_0000, "size": 0x10000}}}
    with session_on(tmp_path, virtual_target(small)) as session:
        with pytest.raises(InputError, match="too large for the board's memory"):
            run(session, public_model("vww_96_int8"))
        assert session.board.strategy.resets == 0


def test_a_listed_psram_is_started_and_a_missing_one_is_named(tmp_path):
    listed = {"memories": {"psram": {"base": 0x4000_0000, "size": 0x200_0000}}}
    with session_on(tmp_path, virtual_target(listed, {"psram": True})) as session:
        session.board.connect()
        session.board.write(0x4000_0100, b"kept")
        assert session.board.read(0x4000_0100, 4) == b"kept"
    assert "the PSRAM does not become ready" in run_on(tmp_path, listed).bench_error
