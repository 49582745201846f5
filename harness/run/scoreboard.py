"""The scoreboard: it sees each job on a board, follows the NPU's state, and compares with what is expected.

The state matters because pools and CLAMP take their set-up from the descriptor that ran before them, and
because some known defects carry values from job to job. A difference from the specification is waived only
where the models of the board's known defects predict that very difference.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from harness.bench.board import Board, NpuAge
from harness.npu.descriptor import ALIGNMENT, DESCRIPTOR_BYTES, Descriptor, Opcode, pack_descriptors
from harness.npu.encoding import ADD_PARAM_BYTES, pack_add_params
from harness.npu.result import IDEAL_MEMORY, JobResult, ResultCode
from harness.results.records import Case, Verdict
from harness.results.workload import WorkloadResult
from harness.run.counters import HANG_MARGIN_CYCLES, has_wide_band
from harness.run.evidence import Evidence
from harness.sim.known_defects import (
    KNOWN_DEFECTS,
    AbortHangs,
    KnownDefect,
    PowerOnFault,
    known_defects,
    spelled_out,
)
from harness.sim.memory import SparseMemory
from harness.sim.tiling import depends_on_previous

if TYPE_CHECKING:
    from harness.sim.npu import Npu

Expected = TypeVar("Expected")

_NOT_SENT = "not sent because "
_SETTLING_BYTES = 1024


class Transaction(Protocol[Expected]):
    """One piece of work for the NPU: a raw job, or a pass over a plan."""

    @property
    def descriptors(self) -> Sequence[Descriptor]:
        """The valid descriptors that the NPU is given, in order."""

    def send(self) -> JobResult:
        """Run it on the board, and keep the answer for `compare`."""

    def specified(self, previous: Descriptor | None) -> Expected:
        """The result by the specification, if `previous` ran last. None stands for a reset."""

    def simulated(self, npu: "Npu") -> Expected:
        """The result on a simulated NPU that has known defects."""

    def compare(self, expected: Expected) -> list[str]:
        """How the board's answer differs."""


@dataclass
class JobComparison(Generic[Expected]):
    """An answer against the nearest result that the NPU's state allows.

    It is worked out when first read, so golden values can be computed while the board runs further jobs.
    """

    transaction: Transaction[Expected]
    candidates: Iterable[Expected]
    waived: Sequence[str] = ()  # the known defects that make the expected result differ from the specified

    @cached_property
    def _nearest(self) -> tuple[list[str], Expected]:
        compared = ((self.transaction.compare(expected), expected) for expected in self.candidates)
        return min(compared, key=lambda pair: len(pair[0]))

    @property
    def problems(self) -> list[str]:
        return list(self._nearest[0])

    @property
    def expected(self) -> Expected:
        return self._nearest[1]


