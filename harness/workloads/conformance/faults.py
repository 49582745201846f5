"""Jobs that must fail. A fault's fields are required only where the RTL was measured with that violation."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from harness.boards.spec import BoardSpec
from harness.jobs.build import GUARD_BYTES, build_job, descriptors_of, memory_of
from harness.jobs.raw import OPTIONAL_FIELDS, RawJob, Segment
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import DESCRIPTOR_BYTES, FIELDS, Descriptor, Opcode, pack_words
from harness.npu.encoding import ADD_LEFT_SHIFT
from harness.npu.result import NO_LANE, Fault, ResultCode
from harness.workloads.conformance.edges import HALF, INT32_MAX, plain_layer

# From a valid descriptor and the array's address: new values for fields by name, and for words by number.
Change = dict[str | int, int | Callable[[Descriptor, int], int]]

_CONV, _DEPTHWISE, _DENSE, _ADD, _POOL, _, _GLOBAL, _CLAMP = (plain_layer(opcode, 4) for opcode in Opcode)
_TALL = LayerSpec(Opcode.MAX_POOL, h=17, kh=16)
_STRIDED = LayerSpec(Opcode.CONV2D, h=4, w=4, stride_h=2, stride_w=2)
_WIDENING = LayerSpec(Opcode.CONV2D, h=3, w=3, cin=4, cout=8, kh=3, kw=3)
_TOP = (1 << 32) - 8


def _as(field: str, more: int = 0) -> Callable[[Descriptor, int], int]:
    return lambda layer, _: int(getattr(layer, field)) + more


def _array(_: Descriptor, address: int) -> int:
    return address


# The layer, what is changed, the fault, and the word that FAULT_ADDRESS points at.
_MEASURED: dict[str, tuple[LayerSpec, Change, Fault, int]] = {
    "version-2": (_CONV, {0: 0x0200_0001}, Fault.DESCRIPTOR, 0),
    "reserved-bits-by-the-opcode": (_CLAMP, {0: 0x0100_0108}, Fault.DESCRIPTOR, 0),
    "reserved-word(1)": (_CLAMP, {1: 1}, Fault.DESCRIPTOR, 1),
    "reserved-word(31)": (_CLAMP, {31: 1 << 31}, Fault.DESCRIPTOR, 31),
    "opcode(0)": (_CLAMP, {"opcode": 0}, Fault.UNSUPPORTED, 0),
    "opcode(9)": (_CLAMP, {"opcode": 9}, Fault.UNSUPPORTED, 0),
    "input-zero-sign-extended": (_DENSE, {20: 0xFFFF_FFF9}, Fault.DESCRIPTOR, 20),
    "bounds-inverted": (_CLAMP, {"act_min": 1, "act_max": 0}, Fault.DESCRIPTOR, 23),
    "tile-of-nine": (_CONV, {"tile_h": 3, "tile_w": 3}, Fault.DESCRIPTOR, 14),
    "tile-taller-than-output": (_CLAMP, {"tile_h": 4}, Fault.RANGE, 14),
    "k-slice(0)": (_CONV, {"k_slice": 0}, Fault.DESCRIPTOR, 15),
    "k-slice-past-reduction": (_CONV, {"k_slice": _as("full_k", 1)}, Fault.UNSUPPORTED, 15),
    "unused-input1_base": (_CONV, {"input1_base": _as("input0_base")}, Fault.DESCRIPTOR, 3),
    "global-pool-with-kernel": (_GLOBAL, {12: 0x0101_0101}, Fault.DESCRIPTOR, 12),
    "h(0)": (_CLAMP, {"h": 0}, Fault.RANGE, 6),
    "channels(4097)": (_CLAMP, {"cin": 4097, "cout": 4097}, Fault.RANGE, 7),
    "oh-one-short": (_CONV, {"oh": _as("oh", -1)}, Fault.RANGE, 8),
    "pad-as-large-as-kernel": (_CONV, {"pad_top": 3}, Fault.RANGE, 13),
    "stride(3)": (_STRIDED, {"stride_h": 3, "stride_w": 3}, Fault.UNSUPPORTED, 12),
    "kernel(17)": (_TALL, {"kh": 17, "oh": 1}, Fault.UNSUPPORTED, 12),
    "depth-multiplier": (_WIDENING, {"opcode": 2, "k_slice": 9, "weight_bytes": 72}, Fault.UNSUPPORTED, 7),
    "pool-zero-points-differ": (_POOL, {"output_zero": 1}, Fault.UNSUPPORTED, 22),
    "weight_bytes-short": (_CONV, {"weight_bytes": _as("weight_bytes", -8)}, Fault.DESCRIPTOR, 25),
    "param_base-unaligned": (_DENSE, {"param_base": _as("param_base", 16)}, Fault.DESCRIPTOR, 5),
    "input0_row_bytes-short": (_CONV, {"input0_row_bytes": _as("input0_row_bytes", -1)}, Fault.RANGE, 9),
    "input0_bytes-short": (_CONV, {"input0_bytes": _as("input0_bytes", -1)}, Fault.RANGE, 16),
    "output_bytes-short": (_ADD, {"output_bytes": _as("output_bytes", -1)}, Fault.RANGE, 18),
    "input0-wraps": (_CLAMP, {"input0_base": _TOP}, Fault.RANGE, 2),
    "output-over-input0": (_CLAMP, {"input0_base": _as("output_base", 1)}, Fault.RANGE, 0),
    "output-over-weights": (_DENSE, {"weight_base": _as("output_base")}, Fault.RANGE, 0),
    "output-over-descriptors": (_CLAMP, {"output_base": _array}, Fault.RANGE, 0),
}

_UNUSED_BY_CLAMP = (
    "input1_row_bytes",
    "input1_bytes",
    "input1_zero",
    "param_base",
    "param_bytes",
    "weight_base",
    "weight_bytes",
)
_UNMEASURED: dict[str, tuple[LayerSpec, Change]] = {
    **{f"reserved-word({word})": (_CLAMP, {word: 1 << word}) for word in range(26, 31)},
    **{f"unused-{field}": (_CLAMP, {field: 64}) for field in _UNUSED_BY_CLAMP},
    **{f"{field}(0)": (_CONV, {field: 0}) for field in ("w", "cin", "cout", "oh", "ow", "kh", "kw")},
    **{f"{field}(0)": (_CONV, {field: 0}) for field in ("stride_h", "stride_w", "tile_h", "tile_w")},
    **{f"{field}(4097)": (_GLOBAL, {field: 4097}) for field in ("h", "w")},
    **{
        f"{field}-short": (_ADD, {field: _as(field, -1)})
        for field in ("input1_row_bytes", "input1_bytes", "output_row_bytes", "param_bytes")
    },
    **{f"{name}-wraps": (_ADD, {f"{name}_base": _TOP}) for name in ("input1", "output")},
    "opcode(129)": (_CONV, {"opcode": 129}),
    "reserved-bits-by-the-tile": (_CLAMP, {14: 0x1_0101}),
    "reserved-bits-by-the-bounds": (_CLAMP, {23: 0x1_7F80}),
    "input1-zero-sign-extended": (_ADD, {21: 0xFFFF_FFFF}),
    "output-zero-sign-extended": (_DENSE, {22: 0xFFFF_FFFF}),
    "tile-wider-than-output": (_CLAMP, {"tile_h": 1, "tile_w": 6}),
    "k-slice(1025)": (LayerSpec(Opcode.GLOBAL_AVERAGE_POOL, w=1025), {"k_slice": 1025}),
    "ow-one-short": (_POOL, {"ow": _as("ow", -1)}),
    "right-pad-as-large-as-kernel": (_POOL, {"pad_right": 3}),
    "depthwise-kernel(1x1)": (_DEPTHWISE, {12: 0x0101_0101, 13: 0, "k_slice": 1, "weight_bytes": 8}),
    "fully-connected-with-rows": (LayerSpec(Opcode.CONV2D, h=2), {"opcode": 3}),
    "global-pool-with-rows": (_CLAMP, {"opcode": 7, 12: 0}),
    "global-pool-with-padding": (_GLOBAL, {"pad_left": 1}),
    "clamp-with-stride": (_CLAMP, {"stride_w": 2}),
    "clamp-with-padding": (_CLAMP, {"pad_bottom": 1}),
    "clamp-zero-points-differ": (_CLAMP, {"output_zero": 1}),
    "pool-drops-a-channel": (_POOL, {"cout": 3}),
    "weight_base-unaligned": (_DENSE, {"weight_base": _as("weight_base", 8)}),
    "param_bytes-long": (_DENSE, {"param_bytes": _as("param_bytes", 16)}),
    "output-over-input1": (_ADD, {"input1_base": _as("output_base")}),
    "output-over-parameters": (_DENSE, {"param_base": _as("output_base")}),
    "input-over-weights": (_DENSE, {"input0_base": _as("weight_base")}),
    "input-over-parameters": (_DENSE, {"input0_base": _as("param_base")}),
    "input-over-descriptors": (_CLAMP, {"input0_base": _array}),
}


def _summing(opcode: Opcode, params: Any, terms: Any = 1, weights: Any = 1, **shape: Any) -> LayerSpec:
    data = {"input0_data": terms, "weight_data": weights, "param_data": params}
    arrays: dict[str, Any] = {name: np.array(values) for name, values in data.items()}
    return LayerSpec(opcode, **shape, **arrays)


def _dense(*params: int, weight: int = 1) -> LayerSpec:
    return _summing(Opcode.FULLY_CONNECTED, params, weights=weight)


def _add(*params: int) -> LayerSpec:
    return replace(_summing(Opcode.ADD, params, 127), weight_data=None, input1_data=np.array(127))


_PLAIN = (0, HALF, 0, 0)
_NEARLY_FULL, _NEARLY_EMPTY = (INT32_MAX - 3, HALF, -25, 0), (-INT32_MAX + 3, HALF, -25, 0)
_OVERFLOW = _dense(INT32_MAX, HALF, 0, 0)
# Each has one bad operand or one output that overflows. None marks a fault code that was not measured.
_BAD_OPERANDS: dict[str, tuple[LayerSpec, Fault | None]] = {
    "shift(31)": (_dense(-1, HALF, 31, 0), Fault.DESCRIPTOR),
    "shift(-32)": (_dense(0, HALF, -32, 0), Fault.DESCRIPTOR),
    "negative-multiplier": (_dense(0, -HALF, 0, 0), Fault.DESCRIPTOR),
    "reserved-parameter-word": (_dense(0, HALF, 0, 1), Fault.DESCRIPTOR),
    "add-left-shift(19)": (_add(19, HALF, 0, HALF, 0, HALF, -20, 0), Fault.DESCRIPTOR),
    "add-shift(-32)": (_add(ADD_LEFT_SHIFT, HALF, 0, HALF, -32, HALF, -20, 0), None),
    "add-negative-multiplier": (_add(ADD_LEFT_SHIFT, HALF, 0, HALF, 0, -HALF, -20, 0), None),
    "add-reserved-parameter-word": (_add(ADD_LEFT_SHIFT, HALF, 0, HALF, 0, HALF, -20, 1), None),
    "weight(-128)": (_dense(*_PLAIN, weight=-128), None),
    "sum-overflows": (_OVERFLOW, Fault.ARITHMETIC),
    "sum-overflows-and-returns": (
        _summing(Opcode.FULLY_CONNECTED, _NEARLY_FULL, terms=[9, -9], cin=2),
        Fault.ARITHMETIC,
    ),
    "sum-underflows-in-one-lane": (
        _summing(Opcode.CONV2D, [_PLAIN, _NEARLY_EMPTY], terms=[[0], [0], [-9]], w=3, tile_w=3, cout=2),
        Fault.ARITHMETIC,
    ),
    "sum-overflows-in-a-later-tile": (
        _summing(Opcode.CONV2D, _NEARLY_FULL, terms=[[0], [1], [2], [9]], w=4, tile_w=2),
        Fault.ARITHMETIC,
    ),
    "depthwise-sum-overflows": (
        _summing(Opcode.DEPTHWISE3X3, [_PLAIN, _PLAIN, _NEARLY_FULL], h=3, w=3, cin=3),
        Fault.ARITHMETIC,
    ),
    "left-shift-overflows": (_dense(1, HALF, 30, 0), Fault.ARITHMETIC),
    "add-input-overflows": (_add(ADD_LEFT_SHIFT, HALF, 5, HALF, 0, HALF, -20, 0), Fault.ARITHMETIC),
    "add-sum-overflows": (_add(ADD_LEFT_SHIFT, INT32_MAX, 4, INT32_MAX, 4, HALF, -25, 0), Fault.ARITHMETIC),
}


def fault_jobs(spec: BoardSpec, not_checked: list[str]) -> Iterator[RawJob]:
    """An NPU refuses an opcode that it lacks before all else, so such layers show no other fault."""
    if {*spec.opcodes} != {*Opcode}:
        not_checked.append("faults in layers whose opcode is not among the board's npu_opcodes")
    for name, (layer, change, fault, word) in _MEASURED.items():
        if layer.opcode in spec.opcodes:
            yield _refused(_changed(name, [layer], change, spec), fault, word)
    for name, (layer, change) in _UNMEASURED.items():
        if layer.opcode in spec.opcodes:
            yield _failing(_changed(name, [layer], change, spec))
    for name, (layer, code) in _BAD_OPERANDS.items():
        if layer.opcode in spec.opcodes:
            job = _without_last_output(build_job(f"fault-{name}", [layer], spec))
            yield replace(job, result_code=ResultCode.ERROR, fault_code=code) if code else _failing(job)
    # A fault undoes nothing.
    conv, clamp = _offered(_CONV, spec), _offered(_CLAMP, spec)
    yield _refused(_changed("in-second-descriptor", [conv, clamp], {1: 1}, spec), Fault.DESCRIPTOR, 1)
    yield _without_last_output(build_job("fault-overflow-in-second-descriptor", [_POOL, _OVERFLOW], spec))
    yield from _bus_errors(spec)
    yield build_job("good-job-after-the-faults", [conv], spec)


def _offered(layer: LayerSpec, spec: BoardSpec) -> LayerSpec:
    return layer if layer.opcode in spec.opcodes else plain_layer(spec.opcodes[0], 4)


def _bus_errors(spec: BoardSpec) -> Iterator[RawJob]:
    """Jobs whose DMA is aimed at registers, which it cannot reach. These are read-only, so it is safe."""
    assert spec.npu_base is not None
    layer = _offered(_dense(*_PLAIN), spec)
    for operand in ("input0", "weight", "param", "output"):
        if operand in layer.operands:
            job = _changed(f"{operand}_base-in-registers", [layer], {f"{operand}_base": spec.npu_base}, spec)
            yield _failing(_without_last_output(job))
    job = _changed("descriptors-in-registers", [_offered(_CLAMP, spec)], {}, spec)
    yield _failing(replace(job, job_base=spec.npu_base))


def _changed(name: str, layers: list[LayerSpec], change: Change, spec: BoardSpec) -> RawJob:
    """A job whose last descriptor is made invalid, and must leave its output as it was."""
    job = build_job(f"fault-{name}", layers, spec)
    valid = descriptors_of(job)[-1]
    values = {key: value(valid, job.job_base) if callable(value) else value for key, value in change.items()}
    words = list(replace(valid, **{key: values[key] for key in FIELDS if key in values}).words())
    words = [values.get(index, word) for index, word in enumerate(words)]
    memory = memory_of(
        [*job.memory, Segment(job.job_base + (len(layers) - 1) * DESCRIPTOR_BYTES, pack_words(words))]
    )
    untouched = job.expect[-1].span
    return replace(
        job,
        memory=tuple(Segment(block.address, memory.read(*block.span)) for block in job.memory),
        expect=(*job.expect[:-1], Segment(untouched.address, memory.read(*untouched))),
    )


def _refused(job: RawJob, fault: Fault, word: int) -> RawJob:
    last = job.job_count - 1
    return replace(
        job,
        result_code=ResultCode.ERROR,
        fault_code=fault,
        fault_descriptor=last,
        completed_descriptors=last,
        fault_address=job.job_base + last * DESCRIPTOR_BYTES + 4 * word,
        fault_info=NO_LANE << 8,
    )


def _failing(job: RawJob) -> RawJob:
    unchecked: dict[str, Any] = dict.fromkeys(OPTIONAL_FIELDS)
    return replace(job, result_code=ResultCode.ERROR, **unchecked)


def _without_last_output(job: RawJob) -> RawJob:
    """How much a layer has stored when it faults is not specified, so only its guards are compared."""
    address, data = job.expect[-1]
    guards = (
        Segment(address, data[:GUARD_BYTES]),
        Segment(address + len(data) - GUARD_BYTES, data[-GUARD_BYTES:]),
    )
    return replace(job, expect=(*job.expect[:-1], *guards))
