"""The scoreboard takes a defect model's word for whether it has changed a job's result."""

from collections import Counter
from itertools import islice

import pytest

from harness.jobs.build import memory_of
from harness.sim.known_defects import KNOWN_DEFECTS
from harness.sim.npu import Npu
from harness.workloads.fuzz.stream import JobStream
from testkit.diagnosis import board_spec


@pytest.mark.slow
def test_a_model_that_says_whether_it_has_shown_is_right():
    npus = [Npu(defects=[model()]) for model in KNOWN_DEFECTS.values() if model.exact]
    sound, said = Npu(), Counter()

    def run(npu, job):
        memory = memory_of(job.memory)
        return npu.run(memory, job.job_base, job.job_count), [memory.read(*one.span) for one in job.expect]

    for fuzzed in islice(JobStream(board_spec(), 0, can_reset=True), 200):
        right = run(sound, fuzzed.job)
        for npu in npus:
            (model,) = npu.defects
            model.has_shown = False
            differs = run(npu, fuzzed.job) != right
            assert model.has_shown in (None, differs), (model.name, fuzzed.job.name)
            said[model.name] += differs
    assert all(said[name] for name in ("stale-pool-sums", "pool-setup-from-previous", "macs-accumulate"))
