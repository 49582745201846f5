"""A board's known defects. A difference is waived only where their models predict that very difference."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar
from weakref import WeakKeyDictionary, proxy

from harness.bench.board import NpuAge
from harness.errors import InputError
from harness.npu.descriptor import ALIGNMENT, DESCRIPTOR_BYTES, Descriptor, Opcode, pack_descriptors
from harness.npu.encoding import ADD_PARAM_BYTES, pack_add_params
from harness.npu.result import IDEAL_MEMORY, Counters, JobResult, ResultCode
from harness.results.records import Case, Verdict
from harness.results.workload import WorkloadResult
from harness.run.board import JobBoard
from harness.run.counters import HANG_MARGIN_CYCLES
from harness.sim.known_defects import KNOWN_DEFECTS, known_defects
from harness.sim.memory import SparseMemory
from harness.userfiles import unknown_name

if TYPE_CHECKING:
    from harness.sim.npu import Npu

Forecast = TypeVar("Forecast")

_NOT_SENT = "not sent because of known defect "
_SETTLING_BYTES = 1024
_BY_BOARD: "WeakKeyDictionary[JobBoard, Waivers]" = WeakKeyDictionary()


class Ruling(NamedTuple, Generic[Forecast]):
    expected: Forecast  # what the board must have done; the caller compares
    defects: list[str]  # those that make it differ from the specification


class Waivers:
    """A simulator with the listed defects, which follows the board's NPU from job to job."""

    def __init__(self, board: JobBoard) -> None:
        listed = board.spec.known_defects
        for name in listed:
            if name not in KNOWN_DEFECTS:
                raise InputError(
                    f"board {board.name}: known_defects: {unknown_name('defect', name, KNOWN_DEFECTS)}"
                )
        self._board = proxy(board)
        self._inexact = [name for name in KNOWN_DEFECTS if name in listed and not KNOWN_DEFECTS[name].exact]
        self._exact = [name for name in KNOWN_DEFECTS if name in listed and KNOWN_DEFECTS[name].exact]
        self._mirror: Npu
        self._age: NpuAge | None = None
        self.withdrawn: list[str] = []  # listed, but the board has done right where they should have shown

    def __bool__(self) -> bool:
        """Whether any difference can be waived."""
        return bool(self._exact)

    def obstacle(self, descriptors: Sequence[Descriptor]) -> str | None:
        """Why nothing could be concluded from this job, which may also hang."""
        for name in self._inexact:
            if KNOWN_DEFECTS[name].meets_condition(descriptors):
                return f"{_NOT_SENT}{name}: {KNOWN_DEFECTS[name].condition}"
        return None

    def catch_up(self) -> Descriptor | None:
        """Before each job. Returns the descriptor that the NPU ran last."""
        from harness.sim.npu import Npu  # loads numba

        age = self._board.npu_age
        if age != self._age:
            self._mirror = Npu(self._board.spec.latency or IDEAL_MEMORY, known_defects(self._exact))
            if not age.fresh:
                self._run_settling_job()
            self._age = self._board.npu_age
        return self._mirror.previous

    def rule(
        self, forecast: "Callable[[Npu], Forecast]", fits: Callable[[Forecast], bool]
    ) -> Ruling[Forecast]:
        """After each job. `forecast` runs it on a simulator, and `fits` says whether the board did that."""
        for kept in _most_first(self._exact):
            after = self._mirror_with(kept)
            expected = forecast(after)
            if fits(expected):
                ruling = Ruling(expected, self._responsible(forecast, expected, kept))
                self.withdrawn += [name for name in self._exact if name not in kept]
                self._exact, self._mirror, self._age = list(kept), after, self._board.npu_age
                return ruling
        self.lose_track()
        expected = forecast(self._mirror_with(self._exact))
        return Ruling(expected, self._responsible(forecast, expected, self._exact))

    def lose_track(self) -> None:
        """The last job left the NPU in a state that no model tells."""
        self._age = None

    def _mirror_with(self, names: Collection[str]) -> "Npu":
        twin = self._mirror.copy()
        twin.defects = tuple(defect for defect in twin.defects if defect.name in names)
        return twin

    def _responsible(
        self, forecast: "Callable[[Npu], Forecast]", expected: Forecast, names: Sequence[str]
    ) -> list[str]:
        needed = list(names)
        for name in names:
            others = [other for other in needed if other != name]
            if forecast(self._mirror_with(others)) == expected:
                needed = others
        return needed

    def _run_settling_job(self) -> None:
        """Bring an NPU whose past is unknown into a known state, without a reset.

        The job is not judged: an NPU that cannot run it fails the one that follows.
        """
        base = self._board.spec.layout.module.span.end - _SETTLING_BYTES
        image, memory = _settling_job(base), SparseMemory()
        memory.write(base, image)
        self._mirror.run(memory, base, 2)
        # It multiplies nothing, so any MACs that it reports are those of the past.
        macs = self._board.run_job(base, 2, HANG_MARGIN_CYCLES, [(base, image)]).result.counters.useful_macs
        for defect in self._mirror.defects:
            defect.result(JobResult(result_code=ResultCode.DONE, counters=Counters(useful_macs=macs)))


