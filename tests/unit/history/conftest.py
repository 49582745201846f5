import pytest

from harness.history.store import History, default_path
from testkit.history_samples import commit


@pytest.fixture
def history(tmp_path, monkeypatch):
    """An empty history in a new repository, which is the current folder."""
    monkeypatch.chdir(tmp_path)
    commit(tmp_path)
    with History(default_path()) as opened:
        yield opened
