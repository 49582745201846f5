"""What is left of a model without the operators that the compiler refuses."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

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
    tainted: set[Tensor] = set()
    wanted, clean = set(graph.outputs), []
    for operator in graph.operators:
        if operator in refused or tainted.intersection(operator.inputs):
            tainted.update(operator.outputs)
            wanted.update(filter(None, operator.inputs))
        else:
            clean.append(operator)
    ends = [t for o in clean for t in o.outputs if t in wanted and (t.dtype == "int8" or t in graph.outputs)]
    if ends and any(operator.kind not in _WORKLESS for operator in clean):
        names = Counter(tensor.name for operator in graph.operators for tensor in operator.outputs)
        words = (
            shlex.quote(t.name) if names[t.name] == 1 and _is_typable(t.name) else str(t.index) for t in ends
        )
        yield f"To run the operators before that, add {' '.join(f'--cut {word}' for word in words)}"
    if any(o not in refused and o.kind not in _WORKLESS for o in graph.operators):
        yield "`hil estimate` gives the cycles of all the operators that are not listed here."


def _is_typable(name: str) -> bool:
    """The reader shortens long names, makes up missing ones, and hides characters that do not print."""
    return len(name) <= _LONGEST_NAME and "?" not in name and not name.startswith(("-", "tensor "))