def waivers_of(board: JobBoard) -> Waivers:
    """One for each board, as its NPU keeps state from one activity to the next."""
    if board not in _BY_BOARD:
        _BY_BOARD[board] = Waivers(board)
    return _BY_BOARD[board]


def conclude(case: Case, defects: Sequence[str]) -> None:
    """Give a case its verdict. `defects` are those that its expected values allowed for."""
    case.verdict = Verdict.FAIL if case.problems else Verdict.PASS
    if not case.problems:
        case.waived = sorted(set(defects))
    elif defects:
        case.problems.append(f"the expected values allow for {', '.join(sorted(set(defects)))}")


def report_waivers(board: JobBoard, result: WorkloadResult) -> None:
    """Add the jobs that were not sent, and the waivers that no longer apply."""
    if result.cases.verdicts[Verdict.NOT_RUN]:
        reasons = (text for case in result.cases for text in case.problems if text.startswith(_NOT_SENT))
        result.not_checked += [f"jobs {text}" for text in dict.fromkeys(reasons)]
    result.notes += [
        f"the waiver for {name} no longer applies: the defect should have shown and did not. "
        "Remove it from known_defects"
        for name in waivers_of(board).withdrawn
    ]


def _most_first(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for count in range(len(names), -1, -1):
        yield from combinations(names, count)


def _settling_job(base: int) -> bytes:
    """A global pool of two groups of zeros leaves sums of zero, and an ADD makes its own set-up."""
    params = base + 2 * DESCRIPTOR_BYTES
    zeros, output = params + ALIGNMENT, params + 2 * ALIGNMENT
    shared = dict.fromkeys(["h", "w", "oh", "ow", "tile_h", "tile_w", "k_slice"], 1)
    sizes = ["cin", "cout", "input0_row_bytes", "output_row_bytes", "input0_bytes", "output_bytes"]
    shared |= dict.fromkeys(sizes, 16) | {"input0_base": zeros, "output_base": output}
    own = dict.fromkeys(["kh", "kw", "stride_h", "stride_w"], 1)
    own |= {"input1_base": zeros, "input1_row_bytes": 16, "input1_bytes": 16}
    pool = Descriptor(opcode=Opcode.GLOBAL_AVERAGE_POOL, **shared)
    add = Descriptor(opcode=Opcode.ADD, param_base=params, param_bytes=ADD_PARAM_BYTES, **shared, **own)
    image = pack_descriptors([pool, add]) + pack_add_params((0, 0), (0, 0), (0, 0))
    return image.ljust(output - base, b"\0")
