"""The manual's pages: their links, and the steps that they mark for a test (see docs/development.md)."""

import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from harness.children import Child
from testkit.data import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = r"^(?P<indent> *)```\w*\n(?P<block>.*?)^(?P=indent)```$"
_MARK = re.compile(rf"<!-- *test: *(?P<verb>\w*) *(?P<argument>[^\n]*?) *-->(?:\s*?{_FENCE})?", re.M | re.S)
_COMMAND_SECONDS = 600


@dataclass
class Command:
    text: str
    output: list[str] = field(default_factory=list)

    @property
    def status(self):
        stated = re.search(r"# status (\d+)", self.text)
        return int(stated[1]) if stated else 0


@dataclass
class File:
    name: str
    text: str
    mode: str


def steps_of(page):
    """The marked commands and files, in order. A mark counts only at the start of its line."""
    text, steps = page.read_text(), []
    for mark in _MARK.finditer(text):
        if text[: mark.start()].rpartition("\n")[2].strip():
            continue
        verb, argument = mark["verb"], mark["argument"]
        lines = [line.removeprefix(mark["indent"]) for line in (mark["block"] or "").splitlines()]
        if verb == "setup" and argument and not lines:
            steps.append(Command(argument))
        elif verb in ("file", "append") and argument and lines:
            steps.append(File(argument, "\n".join(lines) + "\n", "w" if verb == "file" else "a"))
        elif verb == "run" and not argument and lines and lines[0].startswith("$ "):
            steps += _commands(lines)
        else:
            raise AssertionError(f"{page.name}: {mark[0].splitlines()[0]} is not a mark with its block")
    return steps


def _commands(lines):
    commands = []
    for line in lines:
        if line.startswith("$ "):
            commands.append(Command(line[2:]))
        elif commands[-1].text.endswith("\\"):
            commands[-1].text += "\n" + line
        elif line.strip(" ."):
            commands[-1].output.append(line)
    return commands


def first_missing(expected, output):
    """The first expected line that is not in the output, in order. `...` stands for any text."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    for wanted in expected:
        pattern = ".*".join(re.escape(part.strip()) for part in " ".join(wanted.split()).split("..."))
        if not any(re.fullmatch(pattern, line) for line in lines):
            return wanted
    return None


class Reader:
    """Somebody who follows a page in an empty folder. `cd` and `export` last from command to command."""

    def __init__(self, scratch):
        self._scratch, self._folder = scratch, scratch / "work"
        self._folder.mkdir()
        (scratch / "exports").touch()
        unset = ("LG_", "PYTEST_", "GIT", "CI", "BRANCH_NAME")
        self._env = {name: value for name, value in os.environ.items() if not name.startswith(unset)} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "CLONE": str(ROOT),
            "COLUMNS": "200",
            "HIL_DATA": str(scratch),  # no downloads, and the same results on every machine
            "HIL_LOCKS": str(scratch / "locks"),
        }

    def follow(self, page):
        for step in steps_of(page):
            if isinstance(step, File):
                path = self._folder / step.name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open(step.mode) as file:
                    file.write(step.text)
                continue
            status, output = self._run(step.text)
            context = f"{page.name}: $ {step.text}\n{output}"
            assert status == step.status, f"status {status}, not {step.status}, in {context}"
            missing = first_missing(step.output, output)
            assert missing is None, f"no line {missing!r} in {context}"

    def _run(self, command):
        script = f'. "$0/exports"\ntrap \'export -p >"$0/exports"; pwd >"$0/folder"\' EXIT\n{command}'
        log = self._scratch / "output"
        with log.open("wb") as output:
            child = Child(
                ["bash", "-o", "pipefail", "-c", script, self._scratch],
                AssertionError,
                cwd=self._folder,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            ended = child.has_ended(_COMMAND_SECONDS)
            status = child.close(grace=0)
        assert ended, f"{command} did not end within {_COMMAND_SECONDS} s"
        self._folder = Path((self._scratch / "folder").read_text().rstrip("\n"))
        return status, log.read_text(errors="replace")


def broken_links(page):
    """The relative links whose file, or whose heading in it, does not exist."""
    prose = re.sub(r"`[^`\n]*`", "", _without_blocks(page))
    broken = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in _anchors(target)):
            broken.append(link)
    return broken


def _anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ +(.*)$", _without_blocks(page), re.M)
    counts = Counter(re.sub(r"[^\w\- ]", "", text.strip().lower()).replace(" ", "-") for text in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def _without_blocks(page):
    return re.sub(_FENCE, "", page.read_text(), flags=re.M | re.S)
