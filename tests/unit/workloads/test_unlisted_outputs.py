"""A line of raw jobs cannot hide a wrong output by leaving it out of `expect`."""

from dataclasses import replace

import numpy as np
import pytest

from harness.jobs.raw import Segment, write_jobs
from harness.virtual.npu_defects import INVENTED_DEFECTS
from harness.workloads.jobs.golden import replay_on_simulator
from harness.workloads.jobs.replay import JobsWorkload
from harness.workloads.models.as_job import model_job
from harness.workloads.models.packages import obtain_package
from testkit.benches import DIGITS
from testkit.diagnosis import BareNpu, bare_session, board_spec

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("listed_bytes", [0, 1])
def test_they_are_compared_with_the_simulator_s(tmp_path, listed_bytes):
    job = model_job("j", obtain_package(DIGITS), np.arange(64, dtype=np.int8), board_spec())
    expect = (Segment(job.expect[0].address, job.expect[0].data[:1]),)[:listed_bytes]
    write_jobs(path := tmp_path / "jobs.jsonl", [replace(job, expect=expect)])
    for defects, verdict in [((), "pass"), ([INVENTED_DEFECTS["stuck-lane"](0)], "fail")]:
        with bare_session(tmp_path, BareNpu(defects)) as session:
            assert JobsWorkload("j", path).run(session).verdict == verdict
    assert "1 of the jobs do not list" in replay_on_simulator(path).not_checked[0]
