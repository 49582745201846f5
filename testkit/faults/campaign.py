"""Seeded faults, one to a run, and the rules that every run must keep whatever strikes it."""

import contextlib
import random
import time
from dataclasses import dataclass, field

from harness.inputs.sources import random_inputs
from harness.results.records import Verdict
from harness.workloads.models.golden import simulate
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.workload import ModelWorkload
from testkit.benches import DIGITS
from testkit.data import public_model
from testkit.faults.proxies import TO_BOARD, TO_HOST
from testkit.faults.rig import Rig

# Its inputs take several frames and its image goes over JTAG, yet an inference is short.
MODEL = "pretrainedResnet_quant"
INPUTS = 3
REPLY_TIMEOUT = 1.5


def _on_the_line(damage):
    def arm(rig, rng, strike, sizes):
        direction = rng.choice([TO_BOARD, TO_HOST])

        def action(data):
            strike()
            return damage(rig, rng, data)

        rig.line.at(direction, rng.randrange(sizes[direction]), action)

    return arm


def _passing(effect):
    def damage(rig, rng, data):
        effect(rig, rng)
        return data

    return _on_the_line(damage)


def _while_loading(command):
    def arm(rig, rng, strike, sizes):
        def action():
            strike()
            return rig.command(command) if command else True

        rig.command("power off")
        rig.probe.at(rng.randrange(sizes["probe"]), action)

    return arm


def _short_buffer(rig, rng, strike, sizes):
    def drop(data):
        if len(data) > 64:
            strike()
        return data[:64]

    rig.line.filters[rng.choice([TO_BOARD, TO_HOST])] = drop


def _boot_noise(rig, rng, strike, sizes):
    rig.command("power off")
    noise = rng.randbytes(rng.randrange(1, 3000))
    rig.line.at(TO_HOST, 0, lambda data: strike() or noise + data)


def _hung_npu(rig, rng, strike, sizes):
    rig.command("hang-npu")
    strike()


FAULTS = {
    "flipped bit": _on_the_line(lambda rig, rng, data: bytes([data[0] ^ 1 << rng.randrange(8)]) + data[1:]),
    "lost bytes": _on_the_line(lambda rig, rng, data: data[rng.choice([1, 1, 7, 500]) :]),
    "repeated bytes": _on_the_line(lambda rig, rng, data: data[: rng.choice([1, 1, 40, 5000])] + data),
    "noise at boot": _boot_noise,
    "stall": _passing(lambda rig, rng: rig.line.stall(rng.choice([0.1, 0.6, 1.3 * REPLY_TIMEOUT]))),
    "64-byte adapter": _short_buffer,
    "port vanishes": _passing(lambda rig, rng: rig.line.vanish(rng.uniform(0.05, 1))),
    "reset": _passing(lambda rig, rng: rig.command("reset")),
    "power loss": _passing(lambda rig, rng: rig.command("power off")),
    "hung firmware": _passing(lambda rig, rng: rig.command("hang-core")),
    "hung NPU": _hung_npu,
    "probe lost while loading": _while_loading(None),
    "reset while loading": _while_loading("reset"),
    "power loss while loading": _while_loading("power off"),
}


@dataclass
class Round:
    fault: str
    struck: bool = False
    verdict: Verdict = Verdict.NOT_RUN
    reported: bool = False  # the result shows a resend or a recovery
    seconds: float = 0
    violations: list[str] = field(default_factory=list)


class Campaign:
    """With a `defect` every input gives wrong tensors, and no fault may turn that into a pass."""

    def __init__(self, folder, defect=None):
        # The cycle counter crosses 2^32 during the first inference after each reset.
        self.rig = Rig(folder, defects=[defect] if defect else [], cycle_counter_start=2**32 - 3_000_000)
        self._defect = defect
        self._package = obtain_package(DIGITS if defect else public_model(MODEL))
        self._run(0, reply_timeout=10, npu_timeout=120)  # loads the board and compiles its loops
        loading = self.rig.probe.count
        before = dict(self.rig.line.counts)
        self._run(0, reply_timeout=10, npu_timeout=120)
        self._sizes = {way: count - before[way] for way, count in self.rig.line.counts.items()}
        self._sizes["probe"] = loading

    def play(self, fault, seed):
        played, rng = Round(fault), random.Random(seed)
        # On a wrong board the inputs are a small first part of the traffic, and diagnosis is the rest.
        share = rng.choice([1, 0.03, 0.01]) if self._defect else 1
        sizes = self._sizes | {way: int(self._sizes[way] * share) for way in (TO_BOARD, TO_HOST)}
        FAULTS[fault](self.rig, rng, lambda: setattr(played, "struck", True), sizes)
        started = time.monotonic()
        result, golden = self._run(seed, reply_timeout=REPLY_TIMEOUT, npu_timeout=0)
        played.seconds = time.monotonic() - started
        self.rig.disarm()
        played.verdict = result.verdict
        played.reported = bool(result.recoveries or (result.link and result.link.retries))
        played.violations = list(self._violations(fault, result, golden))
        return played

    def close(self):
        self.rig.close()

    def _run(self, seed, **board):
        inputs = random_inputs(self._package.input, INPUTS, seed)
        with self.rig.session(**board) as session:
            result = ModelWorkload("faulted", self._package, inputs).run(session)
        return result, list(simulate("golden", self._package, inputs).cases)

    def _violations(self, fault, result, golden):
        cases = list(result.cases)
        if [case.name for case in cases] != [case.name for case in golden]:
            yield "an input was lost or counted twice"
            return
        failed = sum(case.verdict is Verdict.FAIL for case in cases)
        for case, right in zip(cases, golden, strict=True):
            if case.verdict is Verdict.PASS and (self._defect or case.output != right.output):
                yield f"false pass of {case.name}"
        if fault == "hung NPU":
            if not failed:
                yield "false pass of a hang"
        elif not self._defect and result.verdict is Verdict.FAIL:
            yield f"blamed on the NPU: {[finding.summary for finding in result.findings]}"
        if result.bench_error and "wire log" not in result.bench_error:
            yield "a bench error left no wire log"


@contextlib.contextmanager
def campaign_in(folder, defect=None):
    with contextlib.closing(Campaign(folder, defect)) as campaign:
        yield campaign