class Scoreboard:
    """One for each board. Any other use of the NPU shows in `npu_age`, and makes the state unknown."""

    def __init__(self, board: Board, evidence: Evidence | None = None) -> None:
        self.evidence = evidence
        self.known = spelled_out(board.spec.known_defects)
        listed = [name for name in KNOWN_DEFECTS if name in self.known]
        self.board = board
        self.withdrawn: list[str] = []  # listed, but the board has done right where they should have shown
        self.loosely_timed: set[int] = set()  # opcodes whose cycles were held only to a wide band
        self._waivers = [name for name in listed if KNOWN_DEFECTS[name].exact]
        self._avoided = [name for name in listed if not KNOWN_DEFECTS[name].exact]
        self._age: NpuAge | None = None  # when the state below was true
        self._previous: list[Descriptor | None] = []  # what may have run last; empty if that is unknown
        self._model: Npu | None = None  # an NPU with the waived defects, in the state of the board's

    def obstacle(self, descriptors: Sequence[Descriptor], *, stops: bool = False) -> str | None:
        """Why a job must not be sent: the NPU lacks an opcode, or a known defect has no exact model."""
        if lacking := {layer.opcode for layer in descriptors}.difference(self.board.spec.opcodes):
            return f"{_NOT_SENT}{Opcode(min(lacking)).name} is not among the board's npu_opcodes"
        if stops and AbortHangs.name in self.known and not self.board.can_reset:
            return f"{_NOT_SENT}{AbortHangs.name}: {AbortHangs.condition}, with no wire to clear the hang"
        for name in self._avoided:
            if KNOWN_DEFECTS[name].meets_condition(descriptors):
                return f"{_NOT_SENT}of known defect {name}: {KNOWN_DEFECTS[name].condition}"
        return None

    def check(self, transaction: Transaction[Expected]) -> JobComparison[Expected]:
        """Bring the NPU into a known state if that matters, send the transaction, and compare."""
        descriptors = transaction.descriptors
        previous = self._prepare(descriptors)
        ending = transaction.send()
        if ending.done and self.board.spec.is_timed and not self.board.spec.has_known_stalls:
            others = (layer for layer in descriptors if layer.opcode not in self.loosely_timed)
            self.loosely_timed |= {layer.opcode for layer in others if has_wide_band(layer)}
        model, self._model = self._model, None
        self._follow(descriptors, ending)
        if model and descriptors and not ending.hung:
            return self._match_waivers(transaction, model, ending)
        return JobComparison(transaction, map(transaction.specified, previous))

    def note_disturbance(self, descriptors: Sequence[Descriptor]) -> None:
        """The job just checked may have been cut short anywhere, and a reset may have cleared its set-up."""
        self._model = None
        if self._previous:
            self._previous = list(dict.fromkeys([*self._previous, None, *descriptors]))

    def clear_power_on_fault(self, *, seen: bool = False) -> None:
        """Where that defect is known or was `seen`, spend it on a refused job, which changes no state."""
        if (seen or PowerOnFault.name in self.known) and self.board.spec.has_npu:
            base = self.board.spec.layout.module.span.end - _SETTLING_BYTES
            self.board.run_job(base, 1, HANG_MARGIN_CYCLES, [(base, bytes(DESCRIPTOR_BYTES))])

    def withdraw(self, name: str) -> None:
        """A check outside the scoreboard has seen the board do right where this defect should have shown."""
        if name not in self.withdrawn:
            self.withdrawn.append(name)

    def report(self, result: WorkloadResult) -> None:
        """Add the jobs that were not sent, and the waivers that no longer apply."""
        if result.cases.verdicts[Verdict.NOT_RUN]:
            reasons = (text for case in result.cases for text in case.problems if text.startswith(_NOT_SENT))
            result.not_checked += [f"jobs {text}" for text in dict.fromkeys(reasons)]
        result.notes += [
            f"the waiver for {name} no longer applies: the defect should have shown and did not. "
            "Remove it from known_defects"
            for name in self.withdrawn
        ]

    def _prepare(self, descriptors: Sequence[Descriptor]) -> list[Descriptor | None]:
        """What may have run last, as far as it matters to these descriptors."""
        age = self.board.npu_age
        if age.fresh or age != self._age:
            self._previous, self._model = [None] if age.fresh else [], None
            self.clear_power_on_fault()
        if descriptors and self._waivers and not self._model:
            from harness.sim.npu import Npu  # loads numba

            self._model = Npu(defects=known_defects(self._waivers))
            if not age.fresh:
                self._settle()
        if not (descriptors and self.board.spec.is_timed and depends_on_previous(descriptors[0])):
            return self._previous[:1] or [None]
        if not self._previous:
            self._settle()
        return self._previous

    def _settle(self) -> None:
        """Bring the NPU into a known state without a reset. One that cannot run this fails the next job."""
        base = self.board.spec.layout.module.span.end - _SETTLING_BYTES
        layers, image = _settling_job(base, clear_sums=bool(self._model))
        report = self.board.run_job(base, len(layers), HANG_MARGIN_CYCLES, [(base, image)])
        self._previous = [layers[-1]]
        if self._model:
            memory = SparseMemory()
            memory.write(base, image)
            self._model.run(memory, base, len(layers))
            # The job multiplies nothing, so the MACs and bank stalls that it reports are earlier jobs'.
            carried = report.result.counters
            for defect in self._model.defects:
                defect.result(JobResult(result_code=ResultCode.DONE, counters=carried))

    def _follow(self, descriptors: Sequence[Descriptor], ending: JobResult) -> None:
        reached = descriptors[: ending.completed_descriptors + 1]
        if ending.done:
            self._previous = [*reached[-1:]]
        elif ending.completed_descriptors or self._previous:
            # How far a faulted descriptor gets in replacing the one before it has not been measured.
            earlier = [] if ending.completed_descriptors else self._previous
            self._previous = list(dict.fromkeys([*earlier, *reached[-2:]]))
        self._age = self.board.npu_age

    def _match_waivers(
        self, transaction: Transaction[Expected], model: "Npu", ending: JobResult
    ) -> JobComparison[Expected]:
        """Find the most defects that give the board's very answer. The others are withdrawn."""

        def simulate(names: Collection[str]) -> tuple[Expected, "Npu"]:
            npu = model.copy()
            npu.latency = self.board.spec.latency or IDEAL_MEMORY
            npu.defects = tuple(defect for defect in npu.defects if defect.name in names)
            for defect in _models_of(npu):
                defect.has_shown = False
            return transaction.simulated(npu), npu

        counts = range(len(self._waivers), -1, -1)
        for kept in [names for count in counts for names in combinations(self._waivers, count)]:
            expected, after = simulate(kept)
            if not transaction.compare(expected):
                self.withdrawn += [name for name in self._waivers if name not in kept]
                self._waivers = list(kept)
                self._model = after if kept and ending.done else None
                break
        else:
            expected, after = simulate(self._waivers)
        shown = {defect.name: defect.has_shown for defect in _models_of(after)}
        needed = [name for name in self._waivers if shown[name] is not False]
        for name in [name for name in needed if shown[name] is None]:
            others = [other for other in needed if other != name]
            if simulate(others)[0] == expected:
                needed = others
        return JobComparison(transaction, [expected], needed)


