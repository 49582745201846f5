"""Descriptors as YAML that people read and edit. What cannot be edited is in its comments."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from harness.errors import InputError, without_controls
from harness.npu.descriptor import Descriptor, Opcode, Span
from harness.package.model import Package
from harness.package.origin import OURS, compiler_of
from harness.userfiles import UserModel, read_yaml, unknown_name, validate

VERSION = 1
# Every field but the opcode, a line for each group.
GROUPS = {
    "input": ("h", "w", "cin", "input0_base", "input0_bytes", "input0_row_bytes", "input0_zero"),
    "second_input": ("input1_base", "input1_bytes", "input1_row_bytes", "input1_zero"),
    "output": ("oh", "ow", "cout", "output_base", "output_bytes", "output_row_bytes", "output_zero"),
    "activation": ("act_min", "act_max"),
    "window": ("kh", "kw", "stride_h", "stride_w", "pad_top", "pad_bottom", "pad_left", "pad_right"),
    "tiling": ("tile_h", "tile_w", "k_slice"),
    "constants": ("weight_base", "weight_bytes", "param_base", "param_bytes"),
}
_MOST_NAMES = 6

Named = tuple[Span, str]


class _Listing(UserModel):
    version: int = Field(default=VERSION, ge=1)
    package: str
    descriptors: list[dict[str, Any]] = Field(min_length=1)


def comment(text: str) -> str:
    return f"# {without_controls(' '.join(text.split()))}"


def descriptor_lines(index: int, descriptor: Descriptor, remarks: Iterable[str] = ()) -> Iterator[str]:
    """A group whose fields are all 0 is left out."""
    yield from map(comment, remarks)
    yield f"- index: {index}"
    yield f"  opcode: {next((op.name for op in Opcode if op == descriptor.opcode), descriptor.opcode)}"
    for group, names in GROUPS.items():
        values = {name: getattr(descriptor, name) for name in names}
        if any(values.values()):
            shown = (
                f"{name}: {v:#x}" if name.endswith("_base") else f"{name}: {v}" for name, v in values.items()
            )
            yield f"  {group}: {{{', '.join(shown)}}}"


def operands(descriptor: Descriptor) -> dict[str, Span]:
    """Those that it has, by role."""
    spans = {
        "input": descriptor.input0_span,
        "second input": descriptor.input1_span,
        "output": descriptor.output_span,
        "weights": descriptor.weight_span,
        "parameters": descriptor.param_span,
    }
    return {role: span for role, span in spans.items() if span.size > 0}


def map_lines(title: str, named: Iterable[Named]) -> Iterator[str]:
    """In the order of addresses, with all the uses of one span on a line."""
    uses: dict[Span, list[str]] = defaultdict(list)
    for span, name in named:
        uses[span].append(name)
    yield comment(title)
    for span, names in sorted(uses.items()):
        more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
        what = comment(", ".join(names[:_MOST_NAMES]) + more).removeprefix("# ")
        yield f"#   {span.address:#010x} to {span.end:#010x} {span.size:>10,}  {what}"


def package_listing(package: Package, cycles: Sequence[int]) -> Iterator[str]:
    """`cycles` are those of each descriptor."""
    yield comment(f"{package.workload}, from {compiler_of(package) or OURS}: {sum(cycles):,} NPU cycles")
    yield comment("Each base is an offset in its region. After an edit, `hil pack` makes the package.")
    yield f"version: {VERSION}"
    yield f"package: {json.dumps(identity(package))}"
    yield "descriptors:"
    sources = _source_operators(package)
    for layer in package.layers:
        yield ""
        if isinstance(layer.work, Descriptor):
            title = f"{layer.name}: {cycles[layer.number]:,} cycles"
            yield from descriptor_lines(layer.number, layer.work, [title, *sources.get(layer.number, ())])
        else:
            yield comment(f"{layer.name}: {layer.opcode} of shape {list(layer.work.shape)}")
    if softmax := package.softmax:
        yield from ("", comment(f"then CPU SOFTMAX of shape {[softmax.rows, softmax.classes]}"))
    yield ""
    yield from _memory_map(package)
    yield from (comment(f"warning: {warning}") for warning in package.warnings)


def identity(package: Package) -> str:
    """Of all that a listing leaves as it is, so that it also fits the package that was packed from it."""
    fixed = (package.model_sha256, package.arena_bytes, package.source_spans, package.result_spans)
    digest = hashlib.sha256(ascii((fixed, len(package.descriptors))).encode())
    digest.update(package.weights + package.params)
    return digest.hexdigest()[:16]


def read_listing(path: Path, package: Package) -> list[Descriptor]:
    """The package's descriptors, with the listing's values in place of their own."""
    data = read_yaml(path)
    if not isinstance(data, dict) or "jobs" in data:
        raise InputError(f"{path}: not the listing of a package; `hil inspect PACKAGE` prints one")
    if isinstance(version := data.get("version"), int) and version > VERSION:
        raise InputError(
            f"{path}: version {version} is newer than this npu-hil reads ({VERSION}); upgrade it"
        )
    listing = validate(_Listing, data, path)
    if listing.package.lower() != identity(package):
        raise InputError(
            f"{path}: it lists another package; give the target and options that `hil inspect` had"
        )
    descriptors, seen = list(package.descriptors), set()
    for position, entry in enumerate(listing.descriptors, 1):
        index = _whole_number(entry.get("index"))
        if index is None or index not in range(len(descriptors)):
            raise InputError(f"{path}: entry {position} needs an index from 0 to {len(descriptors) - 1}")
        if index in seen:
            raise InputError(f"{path}: descriptor {index} appears twice")
        seen.add(index)
        try:
            descriptors[index] = replace(descriptors[index], **dict(_fields(entry)))
            descriptors[index].words()
        except ValueError as error:
            raise InputError(f"{path}: descriptor {index}: {error}") from None
    return descriptors


def _fields(entry: dict[str, Any]) -> Iterator[tuple[str, int]]:
    for key, given in entry.items():
        if key == "opcode":
            if (name := str(given).upper().replace("-", "_")) not in Opcode.__members__:
                raise ValueError(unknown_name("opcode", f"{given!s:.40}", Opcode.__members__))
            yield key, Opcode[name]
        elif key in GROUPS:
            if not isinstance(given, dict):
                raise ValueError(f"{key} must have keys and values, such as {{{GROUPS[key][0]}: 1}}")
            yield from (_field(key, name, value) for name, value in given.items())
        elif key != "index":
            raise ValueError(unknown_name("key", key, ["index", "opcode", *GROUPS]))


def _field(group: str, name: str, value: object) -> tuple[str, int]:
    if name not in GROUPS[group]:
        raise ValueError(f"{group}: {unknown_name('field', name, GROUPS[group])}")
    if (number := _whole_number(value)) is None:
        raise ValueError(f"{name} must be a whole number, not {value!r:.40}")
    return name, number


def _whole_number(value: object) -> int | None:
    with suppress(ValueError):
        return int(str(value), 0) if isinstance(value, int | str) else None
    return None


def _source_operators(package: Package) -> dict[int, list[str]]:
    """By descriptor. Loading a package does not check its report, so that may have any shape."""
    found: dict[int, list[str]] = {}
    with suppress(LookupError, TypeError, AttributeError):
        for entry in package.manifest["report"]["operators"]:
            lines = [f"from operator {entry['index']}, {entry['operator']}"]
            lines += [f"rewritten: {rewrite}" for rewrite in entry.get("rewrites", ())]
            found |= dict.fromkeys(entry.get("descriptors", [entry["descriptor_index"]]), lines)
    return found


def _memory_map(package: Package) -> Iterator[str]:
    arena = [(edge.span, f"the model's input {n}") for n, edge in enumerate(package.inputs)]
    arena += [(layer.output_span, f"output of {layer.name}") for layer in package.layers]
    arena += [(edge.span, f"the model's output {n}") for n, edge in enumerate(package.outputs)]
    for n, variable in enumerate(package.variables):
        arena.append((Span(variable.read_offset, variable.size), f"state {n} before"))
        arena.append((Span(variable.written_offset, variable.size), f"state {n} after"))
    yield from map_lines(f"The arena, {package.arena_bytes:,} bytes:", arena)
    layers = list(zip(package.layer_names, package.descriptors, strict=True))
    weights = [(each.weight_span, name) for name, each in layers if each.weight_bytes]
    yield from map_lines(f"The weights, {len(package.weights):,} bytes:", weights)
    params = [(each.param_span, name) for name, each in layers if each.param_bytes]
    params += [(step.table_span, step.name) for step in package.cpu_steps if step.table_span.size]
    for n, variable in enumerate(package.variables):
        params.append((Span(variable.initial_offset, variable.size), f"initial state {n}"))
    yield from map_lines(f"The parameters, {len(package.params):,} bytes:", params)
