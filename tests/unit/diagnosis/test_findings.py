"""What a finding says about one failed job, and the files that come with it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harness.diagnosis.job_findings import diagnose_file, diagnose_job
from harness.jobs.build import build_job, memory_of
from harness.jobs.lift import valid_descriptors
from harness.jobs.raw import Segment, read_jobs, write_jobs
from harness.jobs.spec import LayerSpec, Place
from harness.npu.descriptor import Opcode
from harness.results.records import Verdict
from harness.results.workload import Kind
from harness.run.jobs import BoardJobs
from harness.sim.known_defects import known_defects
from harness.sim.layer import Defect
from harness.virtual.npu_defects import INVENTED_DEFECTS
from testkit.diagnosis import BareNpu, Slip, bare_session, board_spec, fails_on, size_of

CONV = LayerSpec(Opcode.CONV2D, h=7, w=7, cin=4, cout=24, kh=3, kw=3, tile_h=2, tile_w=3)
PADDED = CONV.changed(pad_top=1, pad_left=1, input0_zero=50)
POOL = LayerSpec(Opcode.GLOBAL_AVERAGE_POOL, h=2, w=2, cin=5, input0_data=np.array(40))
CLAMP = LayerSpec(Opcode.CLAMP, h=3, w=3, cin=4)


def job_of(*layers, name="job"):
    return build_job(name, layers, board_spec())


def finding_for(folder, board, *jobs):
    with bare_session(folder, board) as session, session.workload("jobs", Kind("jobs")) as result:
        checker = BoardJobs(session.scoreboard)
        case = [checker.check(job).case for job in jobs][-1]
        diagnose_job(session, result, jobs[-1], case, jobs[:-1])
    (finding,) = result.findings
    return finding, "\n".join([finding.summary, *finding.details])


class TileEdge(Defect):
    def output(self, layer, output, written):
        output[:, :: layer.descriptor.tile_w] ^= 16


@pytest.mark.slow
@pytest.mark.parametrize(
    ("defect", "layer", "words"),
    [
        ("stuck-lane", CONV, "are all in lane 5"),
        ("wrong-padding-value", PADDED, "reach into the padding"),
        ("clamp-off-by-one", CONV.changed(act_max=0, act_min=-9), "off by one (too high)"),
        ("corner-tile-unwritten", CONV, "48 of 600 bytes are left unwritten; the first at index 552"),
        ("write-past-end", CONV, "1 past the output's last byte"),
        ("line-crossing-store", CONV.changed(output=Place(4090, 4096)), "straight after a 4 KiB line"),
        ("stale-parameter-window", LayerSpec(Opcode.FULLY_CONNECTED, cout=530), "channels 512 to 529"),
        (TileEdge, CONV, "in the first column of a tile; differ only in bit 4"),
    ],
)
def test_the_pattern_is_named(tmp_path, defect, layer, words):
    _, text = finding_for(tmp_path, BareNpu([INVENTED_DEFECTS.get(defect, defect)()]), job_of(layer))
    assert words in text
    assert ("lane" in text) == (defect == "stuck-lane")


def test_the_first_wrong_layer_and_its_bytes_are_given(tmp_path):
    after = LayerSpec(Opcode.CLAMP, h=5, w=5, cin=24, chained=True)
    board = BareNpu([Slip(lambda layer: layer.opcode == Opcode.CONV2D, "flip")])
    finding, text = finding_for(tmp_path, board, job_of(CLAMP, CLAMP, CONV, after))
    assert "the first wrong layer of 4 is layer 2 (CONV2D)" in text
    assert "it survives a reset" in text
    wrong = finding.wrong_bytes
    assert (wrong.shape, wrong.count, wrong.indices) == ((5, 5, 24), 1, [599])
    assert wrong.actual[0] ^ wrong.expected[0] == 4


def test_cycles_are_put_down_to_layers(tmp_path):
    board = BareNpu([Slip(lambda layer: layer.opcode == Opcode.CONV2D, "active_cycles")])
    _, text = finding_for(tmp_path, board, job_of(CLAMP, CONV, CLAMP, CONV))
    assert "the difference comes from layer 1 (CONV2D) +8, layer 3 (CONV2D) +8\n" in text


def test_the_earlier_job_is_found_far_back(tmp_path):
    class Armed(Slip):
        """An ADD spoils the next pool, however much later."""

        def reset(self):
            self._job, self._armed = 1, False

        def load(self, layer):
            opcode = layer.descriptor.opcode
            self._strikes = self._armed and opcode == POOL.opcode
            self._armed = (self._armed or opcode == Opcode.ADD) and not self._strikes

    jobs = [job_of(CLAMP, name=f"job{n}") for n in range(30)]
    jobs[7] = job_of(LayerSpec(Opcode.ADD, w=3), name="culprit")
    finding, text = finding_for(tmp_path, BareNpu([Armed(None, "flip")]), *jobs, job_of(POOL))
    assert "it does not repeat" in text
    assert "the job fails only after culprit\n" in text
    assert size_of(Path(finding.reproducer)) == (2, 2)


def test_a_corrupt_upload_is_told_from_a_wrong_computation(tmp_path):
    job = job_of(CONV)
    stuck = valid_descriptors(job)[0].input0_base + 20

    class BadMemory(BareNpu):
        def write(self, address, data):
            super().write(address, data)
            self.memory.write(stuck, b"\x40")

    finding, _ = finding_for(tmp_path, BadMemory(), job)
    assert "memory does not hold what was sent" in finding.summary


def test_a_fault_that_is_not_raised_is_shrunk_too(tmp_path):
    job = job_of(LayerSpec(Opcode.FULLY_CONNECTED, cin=9, cout=9, weight_data=np.array(-128)))
    defects = ["weight-minus-128"]
    finding, _ = finding_for(tmp_path, BareNpu(known_defects(defects)), job)
    assert size_of(Path(finding.reproducer)) == (1, 1)
    assert fails_on(BareNpu(known_defects(defects)), Path(finding.reproducer))


@pytest.mark.slow
def test_dozens_of_failures_of_one_cause_cost_little(tmp_path):
    board = BareNpu([INVENTED_DEFECTS["stuck-lane"]()])
    jobs = [job_of(CONV.changed(cout=6 + n, seed=n), name=f"case{n}") for n in range(40)]
    with bare_session(tmp_path, board) as session:
        for job in jobs:
            with session.workload(job.name, Kind("conformance")) as result:
                diagnose_job(session, result, job, BoardJobs(session.scoreboard).check(job).case, [])
    assert len({finding.reproducer for result in session.run.results for finding in result.findings}) == 1
    assert all(len(result.findings) == 1 for result in session.run.results)
    assert board.runs < 400


def replayed(folder, board, jobs):
    write_jobs(path := folder / "jobs.jsonl", jobs)
    with bare_session(folder, board) as session, session.workload("jobs", Kind("jobs")) as result:
        checker = BoardJobs(session.scoreboard)
        result.cases.extend(checker.check(job).case for job in jobs)
        diagnose_file(session, result, path, use_board=True)
    assert result.verdict is Verdict.FAIL
    return result.findings


def test_a_line_that_reuses_memory_gets_a_reproducer_that_stands_alone(tmp_path):
    defects, job = ["stale-pool-sums"], job_of(POOL)
    (finding,) = replayed(tmp_path, BareNpu(known_defects(defects)), [job, replace(job, memory=())])
    assert size_of(Path(finding.reproducer)) == (2, 2)
    assert fails_on(BareNpu(known_defects(defects)), Path(finding.reproducer))
    assert not fails_on(BareNpu(), Path(finding.reproducer))


def test_a_line_that_expects_the_wrong_bytes_is_not_blamed_on_the_board(tmp_path):
    job = job_of(CLAMP)
    wrong = replace(job, expect=(Segment(job.expect[0].address, bytes(len(job.expect[0].data))),))
    (finding,) = replayed(tmp_path, BareNpu(), [wrong])
    assert "the simulator does not give what this line expects either" in finding.details
    assert finding.reproducer == str(tmp_path / "jobs.jsonl")


def read_memh(path):
    """By IEEE 1364: white space between words, // comments, and @ for a new address."""
    memory, address = {}, 0
    for word in " ".join(line.partition("//")[0] for line in path.read_text().splitlines()).split():
        if word.startswith("@"):
            address = int(word[1:], 16)
        else:
            memory[address], address = int(word, 16), address + 1
    return memory


