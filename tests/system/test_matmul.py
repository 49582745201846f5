"""board.matmul on boards that are right, defective and unreliable."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from harness.errors import BenchError
from harness.npu.descriptor import Span
from harness.plugin.board import BoardUnderTest
from harness.results.records import Verdict
from harness.suite.matmul import SHAPES, Shape, random_operands, reference
from harness.workloads.jobs.replay import JobsWorkload
from testkit.benches import session_on, virtual_target

MEASURED_RTL = Path(__file__).parents[2] / "examples" / "boards" / "measured-rtl.yaml"


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """With every defect of the RTL and a data cache, but waivers only for those that no shape avoids."""
    target = yaml.safe_load(MEASURED_RTL.read_text())["targets"]["measured-rtl"]
    target["resources"]["NpuBoard"] |= {
        "known_defects": ["macs-accumulate", "power-on-fault"],
        "cache": "zicbom",
    }
    target["resources"]["VirtualBoard"] |= {"cache": "zicbom"}
    with session_on(tmp_path_factory.mktemp("matmul"), target) as session:
        yield session


def multiply(session, shape):
    x, w, settings = random_operands(shape)
    tile_m, tile_n = shape.tile or (None, None)
    run = BoardUnderTest(session, "test", strict=True).matmul(x, w, **settings, tile_m=tile_m, tile_n=tile_n)
    assert np.array_equal(run.y, reference(x, w, **settings))
    return run


@pytest.mark.parametrize("shape", [*SHAPES[:-1], Shape(513, 4, 33, 9, tile=(257, 33))], ids=str)
def test_no_shape_trips_a_defect_of_the_rtl(session, shape):
    result = multiply(session, shape).result
    assert set(result.cases.waived) <= {"macs-accumulate"}
    assert not result.not_checked


def test_weights_and_inputs_go_to_the_board_once(session):
    run = multiply(session, Shape(40, 1000, 48, 128, lowest_weight=1, tile=(8, 16)))
    assert (run.jobs, run.tile) == (15, (8, 16))
    assert 88_000 < run.result.link.wire_bytes < 88_000 + run.jobs * 1500
    (case,) = run.result.cases
    assert case.output == run.y.ravel().tolist()
    assert run.cycles == case.golden_counters.active_cycles
    assert run.macs_per_cycle == run.result.metrics["macs_per_cycle"] == 40 * 1000 * 48 / run.cycles


def test_operands_are_sent_again_after_a_bench_fault(session, monkeypatch):
    run_job, calls = session.board.run_job, []

    def failing_once(base, *arguments):
        calls.append(base)
        if len(calls) == 4:
            session.board.fill(Span(0x3800_0000, 0x10000), 0)
            raise BenchError("link", "cut")
        return run_job(base, *arguments)

    monkeypatch.setattr(session.board, "run_job", failing_once)
    assert len(multiply(session, Shape(40, 9, 16, 5, tile=(8, 8))).result.recoveries) == 1


def test_a_hang_is_a_failure_and_the_board_goes_on(session):
    session.board.connect()
    multiply(session, SHAPES[0])
    session.board.strategy.power.process.command("hang-npu")
    with pytest.raises(pytest.fail.Exception, match=r"hung|hang"):
        multiply(session, SHAPES[0])
    multiply(session, SHAPES[0])


def test_wrong_values_guards_and_cycles_fail_with_a_reproducer(tmp_path):
    defects = ["stuck-lane", "write-past-end", "slow-1-percent"]
    with session_on(tmp_path, virtual_target(virtual={"defects": defects})) as session:
        with pytest.raises(pytest.fail.Exception):
            multiply(session, SHAPES[1])
        (result,) = session.run.results
        values, stored, cycles = result.cases.failures[0].problems[:3]
        assert values.startswith("rows 0-4, columns 0-11: 5 of 60 elements differ; at [0, 5], expected")
        assert "6 of 208 bytes differ" in stored
        assert "cycles" in cycles
        assert JobsWorkload("again", Path(result.findings[0].reproducer)).run(session).verdict is Verdict.FAIL
