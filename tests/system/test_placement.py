"""A plan's parts in the memories of a virtual board that differ, and the core's traffic beside a job."""

import contextlib
import re
from pathlib import Path

import pytest
import yaml

from harness.boards.placement import PARTS, Placement
from harness.boards.ports import load_spec
from harness.bringup.calibration.run import calibrate
from harness.diagnosis.investigation import Investigation
from harness.errors import InputError
from harness.inputs.options import InputOptions
from harness.inputs.several import open_for
from harness.inputs.sources import random_inputs
from harness.npu.descriptor import Span
from harness.results.records import Verdict
from harness.workloads.models import traffic
from harness.workloads.models.as_job import model_job
from harness.workloads.models.packages import MADE_TIGHT, obtain_placed
from harness.workloads.models.plan import PlanModule
from harness.workloads.models.run import ModelStream
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGIT_INPUTS, DIGITS, SLOW_CORE, session_on, virtual_target
from testkit.data import public_model

OWN = {"sram": {"read": 2, "write": 3}, "flash": {"read": 40, "read_gap": 7}}
STATED = {"read": 12, "write": 6, "memories": OWN}
VIRTUAL = {"read_latency": 12, "write_latency": 6, "latencies": OWN}
PSRAM = {"memories": {"psram": {"base": 0x4000_0000, "size": 32 << 20}}}
EVERYWHERE = "arena=sram,weights=flash,params=sram,code=flash"


@contextlib.contextmanager
def board_with(folder, board=None, **virtual):
    target = virtual_target({"memory_latency": STATED} | SLOW_CORE | (board or {}), VIRTUAL | virtual)
    with contextlib.chdir(folder), session_on(folder, target) as session:
        yield session


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with board_with(tmp_path_factory.mktemp("placement")) as opened:
        yield opened


def package_of(places, busy=None, model=DIGITS, arena="tight", cache="none"):
    return obtain_placed(model, arena, load_spec({"cache": cache}), None, Placement.of(places, busy, "test"))


def run(session, package, count=2):
    return ModelWorkload("model", package, random_inputs(package.input, count, 0)).run(session)


def passing(session, package):
    result = run(session, package)
    assert result.verdict is Verdict.PASS, said(result)
    return result


def undiagnosed_failure(session, package):
    with session.workload("model", ModelWorkload.kind) as result:
        stream = ModelStream(session, result, package, diagnose=False)
        stream.run(random_inputs(package.input, 1, 0), lambda: None)
    assert result.verdict is Verdict.FAIL
    return result


def last_case(result):
    return list(result.cases)[-1]


def said(result):
    problems = [problem for case in result.cases for problem in case.problems]
    findings = (line for one in result.findings for line in (one.summary, *one.details))
    return "\n".join([*problems, *findings, str(result.bench_error)])


def test_each_part_lies_where_it_was_put_and_takes_that_memorys_time(session):
    spec, package = session.board.spec, package_of(EVERYWHERE)
    plan = PlanModule(package, spec)
    starts = plan.bases._asdict() | {"code": plan.address("execute")}
    assert all(spec.memories[package.placement.parts[p]].span.contains(Span(starts[p], 1)) for p in PARTS)

    usual, moved = (last_case(passing(session, each)) for each in (package_of(None), package))
    assert moved.output == usual.output
    assert moved.counters.dma_stall_cycles == moved.golden_counters.dma_stall_cycles
    assert moved.counters.dma_stall_cycles != usual.counters.dma_stall_cycles
    assert moved.cpu["softmax_cycles"] == moved.golden_cpu["softmax_cycles"] < usual.cpu["softmax_cycles"]
    assert session.board.read(plan.bases.weights, 64) == package.weights[:64]


def test_the_flash_is_written_only_where_it_differs_and_what_it_held_is_kept(session):
    first, second = package_of("params=flash"), package_of("weights=flash")
    passing(session, first)
    notes = passing(session, second).notes
    (copy,) = (note.rpartition(" is in ")[2] for note in notes if "held" in note)
    assert Path(copy).read_bytes().startswith(first.params)
    assert not any("sectors" in note for note in passing(session, second).notes)


def test_the_arena_of_kws_fits_the_sram_and_its_weights_do_not_fit_beside_it(session):
    kws = public_model("kws_ref_model")
    passing(session, package_of("arena=sram,code=sram", model=kws))
    with pytest.raises(InputError, match=r"sram has 28,672 bytes free.*the arena and the weights$"):
        PlanModule(package_of("arena=sram,weights=sram", model=kws), session.board.spec)
    by_default = package_of("arena=sram", model=kws, arena="separate")
    assert (by_default.arena_bytes, by_default.warnings[-1]) == (
        package_of(None, model=kws).arena_bytes,
        MADE_TIGHT,
    )


def test_code_that_leaves_no_room_is_refused_after_the_build():
    small = load_spec({"layout": {"fast": {"base": 0x3000_0400, "size": 0x7C00}}})
    with pytest.raises(InputError, match=r"sram has 1,024 bytes free.*the code"):
        PlanModule(package_of("code=sram"), small)


