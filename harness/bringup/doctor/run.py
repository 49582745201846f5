"""Running the checks in order."""

import contextlib
import time
from collections.abc import Callable

from harness.bench.board import Board
from harness.bringup.doctor.checks import Checks, NotRunError
from harness.errors import BenchError
from harness.results.records import Case, Verdict
from harness.results.workload import Kind, WorkloadResult
from harness.toolchain.firmware import port_warnings

DOCTOR = Kind("doctor", gated=False)
# Given a check's name, its verdict (None if it was not reached) and what there is to say of it.
Show = Callable[[str, Verdict | None, str], None]


def run_checks(board: Board, write_flash: bool = False, show: Show = lambda *_: None) -> WorkloadResult:
    """Each check that was reached is a case."""
    result = WorkloadResult(name=DOCTOR.name, kind=DOCTOR, board=board.info)
    started = time.monotonic()
    with contextlib.closing(Checks(board, write_flash)) as checks:
        for name, check in checks.in_order().items():
            if result.bench_error:
                show(name, None, "")
                continue
            verdict, text = _attempt(board, check)
            result.cases.append(Case(name=name, verdict=verdict, problems=[text] * (verdict != Verdict.PASS)))
            if verdict is Verdict.ERROR:
                result.bench_error = f"{name}: {text}"
            else:
                (result.notes if verdict is Verdict.PASS else result.not_checked).append(f"{name}: {text}")
            show(name, verdict, text)
    result.notes += port_warnings(board.spec)
    result.board, result.seconds = board.info, time.monotonic() - started
    return result


def _attempt(board: Board, check: Callable[[], str]) -> tuple[Verdict, str]:
    try:
        return Verdict.PASS, check()
    except NotRunError as reason:
        return Verdict.NOT_RUN, str(reason)
    except BenchError as error:
        return Verdict.ERROR, board.explain(error).message.replace("; try `hil doctor`", "")
