"""The checks of one input leave the board quick enough, by its modelled time."""

from harness.inputs.sources import random_inputs
from harness.link.protocol import BITS_PER_BYTE
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import SLOW_CORE, one_inference, session_on, virtual_target
from testkit.data import public_model

INPUTS = 4


def test_a_kws_input_takes_under_100_ms_behind_wait_states(tmp_path):
    package = obtain_package(model := public_model("kws_ref_model"))
    with session_on(tmp_path, virtual_target(SLOW_CORE)) as session:
        result = ModelWorkload("kws", package, random_inputs(package.input, INPUTS, 0)).run(session)
        answer, spec = one_inference(session, model), session.board.spec
    assert result.verdict == "pass"
    wire_seconds = result.link.wire_bytes / INPUTS * BITS_PER_BYTE / spec.baud
    assert answer.call_cycles / spec.core_hz + wire_seconds < 0.1
    assert answer.windows["input_copy_cycles"] < 80_000
