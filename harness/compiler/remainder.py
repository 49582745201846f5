"""What is left of a model without the operators that the compiler refuses."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from harness.compiler.cutting import FROM
from harness.compiler.graph import Graph, Operator, Tensor

_LONGEST_NAME = 60
_WORKLESS = ("QUANTIZE", "SHAPE", "RESHAPE", "VAR_HANDLE", "READ_VARIABLE", "CALL_ONCE")


def without(graph: Graph, refused: Collection[Operator]) -> Graph:
    """What the refused operators gave becomes an input, and what only they read an output."""
    kept = tuple(operator for operator in graph.operators if operator not in refused)
    made = dict.fromkeys(tensor for operator in kept for tensor in operator.outputs)
    read = dict.fromkeys(tensor for operator in kept for tensor in operator.inputs if tensor)
    given = {*graph.inputs, *(t for operator in refused for t in operator.outputs if t.dtype == "int8")}
    return replace(
        graph,
        operators=kept,
        inputs=tuple(tensor for tensor in read if tensor in given),
        outputs=tuple(t for t in made if t in graph.outputs or (t not in read and t.dtype == "int8")),
    )


def ways_around(graph: Graph, refused: Collection[Operator]) -> Iterator[str]:
    """Advice for the end of a refusal."""
    part = max(_parts(graph, refused), key=_work, default=[])
    if not _work(part):
        return
    others = set(graph.operators).difference(part)
    given = {tensor for operator in others for tensor in operator.outputs}
    wanted = {*graph.outputs, *(tensor for operator in others for tensor in operator.inputs)}
    starts = dict.fromkeys(t for o in part for t in o.inputs if t in given and t.dtype == "int8")
    ends = [t for o in part for t in o.outputs if t in wanted and (t.dtype == "int8" or t in graph.outputs)]
    names = Counter(tensor.name for operator in graph.operators for tensor in operator.outputs)
    words = [*(FROM + _spelling(t, names) for t in starts), *(_spelling(t, names) for t in ends)]
    if ends:
        flags = " ".join(f"--cut {shlex.quote(word)}" for word in words)
        yield f"To run {len(part)} of its {len(graph.operators)} operators, add {flags}"
    yield "`hil estimate` gives the cycles of all the operators that are not listed here."


def _parts(graph: Graph, refused: Collection[Operator]) -> list[list[Operator]]:
    """The other operators, by how many refused ones lie on the way to them."""
    depths: dict[Tensor | None, int] = {}
    parts = defaultdict(list)
    for operator in graph.operators:
        depth = max((depths.get(tensor, 0) for tensor in operator.inputs), default=0)
        depths |= dict.fromkeys(operator.outputs, depth + (operator in refused))
        if operator not in refused:
            parts[depth].append(operator)
    return list(parts.values())


def _work(operators: list[Operator]) -> int:
    return sum(operator.kind not in _WORKLESS for operator in operators)


def _spelling(tensor: Tensor, names: Counter[str]) -> str:
    """The reader shortens long names, makes up missing ones, and hides characters that do not print."""
    name = tensor.name
    is_typable = (
        len(name) <= _LONGEST_NAME and "?" not in name and not name.startswith(("-", "tensor ", FROM))
    )
    return name if is_typable and names[name] == 1 else str(tensor.index)
