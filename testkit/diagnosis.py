"""A board with no core and no link: the simulated NPU and its memory, which makes diagnosis quick to test."""

import contextlib
import zlib
from types import SimpleNamespace

import yaml

from harness.bench.board import NpuAge
from harness.boards.spec import BoardSpec
from harness.folders import FIRMWARE
from harness.jobs.lift import valid_descriptors
from harness.jobs.raw import read_jobs
from harness.link.reports import JobReport
from harness.results.records import BoardInfo, LinkTraffic
from harness.run.jobs import BoardJobs, SimulatedJobs
from harness.run.run import Run, RunOptions
from harness.run.scoreboard import Scoreboard
from harness.run.session import BoardSession
from harness.run.shadow import filled
from harness.sim.known_defects import BankStallsAccumulate, ControlDefect, UndrivenFaultAddress
from harness.sim.layer import Defect, HangError
from harness.sim.memory import SparseMemory
from harness.sim.npu import Npu
from harness.virtual.npu_backend import NPU_DEFECTS

# The others lie in starting and stopping, in a field that is never compared, or behind another defect.
_APART = {
    defect.name for defect in (*ControlDefect.__subclasses__(), UndrivenFaultAddress, BankStallsAccumulate)
}
JOB_DEFECTS = [name for name in NPU_DEFECTS if name not in _APART]


def board_spec(**changes):
    port = FIRMWARE / "boards" / "retrosoc-mini"
    facts = yaml.safe_load((port / "board.yaml").read_text())
    return BoardSpec(port=port, memory_latency={"read": 1, "write": 1}, **facts | changes)


class BareNpu:
    name = "bare"
    info = BoardInfo(name=name, kind="virtual")
    simulation = seed = open_twin = None
    missing_wires = "the bench has no reset line and no power switch"

    def __init__(self, defects=(), can_reset=True, **spec):
        self.spec, self.can_reset = board_spec(**spec), can_reset
        self.npu, self.memory = Npu(defects=defects), SparseMemory()
        self.npu_age = NpuAge(int(can_reset), 0)
        self.runs = 0
        wire = SimpleNamespace(traffic=LinkTraffic(), save_log=lambda path: None)
        self.wire = wire

    def connect(self):
        """It is always up."""

    def forget_state(self):
        """It keeps none."""

    def elf_of(self, image_id):
        return None

    def take_violations(self):
        return []

    def explain(self, error):
        return error

    def read(self, address, size):
        return self.memory.read(address, size)

    def read_each(self, spans):
        return [self.read(*span) for span in spans]

    def write(self, address, data):
        self.memory.write(address, data)

    def fill(self, span, pattern):
        self.write(*filled(span, pattern))

    def digests(self, spans):
        return [zlib.crc32(self.read(*span)) for span in spans]

    def run_job(self, base, count, max_cycles, writes=()):
        for write in writes:
            self.write(*write)
        self.runs += 1
        self.npu_age = self.npu_age._replace(jobs=self.npu_age.jobs + 1)
        return JobReport(self.npu.run(self.memory, base, count))

    def reset(self):
        if self.can_reset:
            self.npu.reset()
            self.npu_age = NpuAge(self.npu_age.resets + 1, 0)

    def recover_npu(self):
        self.reset()
        return "the reset line" if self.can_reset else None


@contextlib.contextmanager
def bare_session(folder, board):
    with contextlib.chdir(folder):
        run = Run("test", RunOptions())
    with contextlib.closing(run):
        yield BoardSession(board, run)


def fails_on(board, path):
    jobs = BoardJobs(Scoreboard(board))
    return any(jobs.check(job).case.problems for job in read_jobs(path))


def fails_on_simulator(path):
    jobs = SimulatedJobs()
    return any(jobs.check(job).case.problems for job in read_jobs(path))


def size_of(path):
    """A reproducer's descriptors, and the bytes that they put out."""
    layers = [layer for job in read_jobs(path) for layer in valid_descriptors(job)]
    return len(layers), sum(layer.oh * layer.ow * layer.cout for layer in layers)


class Slip(Defect):
    """Where a descriptor meets `condition`: flip a bit of the last output, hang, or add 8 to a counter."""

    def __init__(self, condition, effect, only_in_job=None):
        self._condition, self._effect, self._only_in_job = condition, effect, only_in_job

    def reset(self):
        self._job = 1

    def load(self, layer):
        self._strikes = self._condition(layer.descriptor) and self._only_in_job in (None, self._job)
        if self._strikes and self._effect == "hang":
            raise HangError

    def output(self, layer, output, written):
        if self._strikes and self._effect == "flip":
            output[-1, -1, -1] ^= 4

    def counters(self, layer, counters):
        if self._strikes and self._effect in counters._fields:
            return counters._replace(**{self._effect: getattr(counters, self._effect) + 8})
        return counters

    def result(self, result):
        self._job += 1
        return result
