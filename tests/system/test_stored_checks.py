"""The history also keeps what no workload tells: a test's own failed assertion, and `hil doctor`."""

from harness.history.store import History
from testkit.benches import DIGIT_INPUTS, DIGITS, hil, write_bench
from testkit.history_samples import hil as read
from testkit.history_samples import model_result, store
from testkit.pytest_runs import run_pytest

TESTS = """
import os, pytest

def test_budget(board):
    assert os.environ["MENDED"], "over the budget"

def test_gives_up(board):
    pytest.fail("no digit came out")

def test_disagrees(board):
    board.run_model(os.environ["MODEL"], inputs=os.environ["INPUTS"], limit=1, min_top1=1)

def test_fine(board):
    pass
"""


def test_a_failed_assertion_is_stored_with_its_test_and_message_and_then_its_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test_own.py").write_text(TESTS)
    bench = "--lg-env", write_bench(tmp_path).name
    failed = run_pytest(tmp_path, *bench, MENDED="", MODEL=str(DIGITS), INPUTS=str(DIGIT_INPUTS))
    names = ["digits", "test_own.py::test_budget[virtual]", "test_own.py::test_gives_up[virtual]"]
    assert (failed.status, failed.history) == (1, ("fail", [("virtual", name, "fail") for name in names]))
    for text in (read("history", "show"), read("export", "--format", "markdown")):
        assert "over the budget" in text and "no digit came out" in text

    run_pytest(tmp_path, *bench, "-k", "budget or fine", MENDED="yes")
    assert f"{names[1]} on virtual (virtual): fail -> pass" in read("history", "compare")
    assert "test_fine" not in read("history", "show")


def test_doctor_is_stored_and_does_not_stand_in_for_the_tests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with History(tmp_path / ".hil/history.sqlite") as history:
        store(history, model_result())
    assert hil(tmp_path, "doctor", "--defect", "jtag-open").status == 3
    shown = read("history", "show")
    assert "doctor on virtual (virtual): error" in shown and "jtag-idcode" in shown
    assert "kws" in read("export", "--format", "markdown")
