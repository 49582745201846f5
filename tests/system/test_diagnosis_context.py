"""Whether a failure is diagnosed on the board depends on how the run ended, not on the caller's state."""

from pathlib import Path

import pytest

from harness.inputs.sources import random_inputs
from harness.plugin.board import BoardUnderTest
from harness.workloads.models import MODEL
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.run import ModelStream
from testkit.benches import DIGITS, session_on, virtual_target


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    target = virtual_target(virtual={"defects": ["stuck-lane"]})
    with session_on(tmp_path_factory.mktemp("stuck"), target) as session:
        yield session


def test_a_model_run_inside_an_except_block_is_shrunk_to_a_reproducer(session):
    try:
        raise KeyError("the user's own")
    except KeyError:
        with pytest.raises(pytest.fail.Exception, match="shrunk to"):
            BoardUnderTest(session, "test", strict=False).run_model(DIGITS, random=1)
    assert Path(session.run.results[-1].findings[0].reproducer).is_file()


def test_after_ctrl_c_a_failure_is_reported_without_using_the_board(session):
    package, ages = obtain_package(DIGITS, "separate"), []

    def interrupt():
        ages.append(session.board.npu_age)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), session.workload("digits", MODEL) as result:
        ModelStream(session, result, package).run(random_inputs(package.input, 2, 0), interrupt)
    assert [finding.reproducer for finding in result.findings] == [None]
    assert [session.board.npu_age] == ages
