"""From a .tflite file to a package."""

import contextlib
import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.compiler.arena import GAP_BYTES, arena_size, guard_bytes
from harness.compiler.defects import defect_warnings
from harness.compiler.graph import Graph, Operator
from harness.compiler.linking import ArenaError, Linked, link
from harness.compiler.lowering import Lowered, RefusalError, lower
from harness.compiler.manifest import manifest_of
from harness.compiler.model_file import read_model
from harness.compiler.options import CompileOptions
from harness.compiler.plan import render_plan
from harness.compiler.program import LoweredLayer, LoweredStep, Work, describe
from harness.compiler.reader import read_graph
from harness.compiler.remainder import without
from harness.compiler.tuning import tune
from harness.errors import InputError, as_input_error
from harness.package.limits import PREFIX_PATTERN
from harness.package.model import Package
from harness.steps import step

# Leaving operators out can expose others, such as those that read a refused constant.
_ROUNDS_OF_REFUSALS = 4


def compile_model(path: Path, options: CompileOptions) -> Package:
    """The same model and options always give the same bytes."""
    if not re.fullmatch(PREFIX_PATTERN, options.prefix):
        raise InputError(
            f"the symbol prefix {options.prefix!r} must be a lower-case letter, "
            "then up to 63 lower-case letters, digits or underscores"
        )
    data = read_model(path)
    with as_input_error(path, InputError), step(f"compile {path.name}"):
        digest = checked_digest(data, options.expected_sha256)
        return _compile(read_graph(data), digest, options)


def checked_digest(data: bytes, expected: str | None) -> str:
    digest = hashlib.sha256(data).hexdigest()
    if expected is not None and expected.strip().lower() != digest:
        raise InputError(f"its SHA-256 is {digest}, not the expected {expected}")
    return digest


def compile_the_rest(path: Path, options: CompileOptions) -> tuple[Package, list[Operator]] | None:
    """For estimates alone: a plan of the operators that can run, if any can, and those that it leaves out."""
    data, left_out = read_model(path), list[Operator]()
    with contextlib.suppress(InputError):
        graph = read_graph(data)
        for _ in range(_ROUNDS_OF_REFUSALS):
            try:
                package = _compile(graph, checked_digest(data, None), options)
                return package, sorted(left_out, key=lambda operator: operator.index)
            except RefusalError as refusal:
                left_out += refusal.operators
                graph = without(graph, refusal.operators)
    return None


def _compile(graph: Graph, digest: str, options: CompileOptions) -> Package:
    try:
        lowered, linked = _simplest(graph, options)
    except ArenaError:
        if not options.for_testing:
            raise
        options = replace(options, arena="tight", for_testing=False)
        lowered, linked = _simplest(graph, options)
        lowered.program.warnings.append(
            "a buffer for each layer would not fit, so the plan has a tight arena"
        )
    boundary, places = lowered.boundary, linked.places
    named = list(zip(linked.order, _layer_names(linked.order), strict=True))
    step_names = (name for layer, name in named if isinstance(layer, LoweredStep))
    defects = defect_warnings(linked.descriptors, [describe(layer.operator) for layer in linked.layers])
    guards = guard_bytes(linked.lives, options)
    package = Package(
        workload=options.workload,
        prefix=options.prefix,
        model_sha256=digest,
        descriptors=linked.descriptors,
        layer_names=tuple(name for layer, name in named if isinstance(layer, LoweredLayer)),
        weights=linked.weights,
        params=linked.params,
        arena_bytes=arena_size(linked.places) + (GAP_BYTES if guards else 0),
        guard_bytes=guards,
        inputs=tuple(
            end.edge(places[b].address) for end, b in zip(boundary.inputs, lowered.inputs, strict=True)
        ),
        outputs=tuple(
            end.edge(places[b].address) for end, b in zip(boundary.outputs, lowered.outputs, strict=True)
        ),
        cpu_steps=tuple(replace(step, name=next(step_names)) for step in linked.cpu_steps),
        variables=linked.variables,
        softmax=lowered.softmax,
        header="",
        source="",
        manifest={},
        warnings=tuple(dict.fromkeys([*lowered.program.warnings, *defects])),
    )
    header, source = render_plan(package, options.cache)
    package = replace(package, header=header, source=source)
    return replace(package, manifest=manifest_of(package, graph, lowered, linked, options))


def _simplest(graph: Graph, options: CompileOptions) -> tuple[Lowered, Linked]:
    """A simple plan is tried first, as retroSoC's tools read no other."""
    try:
        return _planned(graph, options, staged=False)
    except InputError:
        return _planned(graph, options, staged=True)


def _planned(graph: Graph, options: CompileOptions, *, staged: bool) -> tuple[Lowered, Linked]:
    lowered = lower(graph, upstream=options.upstream, staged=staged)
    most_cycles = None if staged else _cycles_to_beat(graph, options)
    return lowered, link(tune(lowered.program), lowered, options, most_cycles)


def _cycles_to_beat(graph: Graph, options: CompileOptions) -> int | None:
    """Those of upstream's choices, for the plan that is deployed in their place."""
    if options.upstream or options.arena != "tight":
        return None
    try:
        lowered = lower(graph, upstream=True)
        return link(tune(lowered.program), lowered, replace(options, upstream=True)).cycles()
    except InputError:
        return None


def _layer_names(layers: Sequence[Work]) -> Iterator[str]:
    """The operator's kind and number, and the part where it has several descriptors."""
    parts = Counter(layer.operator for layer in layers)
    seen: Counter[int] = Counter()
    for operator in (layer.operator for layer in layers):
        seen[operator.index] += 1
        part = f".{seen[operator.index]}" if parts[operator] > 1 else ""
        yield f"{operator.kind.lower()}_{operator.index}{part}"