def _models_of(npu: "Npu") -> list[KnownDefect]:
    return [defect for defect in npu.defects if isinstance(defect, KnownDefect)]


def conclude(case: Case, waived: Sequence[str]) -> None:
    """Give a case its verdict. `waived` are the known defects that its expected values allowed for."""
    case.verdict = Verdict.FAIL if case.problems else Verdict.PASS
    if not case.problems:
        case.waived = sorted(set(waived))
    elif waived:
        case.problems.append(f"the expected values allow for {', '.join(sorted(set(waived)))}")


def _settling_job(base: int, clear_sums: bool) -> tuple[list[Descriptor], bytes]:
    """An ADD makes its own set-up. Before it, a global pool of two groups of zeros leaves sums of zero."""
    params = base + 2 * DESCRIPTOR_BYTES
    zeros, output = params + ALIGNMENT, params + 2 * ALIGNMENT
    shared = dict.fromkeys(["h", "w", "oh", "ow", "tile_h", "tile_w", "k_slice"], 1)
    sizes = ["cin", "cout", "input0_row_bytes", "output_row_bytes", "input0_bytes", "output_bytes"]
    shared |= dict.fromkeys(sizes, 16) | {"input0_base": zeros, "output_base": output}
    own = dict.fromkeys(["kh", "kw", "stride_h", "stride_w"], 1)
    own |= {"input1_base": zeros, "input1_row_bytes": 16, "input1_bytes": 16}
    layers = [Descriptor(opcode=Opcode.GLOBAL_AVERAGE_POOL, **shared)] if clear_sums else []
    layers += [Descriptor(opcode=Opcode.ADD, param_base=params, param_bytes=ADD_PARAM_BYTES, **shared, **own)]
    image = pack_descriptors(layers).ljust(params - base, b"\0") + pack_add_params((0, 0), (0, 0), (0, 0))
    return layers, image.ljust(output - base, b"\0")
