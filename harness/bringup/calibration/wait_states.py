"""The core's cycle model and wait states. firmware/module/wait_states.c is its other half.

A loop is timed with and without loads from each memory, which gives that memory's wait states. The same
image then runs on the simulated core, to see how well each cycle model explains all that was timed.
"""

from typing import NamedTuple

from harness.bench.board import Board
from harness.boards.spec import MOST_WAIT_STATES, BoardSpec, CpuWaitStates
from harness.link.protocol import unpack_words, words
from harness.link.reports import TrapError
from harness.npu.descriptor import Span
from harness.sim.cpu.bare import BareCore
from harness.sim.cpu.costs import LP_1, board_timing
from harness.toolchain.firmware import build_module, firmware_files

TURNS, LOADS_IN_A_TURN = 64, 16
MOST_MISFIT = 0.05  # beyond this it is another core, or one with caches

_MOST_ACCESSES = 200 * TURNS
_STACK_BYTES = 256


class CoreFit(NamedTuple):
    cpu_model: str
    wait_states: CpuWaitStates
    measured: tuple[str, ...]  # the keys of `wait_states` that were; the others are as stated
    misfit: float  # the largest difference between the board and the model, as a share


class _Cycles(NamedTuple):
    without_loads: int
    with_loads: int
    mixed: int

    @property
    def wait_states(self) -> int:
        each_load = (self.with_loads - self.without_loads) / (TURNS * LOADS_IN_A_TURN)
        return min(max(round(each_load) - 1, 0), MOST_WAIT_STATES)


def places_to_read(spec: BoardSpec) -> dict[str, int]:
    """An address for each kind of wait states. RAM that the harness uses comes first, as it surely works."""
    places: dict[str, int] = {}
    for address in (*(area.base for _, area in spec.layout), *(m.base for m in spec.memories.values())):
        name = next(name for name, memory in spec.memories.items() if memory.span.contains(Span(address, 1)))
        places.setdefault(spec.wait_state_key(name), address)
    return places if spec.npu_base is None else places | {"registers": spec.npu_base}


class CoreTimer:
    def __init__(self, board: Board) -> None:
        self._board, self._spec = board, board.spec
        self._image = build_module(board.spec, firmware_files("module/wait_states.c"))
        self._places = places_to_read(board.spec)

    def fit(self) -> CoreFit:
        """The cycle model that comes closest, however far off that is."""
        self._board.load(self._image)
        timed = {key: cycles for key, at in self._places.items() if (cycles := self._on_board(at))}
        waits = self._spec.cpu_wait_states.model_copy(update={k: c.wait_states for k, c in timed.items()})
        fits = [
            CoreFit(model, wait_states, tuple(timed), self._misfit(model, wait_states, timed))
            for model, wait_states in (("hazard3", waits), ("lp-1", CpuWaitStates()))
        ]
        return min(fits, key=lambda fit: fit.misfit)

    def _on_board(self, address: int) -> _Cycles | None:
        """None if the address cannot be read."""
        seconds = _MOST_ACCESSES * (MOST_WAIT_STATES + 1) / self._spec.core_hz
        try:
            return _Cycles(*unpack_words(self._board.call([address, TURNS], seconds=seconds, uses_npu=False)))
        except TrapError:
            if self._spec.layout.runner.base == address:
                raise
            return None

    def _misfit(self, model: str, wait_states: CpuWaitStates, timed: dict[str, _Cycles]) -> float:
        spec = self._spec.model_copy(update={"cpu_model": model, "cpu_wait_states": wait_states})
        return max(
            abs(seen - golden) / golden
            for key, cycles in timed.items()
            for seen, golden in zip(cycles, self._simulated(spec, key), strict=True)
        )

    def _simulated(self, spec: BoardSpec, key: str) -> _Cycles:
        image, start, address = self._image, spec.layout.module.base, self._places[key]
        stack = Span(spec.layout.runner.base, _STACK_BYTES)
        memories = [Span(start, image.address("hil_bss_end") - start), stack, Span(address, 4)]
        core = BareCore(memories, spec.cache, board_timing(spec))
        for at, data in image.segments:
            core.write(at, data)
        core.write(stack.address, words(address, TURNS))
        core.call(image.address("hil_module_main"), [stack.address], stack.end, _MOST_ACCESSES)
        cycles = _Cycles(*unpack_words(core.read(image.address("hil_cycles_taken"), 12)))
        # The register is memory here. Wait states go by its address, but lp-1's extra cycles do not.
        extra = LP_1.register_extra if (spec.cpu_model, key) == ("lp-1", "registers") else 0
        return cycles._replace(with_loads=cycles.with_loads + extra * TURNS * LOADS_IN_A_TURN)
