"""pytest as a user runs it. labgrid's plug-in cannot be nested, so each run is a process."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from harness.history.store import History


@dataclass
class Outcome:
    folder: Path
    status: int
    text: str

    @property
    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    @property
    def junit(self):
        """Each test's name, with its failure, error or skip."""
        return {
            case.get("name"): [part.tag for part in case if part.tag != "properties"]
            for case in ElementTree.parse(self.folder / "junit.xml").iter("testcase")
        }

    @property
    def workloads(self):
        return [(each["board"]["name"], each["name"], each["verdict"]) for each in self.report["workloads"]]

    @property
    def history(self):
        with History(self.folder / ".hil/history.sqlite", create=False) as history:
            [run] = history.runs()
            return run.verdict, sorted(
                (r.key.board, r.key.workload, r.verdict) for r in history.results(run.id)
            )


def run_pytest(folder, *arguments, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("LG_", "PYTEST_"))}
    env |= {"CI": "", "HIL_DATA": str(folder), "HIL_LOCKS": str(folder / "locks")} | variables
    command = [sys.executable, "-m", "pytest", "--junitxml=junit.xml", "--hil-json=report.json", *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    text = done.stdout + done.stderr
    assert "Traceback" not in text, text
    assert "INTERNALERROR" not in text, text
    return Outcome(folder, done.returncode, text)