def test_a_memory_that_is_slower_than_stated_fails_only_a_plan_that_uses_it(tmp_path):
    with board_with(tmp_path, latencies=OWN | {"flash": {"read": 41, "read_gap": 7}}) as session:
        passing(session, package_of("arena=sram"))
        assert "dma_stall_cycles" in said(run(session, package_of("weights=flash"), 1))


@pytest.mark.parametrize(
    ("defect", "memory", "where"),
    [
        ("write-past-end", "sram", "changed the 64 bytes after its output"),
        ("damages-weights", "sram", "stray write at 0x3000.* in the weights"),
        ("write-40-past-end", "psram", "stray write at 0x4000.* 40 bytes past the output"),
    ],
)
def test_the_npus_stray_writes_are_found_in_other_memories(tmp_path, defect, memory, where):
    with board_with(tmp_path, PSRAM, defects=[defect], psram=True) as session:
        placement = Placement(arena=memory, weights=memory)
        package = obtain_placed(DIGITS, "separate", session.board.spec, None, placement)
        assert re.search(where, said(undiagnosed_failure(session, package)))


def test_the_diagnosis_of_one_failure_is_not_taken_for_damage_to_the_plan(tmp_path, monkeypatch):
    """Its raw job uses the same SRAM. These two inputs fail in different ways."""
    package, diagnosed = package_of("code=sram,arena=sram"), []
    monkeypatch.setattr(Investigation, "report", lambda self, failure, **_: diagnosed.append(failure))
    inputs = open_for(DIGIT_INPUTS, package.inputs, InputOptions(limit=2))
    with board_with(tmp_path, defects=["stuck-lane"]) as session:
        result = ModelWorkload("model", package, inputs).run(session)
    assert len(diagnosed) == 2, said(result)
    assert model_job("job", package, inputs[0].data, session.board.spec).job_base >> 16 == 0x3000


def test_every_free_byte_of_the_sram_is_watched(session):
    """All but the workspace's own fields, which the plan changes."""
    plan = PlanModule(package_of("arena=sram,params=sram,code=sram", "sram"), session.board.spec)
    guards, whole = plan.guards, plan.image.symbols["hil_plan"]
    each_input = [
        guards.descriptors,
        *guards.sources,
        *guards.outputs,
        *guards.poisoned,
        *plan.package.source_spans,
    ]
    spans = [block.span for block in plan.unchanging] + [plan.traffic.buffer]
    spans += [Span(plan.bases.arena + span.address, span.size) for span in each_input]
    unwatched = set(range(0x3000_0000, 0x3000_7000)).difference(*(range(s.address, s.end) for s in spans))
    assert unwatched <= set(range(plan.bases.arena + plan.package.arena_bytes, whole.end))
    assert len(unwatched) <= 128


@pytest.mark.parametrize(("places", "costs"), [(None, True), ("arena=sram,weights=sram,params=sram", False)])
def test_traffic_leaves_the_bytes_exact_and_costs_a_job_that_shares_its_memory(session, places, costs):
    quiet, busy = (passing(session, package_of(places, memory)) for memory in (None, "sdram"))
    assert [case.digests for case in busy.cases] == [case.digests for case in quiet.cases]
    added = last_case(busy).counters.active_cycles - last_case(quiet).counters.active_cycles
    assert last_case(busy).cpu["traffic_accesses"] > 0
    assert (added > 0) == costs
    assert busy.metrics["traffic_cost_cycles"] == pytest.approx(added, abs=40)


def test_traffic_goes_past_a_cache(tmp_path):
    with board_with(tmp_path, {"cache": "zicbom"}, cache="zicbom") as session:
        result = passing(session, package_of("arena=sram,code=sram", "sdram", cache="zicbom"))
    assert last_case(result).cpu["traffic_accesses"] > 0


def test_a_wrong_word_of_the_cores_own_traffic_fails_the_run(session, monkeypatch):
    start = traffic.Traffic.start

    def spoil(self, board):
        start(self, board)
        board.write(self.buffer.address + 8, b"\x03")

    monkeypatch.setattr(traffic.Traffic, "start", spoil)
    assert "the core's traffic left" in said(undiagnosed_failure(session, package_of(None, "sdram")))


def test_traffic_hides_neither_a_slow_memory_nor_a_slow_npu(session, tmp_path):
    package = package_of(None, "sdram")
    with board_with(tmp_path, read_latency=13) as slow:
        assert "without traffic: dma_stall_cycles" in said(run(slow, package, 1))
    descriptors, spec = PlanModule(package, session.board.spec).descriptors, session.board.spec
    golden = last_case(passing(session, package_of(None))).golden_counters
    measured = golden._replace(active_cycles=golden.active_cycles + 501)
    measured = measured._replace(dma_stall_cycles=golden.dma_stall_cycles + 500)
    nearest = traffic.nearest_under_traffic(measured, golden, descriptors, spec)
    assert nearest == measured._replace(active_cycles=measured.active_cycles - 1)


def test_calibration_finds_each_memorys_latency(tmp_path):
    with board_with(tmp_path, {"memory_latency": None}) as session:
        assert yaml.safe_load(calibrate(session)["memory_latency"].value) == STATED
        assert session.run.results[-1].verdict is Verdict.PASS
