from pathlib import Path

import pytest

from harness.errors import InputError
from harness.report.dashboard import results
from harness.report.dashboard.site import write_site
from testkit.history_samples import failed_result, model_result, store

SITE = Path("site")


def contents():
    return {path: path.read_bytes() for path in SITE.rglob("*") if path.is_file()}


def test_a_rebuild_drops_its_old_data_and_keeps_other_files(history, tmp_path):
    store(history, failed_result(tmp_path / "job.jsonl"))
    write_site(history, SITE)
    (SITE / "CNAME").write_text("ours")
    (SITE / "hil-dashboard/page-9-0.data.js").write_text("stale")
    write_site(history, SITE)
    assert sorted(path.name for path in SITE.iterdir()) == ["CNAME", "hil-dashboard", "index.html"]
    assert b"stale" not in contents().values()


@pytest.mark.parametrize("name", ["index.html", "hil-dashboard/notes.txt"])
def test_the_files_of_another_site_are_not_replaced(history, name):
    store(history, model_result())
    (SITE / name).parent.mkdir(parents=True)
    (SITE / name).write_text("theirs")
    with pytest.raises(InputError, match="not written by"):
        write_site(history, SITE)
    assert contents() == {SITE / name: b"theirs"}


def test_a_failed_build_leaves_the_old_site(history, monkeypatch):
    def fill_disk(*_):
        raise OSError(28, "No space left on device")

    store(history, model_result())
    write_site(history, SITE)
    before = contents()
    monkeypatch.setattr(results, "pages", fill_disk)
    with pytest.raises(InputError, match="No space left"):
        write_site(history, SITE)
    assert contents() == before


def test_a_branch_without_runs_is_refused(history):
    store(history, model_result())
    with pytest.raises(InputError, match="no runs of branch mian"):
        write_site(history, SITE, "mian")
