"""For the project's own tests: the `slow` marker, and the check for test data and tools."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from testkit.data import MissingDataError

TESTS = Path(__file__).parent / "tests"
IN_CI = os.environ.get("CI", "").lower() in ("1", "true")
TOOLS = (
    "git",
    "gcc",
    "openocd",
    "gdb-multiarch",
    "qemu-system-riscv32",
    "ser2net",
    "verilator",
    "g++",
    "make",
)
NO_DATA = "needs other people's models or inputs: set HIL_DATA as docs/development.md describes"

# A shell starts background jobs with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(TESTS / "system"):
            item.add_marker("slow")


def pytest_runtest_setup(item):
    """Slow tests drive other people's programs. One message names all that are missing."""
    if item.get_closest_marker("slow") and (missing := [tool for tool in TOOLS if not shutil.which(tool)]):
        pytest.fail(f"not on PATH: {', '.join(missing)}; `./run test` installs them", pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test whose data is missing is skipped, except in CI, where it fails with the cause."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(MissingDataError) and not IN_CI:
        report.outcome, report.longrepr = "skipped", ("conftest.py", None, NO_DATA)
    return report
