"""Runs of `hil run` in this process, each with one fault, on a virtual board that outlives them."""

import contextlib
import io
import json
import math
import os
import random
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from typer.testing import CliRunner

from harness.bench import virtual_drivers
from harness.cli.app import app
from harness.cli.ending import explain
from harness.workloads.models.packages import obtain_package
from harness.workloads.models.run import ModelStream
from testkit.benches import DIGIT_INPUTS, DIGITS, write_bench
from testkit.data import ROOT
from testkit.faults.rig import Rig
from testkit.mutations.stages import STAGES

INPUTS = 16
# A resend or a line less moves the CPU's time a little, and a report of that is true.
TIME_SHARE = 0.05
_RESULTS = ("name", "verdict", "output", "predicted", "label", "digests")


class Outcome(NamedTuple):
    fault: str  # empty if it found nothing to strike
    status: int
    false_pass: bool


class Trial:
    """What a fault needs to put itself into one run."""

    inputs = INPUTS

    def __init__(self, seed, folder, order):
        self._seed, self.folder, self._order = seed, folder, order
        self.random = self.same_random()
        self.patches = contextlib.ExitStack()
        self.detail, self.changed = None, False
        # Other code may compute the same in other cycles, of the NPU or of the CPU, and truly report that.
        self.same_counters = self.same_times = True

    def same_random(self):
        """For a function that is called again, and must make the same choice."""
        return random.Random(self._seed)

    def wrap(self, owner, name, wrapper):
        real = getattr(owner, name)
        self.patches.enter_context(patch.object(owner, name, lambda *a, **k: wrapper(real, *a, **k)))

    def struck(self, detail="", *, changed=False):
        """`changed` is for a fault that is a wrong result in itself, whatever the report says."""
        self.detail, self.changed = detail, changed

    def order_npu_fault(self, kind):
        layers = len(obtain_package(DIGITS).descriptors)
        self._order.write_text(
            json.dumps({"kind": kind, "seed": self.random.getrandbits(32), "layers": layers})
        )


class Trials:
    def __init__(self, folder):
        self._folder, self._order = folder, folder / "order.json"

        def faulty_board(_, *arguments):
            return [sys.executable, "-m", "testkit.mutations.npu", str(self._order), *arguments]

        with (
            patch.object(virtual_drivers, "python_module", faulty_board),
            patch.dict(os.environ, PYTHONPATH=str(ROOT)),
        ):
            self._rig = Rig(folder)
        self._bench = write_bench(folder, virtual=self._rig.target(reply_timeout=5, npu_timeout=5))
        self._sound, self.said = None, ""

    def close(self):
        self._rig.close()

    def control(self):
        """A run with no fault, which shows that the next red run is its own fault's doing."""
        _, report, trial = self._run("", lambda trial: None)
        self._sound = self._sound or report
        assert report and not self._differs(report, trial), self.said

    def outcome(self, stage, kind, seed):
        status, report, trial = self._run(f"{stage} {kind} {seed}", STAGES[stage][kind][1])
        if trial.detail is None:
            return Outcome("", status, False)
        false_pass = not status and (trial.changed or self._differs(report, trial))
        fault = f"{stage}: {kind}, seed {seed}" + (f" ({trial.detail})" if trial.detail else "")
        return Outcome(fault, status, false_pass)

    def _run(self, seed, put_in):
        """The report is None unless the status is 0."""
        with tempfile.TemporaryDirectory(dir=self._folder) as name, contextlib.chdir(name):
            trial, struck = Trial(seed, Path(name), self._order), self._order.with_suffix(".struck")
            trial.order_npu_fault(None)
            struck.unlink(missing_ok=True)
            command = ["run", DIGITS, "--inputs", DIGIT_INPUTS, "--limit", INPUTS, "--lg-env", self._bench]
            with trial.patches:
                # Shrinking a failure takes long, and comes after the verdict.
                trial.wrap(ModelStream, "_diagnose", lambda *_: None)
                put_in(trial)
                status, self.said = _hil([*map(str, command), "--json", "report.json"])
            if struck.exists():
                trial.struck(struck.read_text(), changed=True)
            return status, None if status else json.loads(Path("report.json").read_text()), trial

    def _differs(self, report, trial):
        keys = (*_RESULTS, "counters") if trial.same_counters else _RESULTS
        ours, sound = (
            [[case.get(key) for key in keys] for case in one["cases"]] for one in (report, self._sound)
        )
        if ours != sound or report["top1"] != self._sound["top1"]:
            return True
        if trial.same_counters and report["workloads"][0]["layers"] != self._sound["workloads"][0]["layers"]:
            return True
        return trial.same_times and not all(
            math.isclose(case["cpu"][window], cycles, rel_tol=TIME_SHARE)
            for case, right in zip(report["cases"], self._sound["cases"], strict=True)
            for window, cycles in right["cpu"].items()
        )


def _hil(arguments):
    """The exit status and the output. The command's `main` would also take over this process's signals."""
    done = CliRunner().invoke(app, arguments)
    if isinstance(done.exception, SystemExit | None):
        return done.exit_code, done.output
    with contextlib.redirect_stderr(io.StringIO()) as message:
        return explain(done.exception), done.output + message.getvalue()
