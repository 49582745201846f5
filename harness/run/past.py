"""What the NPU ran last. Pools and CLAMP take their set-up, and so their cycles, from that descriptor."""

from collections.abc import Sequence

from harness.bench.board import NpuAge
from harness.npu.descriptor import ALIGNMENT, DESCRIPTOR_BYTES, Descriptor, Opcode
from harness.npu.result import JobResult
from harness.run.board import JobBoard
from harness.run.counters import HANG_MARGIN_CYCLES
from harness.run.waivers import waivers_of
from harness.sim.tiling import depends_on_previous


class NpuPast:
    def __init__(self, board: JobBoard) -> None:
        self._board = board
        self._age: NpuAge | None = None
        self._possible: list[Descriptor | None] = []

    def before(self, first: Descriptor | None) -> list[Descriptor | None]:
        """What may have run last, as far as it matters to a job that starts with `first`. None is a reset."""
        if first and (waivers := waivers_of(self._board)):
            return [waivers.catch_up()]
        if self._board.npu_age.fresh:
            self._possible = [None]
        elif self._board.npu_age != self._age:
            self._possible = []
        if first is None or not depends_on_previous(first):
            return self._possible[:1] or [None]
        self._possible = self._possible or [self._run_known_descriptor()]
        return self._possible

    def after(self, descriptors: Sequence[Descriptor], result: JobResult) -> None:
        """`descriptors` are the job's, as far as they are valid."""
        reached = list(descriptors[: result.completed_descriptors + 1])
        if result.done:
            self._possible = [*reached[-1:]]
        elif result.completed_descriptors or self._possible:
            # How far a faulted descriptor gets in replacing the one before it has not been measured.
            earlier = [] if result.completed_descriptors else self._possible
            self._possible = list(dict.fromkeys([*earlier, *reached[-2:]]))
        self._age = self._board.npu_age

    def _run_known_descriptor(self) -> Descriptor:
        base = self._board.spec.layout.module.span.end - 2 * DESCRIPTOR_BYTES
        ones = ["h", "w", "cin", "cout", "oh", "ow", "kh", "kw", "stride_h", "stride_w", "tile_h", "tile_w"]
        ones += ["k_slice", "input0_row_bytes", "output_row_bytes", "input0_bytes", "output_bytes"]
        known = Descriptor(
            opcode=Opcode.CLAMP,
            input0_base=base + DESCRIPTOR_BYTES,
            output_base=base + DESCRIPTOR_BYTES + ALIGNMENT,
            **dict.fromkeys(ones, 1),
        )
        # Its own outcome is not judged: an NPU that cannot run it fails the job that follows.
        self._board.run_job(base, 1, HANG_MARGIN_CYCLES, [(base, known.to_bytes())])
        return known
