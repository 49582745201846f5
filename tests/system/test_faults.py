"""A short fault campaign, and the troubles that other benches have reported."""

import contextlib
import logging
import time

import pytest

from harness.inputs.sources import random_inputs
from harness.results.records import Verdict
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS, session_on
from testkit.data import public_model
from testkit.faults.campaign import FAULTS, MODEL, campaign_in
from testkit.faults.proxies import TO_BOARD, TO_HOST
from testkit.faults.rig import Rig

SEED = 1


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    with campaign_in(tmp_path_factory.mktemp("campaign")) as campaign:
        yield campaign


@pytest.fixture
def rig(campaign):
    campaign.rig.command("power off")
    yield campaign.rig
    campaign.rig.disarm()


def run(session, model=DIGITS, count=2):
    package = obtain_package(model)
    return ModelWorkload("model", package, random_inputs(package.input, count, 0)).run(session)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_run_survives(campaign, fault):
    played = campaign.play(fault, SEED)
    assert played.struck and not played.violations
    assert played.verdict is (Verdict.FAIL if fault == "hung NPU" else Verdict.PASS)
    assert played.reported or fault in ("noise at boot", "stall", "repeated bytes")


def test_no_fault_turns_a_wrong_answer_into_a_pass(tmp_path):
    with campaign_in(tmp_path, "stuck-lane") as campaign:
        rounds = [campaign.play(fault, SEED) for fault in ("flipped bit", "port vanishes")]
    assert [(r.struck, r.verdict, r.violations) for r in rounds] == [(True, Verdict.FAIL, [])] * 2


def test_a_second_run_loads_nothing(rig):
    with rig.session() as session:
        run(session, public_model(MODEL))
    probe_bytes = rig.probe.count
    with rig.session() as session:
        assert run(session, public_model(MODEL)).verdict is Verdict.PASS
        assert (session.board.strategy.loads, session.board.strategy.image.fresh) == (0, False)
    assert rig.probe.count == probe_bytes


def test_the_previous_image_is_replaced_not_judged(rig):
    """After https://github.com/zephyrproject-rtos/zephyr/pull/42482"""
    with rig.session(defines={"PREVIOUS": 1}) as session:
        run(session)
        previous = session.board.strategy.image.id
    with rig.session() as session:
        assert run(session).verdict is Verdict.PASS
        assert session.board.strategy.runner.hello().image_id == session.board.strategy.image.id != previous


def test_an_old_image_never_passes_when_loading_does_not_reach_its_board(rig, tmp_path):
    """After https://github.com/zephyrproject-rtos/zephyr/pull/57447"""
    with rig.session(defines={"PREVIOUS": 1}) as session:
        run(session)
    with contextlib.closing(Rig(tmp_path, powered=True)) as neighbour:
        crossed = rig.target(switches=False)
        crossed["resources"]["NetworkCmsisDapProbe"]["port"] = neighbour.probe.port
        with session_on(tmp_path, crossed) as session:
            result = run(session)
    assert result.verdict is Verdict.ERROR and "on one board?" in result.bench_error
    assert result.cases.verdicts == {Verdict.NOT_RUN: 2}


def test_a_port_that_is_not_there_yet_is_waited_for(rig):
    """After https://github.com/zephyrproject-rtos/zephyr/pull/98937"""
    rig.line.vanish(1.5)
    time.sleep(0.2)
    with rig.session() as session:
        result = run(session)
    assert (result.verdict, result.recoveries) == (Verdict.PASS, [])


def test_a_failed_load_names_its_stage_and_leaves_a_log(rig):
    """After https://github.com/zephyrproject-rtos/zephyr/pull/47820"""
    with rig.session(switches=False, reply_timeout=0.5) as session:
        result = run(session)
    assert result.verdict is Verdict.ERROR and result.bench_error.startswith("jtag-idcode: ")
    assert "trying a debug reset" in session.path_for("wire.log").read_text()


def test_noise_at_boot_is_skipped_and_logged(rig, caplog):
    """After https://github.com/ARMmbed/mbed-os/issues/7511"""
    rig.line.at(TO_HOST, 0, lambda data: b"\xff\xffU-Boot\0" + data)
    with caplog.at_level(logging.INFO, "harness.link"), rig.session() as session:
        assert run(session).verdict is Verdict.PASS
    assert r"\xff\xffU-Boot" in caplog.text


def test_short_frames_need_no_resend_on_a_64_byte_adapter(rig):
    """After https://github.com/contiki-ng/contiki-ng/issues/1365"""
    longest = []
    rig.line.filters[TO_BOARD] = lambda data: longest.append(len(data)) or data[:64]
    with rig.session(frame_bytes=32) as session:
        result = run(session)
    assert (result.verdict, result.recoveries) == (Verdict.PASS, []) and 32 < max(longest) <= 64


def test_the_cycle_counter_crosses_32_bits_within_a_run(rig):
    """After https://github.com/google/CFU-Playground/pull/165"""
    with rig.session() as session:
        session.board.connect()
        before, _ = session.board.strategy.runner.clocks()
        result = run(session, public_model(MODEL), 8)
        after, _ = session.board.strategy.runner.clocks()
    assert result.verdict is Verdict.PASS and max(result.cases.measured["npu_wait_cycles"].counts) < 10**6
    assert after > max(before, 2**32)


def test_one_corrupt_byte_in_4000_costs_only_resends(rig):
    def corrupt(data):
        start = rig.line.counts[TO_BOARD] - len(data)
        return bytes(byte ^ 0x10 * ((start + index) % 4001 == 0) for index, byte in enumerate(data))

    rig.line.filters[TO_BOARD] = corrupt
    with rig.session() as session:
        result = run(session, public_model(MODEL), 8)
    assert (result.verdict, result.recoveries) == (Verdict.PASS, []) and result.link.retries >= 4