def test_the_hex_files_hold_the_jobs_of_the_reproducer(tmp_path):
    finding, _ = finding_for(
        tmp_path, BareNpu(known_defects(["stale-pool-sums"])), job_of(POOL), job_of(POOL)
    )
    folder, jobs = Path(finding.reproducer).with_suffix(""), list(read_jobs(Path(finding.reproducer)))
    rows = [
        word for n, job in enumerate(jobs, 1) for word in (n, job.job_base, job.job_count, job.result_code)
    ]
    assert list(read_memh(folder / "jobs.hex").values()) == [1, 2, *rows]
    for number, job in enumerate(jobs, 1):
        for name, blocks in (("memory", job.memory), ("expect", job.expect)):
            memory = memory_of(blocks)
            bytes_ = {
                a: memory.read(a, 1)[0] for block in blocks for a in range(block.address, block.span.end)
            }
            assert read_memh(folder / f"{name}{number}.hex") == bytes_


def test_a_stray_write_into_another_tensor_is_traced_to_its_writer(tmp_path):
    victim = CLAMP.changed(output=Place(address=0x3810_0024))
    writer = CLAMP.changed(output=Place(address=0x3810_0000))
    board = BareNpu([INVENTED_DEFECTS["write-past-end"]()])
    finding, text = finding_for(tmp_path, board, job_of(victim, writer))
    assert "outside the tensor" in finding.summary
    assert "cut short" not in text
    assert size_of(Path(finding.reproducer)) == (1, 1)
