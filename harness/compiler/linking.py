"""Giving the tuned layers their offsets in the arena, the weights and the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.compiler.arena import Lives, Places, arena_size, lives_of, placements
from harness.compiler.lowering import Lowered
from harness.compiler.options import CompileOptions
from harness.compiler.program import SMALLER_MODEL, LoweredLayer, LoweredStep, Work
from harness.compiler.tuning import nominal_cycles
from harness.errors import InputError
from harness.npu.descriptor import Descriptor, Opcode, align_up
from harness.package.cpu_steps import CpuStep
from harness.package.limits import MAX_ARENA_BYTES, MAX_PARAM_BYTES, MAX_WEIGHT_BYTES
from harness.package.model import Variable


class ArenaError(InputError):
    """The tensors do not fit."""


@dataclass(frozen=True, kw_only=True)
class Linked:
    order: Sequence[Work]  # what `lives` counts
    layers: Sequence[LoweredLayer]
    descriptors: tuple[Descriptor, ...]  # one per layer, with offsets in the regions
    steps: Sequence[LoweredStep]
    cpu_steps: tuple[CpuStep, ...]  # one per step, likewise
    variables: tuple[Variable, ...]
    lives: Lives
    places: Places
    weights: bytes
    params: bytes

    def cycles(self) -> int:
        return nominal_cycles(self.descriptors)


class _Region:
    def __init__(self, *, share: bool) -> None:
        self.data = bytearray()
        self._share = share
        self._offsets: dict[bytes, int] = {}

    def place(self, block: bytes) -> int:
        if block and not (self._share and block in self._offsets):
            self._offsets[block] = align_up(len(self.data))
            self.data += bytes(self._offsets[block] - len(self.data)) + block
        return self._offsets.get(block, 0)


def link(
    layers: Sequence[Work], lowered: Lowered, options: CompileOptions, most_cycles: int | None = None
) -> Linked:
    """Take the smallest arena that keeps within `most_cycles`, if any does.

    The placement matters only as a burst that meets a 4 KiB line is cut in two.
    """
    lives = lives_of(layers, lowered.sources, lowered.results)
    smallest, *others = placements(lives, options)
    linked = _placed(layers, lowered, lives, smallest, options)
    if most_cycles is None or linked.cycles() <= most_cycles:
        return linked
    rivals = (_placed(layers, lowered, lives, p, options) for p in others if arena_size(p) <= MAX_ARENA_BYTES)
    return next((rival for rival in rivals if rival.cycles() <= most_cycles), linked)


def _placed(
    layers: Sequence[Work], lowered: Lowered, lives: Lives, places: Places, options: CompileOptions
) -> Linked:
    weights, params = _Region(share=not options.upstream), _Region(share=not options.upstream)
    descriptors: list[Descriptor] = []
    cpu_steps = []
    for layer in layers:
        if isinstance(layer, LoweredStep):
            cpu_steps.append(_placed_step(layer, places, params.place(layer.params), len(descriptors)))
            continue
        own = layer.descriptor
        first, second = (places[layer.inputs[position].buffer].address for position in (0, -1))
        descriptors.append(
            replace(
                own,
                input0_base=own.input0_base + first,
                input1_base=own.input1_base + second if own.opcode == Opcode.ADD else 0,
                output_base=own.output_base + places[layer.output.buffer].address,
                weight_base=weights.place(layer.weights),
                param_base=params.place(layer.params),
            )
        )
        _check("weights", len(weights.data), MAX_WEIGHT_BYTES)
    variables = tuple(
        Variable(
            size=len(each.initial),
            initial_offset=params.place(each.initial),
            read_offset=places[each.read].address,
            written_offset=places[each.written.buffer].address + each.written.start,
        )
        for each in lowered.variables
    )
    _check("parameters", len(params.data), MAX_PARAM_BYTES)
    if (size := arena_size(places)) > MAX_ARENA_BYTES:
        advice = "`--arena tight` needs less" if options.arena == "separate" else SMALLER_MODEL
        raise ArenaError(f"{_excess(f'{options.arena} arena', size, MAX_ARENA_BYTES)}; {advice}")
    return Linked(
        order=layers,
        layers=[layer for layer in layers if isinstance(layer, LoweredLayer)],
        steps=[layer for layer in layers if isinstance(layer, LoweredStep)],
        cpu_steps=tuple(cpu_steps),
        variables=variables,
        descriptors=tuple(descriptors),
        lives=lives,
        places=places,
        weights=bytes(weights.data),
        params=bytes(params.data),
    )


def _placed_step(layer: LoweredStep, places: Places, params_offset: int, after: int) -> CpuStep:
    own, addresses = layer.step, (places[operand.buffer].address for operand in layer.inputs)
    sources = tuple(
        source._replace(offset=source.offset + (params_offset if source.constant else next(addresses)))
        for source in own.sources
    )
    output_offset = own.output_offset + places[layer.output.buffer].address
    return replace(own, sources=sources, output_offset=output_offset, table_offset=params_offset, after=after)


def _check(region: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{_excess(region, size, limit)}; {SMALLER_MODEL}")


def _excess(region: str, size: int, limit: int) -> str:
    return f"the {region} would take {size:,} bytes, above the limit of {limit:,}"
