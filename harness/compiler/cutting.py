"""Cutting a model at some of its tensors. The result is a .tflite file too, which any runtime can run."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import tflite

from harness.compiler import limits
from harness.compiler.reader import checked_model, variable_of
from harness.errors import InputError
from harness.userfiles import unknown_name

FROM = "from:"

# Of the fields of a SubGraph.
_INPUTS_SLOT, _OUTPUTS_SLOT, _OPERATORS_SLOT = 6, 8, 10
_Kind = tflite.BuiltinOperator


def cut(data: bytes, names: Sequence[str]) -> bytes:
    """With these tensors as its outputs, or as inputs where FROM precedes a name, and with nothing idle."""
    with checked_model(data) as model:
        graph = model.Subgraphs(0)
        if (count := graph.OperatorsLength()) > limits.MAX_OPERATORS:
            raise InputError(f"{count:,} operators are above the limit of {limits.MAX_OPERATORS:,}")
        operators = [graph.Operators(index) for index in range(count)]
        producers = {
            tensor: n for n, operator in enumerate(operators) for tensor in _list(operator, "Outputs")
        }
        known = {
            tensor: (graph.Tensors(tensor).Name() or b"").decode(errors="replace") for tensor in producers
        }
        starts = [_find(name.removeprefix(FROM), known) for name in names if name.startswith(FROM)]
        ends = [_find(name, known) for name in names if not name.startswith(FROM)]
        outputs = list(dict.fromkeys(ends or _list(graph, "Outputs")))
        producers = {tensor: index for tensor, index in producers.items() if tensor not in starts}
        kept = _needed(model, operators, producers, outputs)
        read = {tensor for index in kept for tensor in _list(operators[index], "Inputs")}
        if unread := [tensor for tensor in starts if tensor not in read]:
            raise InputError(f"the model cannot start at {known[unread[0]]!r}: no output is computed from it")
        edited, table = bytearray(data), graph._tab
        # Offsets only point forwards, so the list of operators shrinks where it is.
        start = table.Vector(table.Offset(_OPERATORS_SLOT))
        offsets = [operators[index]._tab.Pos - start - 4 * place for place, index in enumerate(kept)]
        struct.pack_into(f"<{1 + len(kept)}I", edited, start - 4, len(kept), *offsets)
        inputs = [tensor for tensor in dict.fromkeys([*_list(graph, "Inputs"), *starts]) if tensor in read]
        for slot, tensors in ((_INPUTS_SLOT, inputs), (_OUTPUTS_SLOT, outputs)):
            if not table.Offset(slot):
                raise InputError("the model has no input or no output")
            edited += bytes(-len(edited) % 4)
            field = table.Pos + table.Offset(slot)
            struct.pack_into("<I", edited, field, len(edited) - field)
            edited += struct.pack(f"<{1 + len(tensors)}i", len(tensors), *tensors)
        return bytes(edited)


def _list(table: Any, field: str) -> list[int]:
    count = getattr(table, f"{field}Length")()
    if count > limits.MAX_OPERANDS:
        raise InputError(f"{count:,} {field.lower()} are above the limit of {limits.MAX_OPERANDS:,}")
    return [getattr(table, field)(index) for index in range(count)]


def _find(name: str, known: dict[int, str]) -> int:
    """By its name, its number, or a part of its name that no other has."""
    for matches in (
        [tensor for tensor, own in known.items() if own == name],
        [tensor for tensor in known if str(tensor) == name],
        [tensor for tensor, own in known.items() if name in own and not name.isdecimal()],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            shown = ", ".join(f"{tensor} {known[tensor][:80]!r}" for tensor in matches[:5])
            raise InputError(f"{name!r} names {len(matches)} tensors, such as {shown}; give its number")
    hint, _, close = unknown_name(
        "tensor", name, (repr(own[:160])[1:-1] for own in known.values())
    ).partition("; ")
    advice = close if close.startswith("did") else "give the name or number of an operator's result"
    raise InputError(f"cannot cut at an {hint}; {advice}")


def _needed(model: Any, operators: list[Any], producers: dict[int, int], outputs: list[int]) -> list[int]:
    """A variable that is read needs the operators that set it, too."""
    codes = (model.OperatorCodes(operator.OpcodeIndex()) for operator in operators)
    kinds = [max(code.BuiltinCode(), code.DeprecatedBuiltinCode()) for code in codes]
    variables = {
        tensor: variable_of(operators[index])
        for tensor, index in producers.items()
        if kinds[index] == _Kind.VAR_HANDLE
    }
    writers = defaultdict(list)
    for index, operator in enumerate(operators):
        if kinds[index] == _Kind.ASSIGN_VARIABLE:
            writers[variables.get(operator.Inputs(0))].append(index)
    initializers = [index for index, kind in enumerate(kinds) if kind == _Kind.CALL_ONCE]
    kept, waiting = set(), [producers[tensor] for tensor in outputs if tensor in producers]
    while waiting:
        if (index := waiting.pop()) not in kept:
            kept.add(index)
            waiting += [
                producers[tensor] for tensor in _list(operators[index], "Inputs") if tensor in producers
            ]
            if kinds[index] == _Kind.READ_VARIABLE:
                waiting += [*writers.pop(variables.get(operators[index].Inputs(0)), ()), *initializers]
    return sorted(kept)
