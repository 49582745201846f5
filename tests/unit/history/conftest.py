import os

import pytest

from harness.history.store import History, default_path
from testkit.history_samples import commit

_OF_A_CI = ("GITHUB_", "CI_", "BUILDKITE_", "CHANGE_", "BRANCH_NAME")


@pytest.fixture
def history(tmp_path, monkeypatch):
    """An empty history in a new repository, which is the current folder."""
    for name in [name for name in os.environ if name.startswith(_OF_A_CI)]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    commit(tmp_path)
    with History(default_path()) as opened:
        yield opened
