"""The cycle models: `lp-1`, a table of this project's own, and `hazard3`, the chip's pipeline."""

from collections.abc import Iterable
from typing import NamedTuple

from harness.boards.spec import BoardSpec, CpuWaitStates
from harness.npu.descriptor import Span

CPU_MODELS = ("lp-1", "hazard3")


class CycleCosts(NamedTuple):
    plain: int
    load: int
    store: int
    multiply: int
    divide: int
    atomic: int
    jump_extra: int  # a jump, a taken branch or a trap
    register_extra: int  # a load or store that goes to a peripheral


LP_1 = CycleCosts(plain=1, load=2, store=1, multiply=1, divide=18, atomic=4, jump_extra=1, register_extra=4)


class CpuTiming(NamedTuple):
    """A cycle model, and for `hazard3` the wait states of each memory and of all other addresses."""

    model: str = "lp-1"
    memories: tuple[tuple[Span, int], ...] = ()
    registers: int = 0


LP_1_TIMING = CpuTiming()


def cpu_timing(model: str, waits: CpuWaitStates, memories: Iterable[tuple[Span, str]]) -> CpuTiming:
    """Each memory comes with the name of its wait states."""
    return CpuTiming(model, tuple((span, getattr(waits, key)) for span, key in memories), waits.registers)


def board_timing(spec: BoardSpec) -> CpuTiming:
    memories = [(memory.span, spec.wait_state_key(name)) for name, memory in spec.memories.items()]
    return cpu_timing(spec.cpu_model or "lp-1", spec.cpu_wait_states, memories)
