"""The manifest's account of each TFLite operator: where it runs, how, and at what cost."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from harness.compiler.graph import Graph, Operator, Tensor
from harness.compiler.linking import Linked
from harness.compiler.lowering import Lowered
from harness.npu.descriptor import (
    DESCRIPTOR_BYTES,
    LANES,
    MAX_K_SLICE,
    MAX_TILE_POSITIONS,
    Descriptor,
    Opcode,
)
from harness.npu.result import Counters
from harness.package.model import Package
from harness.sim.tiling import pass_limit, pass_sizes
from harness.sim.timing.layer import RESIDENT_WEIGHT_BYTES, WINDOW_BYTES

Json = dict[str, Any]

_GEOMETRY = ("h", "w", "cin", "cout", "oh", "ow", "kh", "kw", "stride_h", "stride_w")


def quantization_report(source: Tensor, result: Tensor) -> Json:
    names = "input_scale", "input_zero_point", "output_scale", "output_zero_point"
    return dict(zip(names, (*source.quantization, *result.quantization), strict=True))


def traffic_report(counters: list[Counters]) -> Json:
    total = Counters(*map(sum, zip(*counters, strict=True)))
    return {
        "useful_macs": total.useful_macs,
        "pack_cycles": total.pack_cycles,
        "estimated_cycles": total.active_cycles,
        "dma_read_bytes": total.dma_read_bytes,
        "dma_write_bytes": total.dma_write_bytes,
    }


def operator_reports(
    package: Package, graph: Graph, lowered: Lowered, linked: Linked, counters: list[Counters]
) -> list[Json]:
    owned: dict[Operator, list[int]] = defaultdict(list)
    for index, layer in enumerate(linked.layers):
        owned[layer.operator].append(index)
    on_cpu = {step.operator for step in linked.steps}
    entries = []
    for operator in graph.operators:
        indices, rewrites = owned[operator], lowered.program.rewrites.get(operator, [])
        entry = {
            "index": operator.index,
            "operator": operator.kind,
            "descriptor_index": max(indices, default=None),
            "descriptors": indices,
            "rewrites": rewrites,
        }
        if indices:
            entry |= _on_npu(linked, indices[-1]) | traffic_report([counters[index] for index in indices])
            entry |= descriptor_report(linked.descriptors[indices[-1]], counters[indices[-1]])
        elif operator in on_cpu:
            entry["placement"] = "cpu"
        elif operator is lowered.boundary.softmax and package.softmax:
            quantization = quantization_report(operator.operand(0), lowered.boundary.outputs[0].inner)
            pinned = asdict(package.softmax) | {
                k: v for k, v in quantization.items() if k.startswith("output")
            }
            entry |= {"placement": "cpu-softmax", "pinned": pinned, "quantization": quantization}
        elif operator in lowered.boundary.conversions:
            entry |= {"placement": "host", "rewrites": ["done on the host, as TensorFlow Lite Micro rounds"]}
        else:
            entry |= {"placement": "none", "note": "; ".join(rewrites) or "no layer of its own"}
        entries.append(entry)
    return entries


def _on_npu(linked: Linked, index: int) -> Json:
    """An operator is described by its last descriptor."""
    layer, record = linked.layers[index], linked.descriptors[index]
    is_add = record.opcode == Opcode.ADD
    first = layer.inputs[0].quantization
    last = layer.inputs[-1].quantization
    output = layer.output.quantization
    last_reader = min(linked.lives[layer.output.buffer].last, len(linked.order) - 1)
    return {
        "placement": "npu",
        "quantization": {
            "input_scale": first.scale,
            "input_zero_point": first.zero_point,
            "input1_scale": last.scale if is_add else None,
            "input1_zero_point": last.zero_point if is_add else None,
            "output_scale": output.scale,
            "output_zero_point": output.zero_point,
            "act_min": record.act_min,
            "act_max": record.act_max,
        },
        "arena": {
            "input_offset": record.input0_base,
            "input1_offset": record.input1_base if is_add else None,
            "output_offset": record.output_base,
            "output_bytes": record.output_bytes,
            "output_live_until_operator": linked.order[last_reader].operator.index,
        },
    }


def descriptor_report(record: Descriptor, counters: Counters) -> Json:
    """The keys that follow from the descriptor alone."""
    return (
        _schedule(record)
        | _transfers(record, counters)
        | {
            "opcode": int(record.opcode),
            "opcode_name": Opcode(record.opcode).name,
            "weights": {"bytes": record.weight_bytes, "offset": record.weight_base}
            if record.weight_bytes
            else None,
            "params": {"bytes": record.param_bytes, "offset": record.param_base}
            if record.param_bytes
            else None,
        }
    )


def _transfers(record: Descriptor, counters: Counters) -> Json:
    passes = pass_sizes(record, pass_limit(record, None)).total()
    dense = record.opcode in (Opcode.CONV2D, Opcode.FULLY_CONNECTED)
    inputs = record.groups if dense and record.full_k > MAX_K_SLICE else 1
    weights = passes if record.weight_bytes > RESIDENT_WEIGHT_BYTES else int(record.weight_bytes > 0)
    params = passes if record.param_bytes > WINDOW_BYTES else int(record.param_bytes > 0)
    read = counters.dma_read_bytes - DESCRIPTOR_BYTES
    gathered = record.k_slice * record.tile_h * record.tile_w * (1 if dense else LANES)
    return {
        "reloads": {
            "input_k_slice": inputs - 1,
            "input_tensors": inputs,
            "weight_groups": record.groups * weights,
            "weight_tensors": weights,
            "param_tensors": params,
        },
        "buffers": {
            "raw_gather_half_bytes": gathered,
            "packed_a_bytes": record.k_slice * LANES if dense else gathered,
            "packed_w_bytes": record.k_slice * LANES if weights else 0,
            "limit_bytes": WINDOW_BYTES,
        },
        "dma": {
            "gather_read_bytes": read - weights * record.weight_bytes - params * record.param_bytes,
            "weight_read_bytes": weights * record.weight_bytes,
            "param_read_bytes": params * record.param_bytes,
            "read_bytes": read,
            "write_bytes": counters.dma_write_bytes,
            "input_tensor_fetches": inputs,
            "weight_tensor_fetches": weights,
            "param_tensor_fetches": params,
            "useful_macs": counters.useful_macs,
            "pack_cycles": counters.pack_cycles,
            "estimated_cycles": counters.active_cycles,
        },
    }


def _schedule(record: Descriptor) -> Json:
    sizes = [min(record.k_slice, record.full_k - start) for start in range(0, record.full_k, record.k_slice)]
    positions = record.tile_h * record.tile_w
    return {
        "geometry": {name: getattr(record, name) for name in _GEOMETRY}
        | {"pads": [record.pad_top, record.pad_bottom, record.pad_left, record.pad_right]},
        "full_k": record.full_k,
        "k_slice": record.k_slice,
        "k_slices": {"count": len(sizes), "sizes": sizes},
        "single_slice": len(sizes) == 1,
        "tile": {
            "tile_h": record.tile_h,
            "tile_w": record.tile_w,
            "positions": positions,
            "tiles": -(-record.oh // record.tile_h) * -(-record.ow // record.tile_w),
        },
        "lane_tails": {
            "cout_mod8": record.cout % LANES,
            "oh_mod_tile": record.oh % record.tile_h,
            "ow_mod_tile": record.ow % record.tile_w,
        },
        "tail_utilization": {
            "output_channels": record.cout / (record.groups * LANES),
            "tile_positions": positions / MAX_TILE_POSITIONS,
        },
    }
