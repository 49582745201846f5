"""`npu.json`: retroSoC's schema 1, with our additions as further keys."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict

from harness.compiler.graph import Graph, Tensor
from harness.compiler.linking import Linked
from harness.compiler.lowering import Lowered
from harness.compiler.options import CompileOptions
from harness.compiler.plan import CAPABILITY_MASK, opcode_mask
from harness.compiler.program import LoweredLayer, LoweredStep
from harness.compiler.report import Json, operator_reports, quantization_report, traffic_report
from harness.npu.descriptor import DESCRIPTOR_BYTES
from harness.npu.result import Counters
from harness.package import files
from harness.package.cpu_steps import VALUES, CpuStep
from harness.package.model import EdgeTensor, Package
from harness.package.origin import OURS
from harness.package.schema import EXTENSION, NUMERIC_PROFILE, SCHEMA, STAGED_EXTENSION
from harness.sim.timing import predict

_COMPILER = {"contract": "npu-p5/1.0.1", "git_revision": "unknown", "git_dirty": False, "name": OURS}


def manifest_of(
    package: Package, graph: Graph, lowered: Lowered, linked: Linked, options: CompileOptions
) -> Json:
    counters = [timing.counters for timing in predict(package.relocated())]
    common = {
        "workload": package.workload,
        "source_model_sha256": package.model_sha256,
        "numeric_profile": NUMERIC_PROFILE,
        "compiler": _COMPILER,
        "arena_bytes": package.arena_bytes,
        "required_capability_mask": CAPABILITY_MASK,
        "required_opcode_mask": opcode_mask(package),
    }
    operators = operator_reports(package, graph, lowered, linked, counters)
    guards = {"guard_bytes": package.guard_bytes} if package.guard_bytes else {}
    own, tensors, report = (_staged if package.is_staged else _simple)(package, lowered, linked)
    layers = [_layer(index, layer, package.layer_names[index]) for index, layer in enumerate(linked.layers)]
    return common | {
        **own,
        **guards,
        "schema": SCHEMA,
        "options": {"arena": options.arena, "cache": options.cache, "upstream": options.upstream},
        "preprocessing": {"kind": options.preprocessing, "placement": "application"},
        "required_capability_bits": ["EXECUTION_READY", "DOUBLE_ROUNDING"],
        **contents_keys(package),
        "tensors": tensors | {"layers": layers},
        "warnings": list(package.warnings),
        "report": common
        | {
            "arena_note": f"the job {'keeps' if package.keeps_input else 'overwrites'} its input",
            "cycle_model": "predicted ACTIVE_CYCLES, with memory that answers in one cycle",
            **report,
            "operators": operators,
            "rewrites": [
                {"index": entry["index"], "operator": entry["operator"], "rewrite": rewrite}
                for entry in operators
                for rewrite in entry["rewrites"]
            ],
            "totals": totals_report(package, counters),
        },
    }


def contents_keys(package: Package) -> Json:
    """Those that must change with the other files."""
    return {
        "files": {
            name: {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
            for name, data in files.contents(package).items()
        },
        "relocations": [relocation._asdict() for relocation in files.relocations(package.descriptors)],
    }


def _simple(package: Package, lowered: Lowered, linked: Linked) -> tuple[Json, Json, Json]:
    """The keys of retroSoC's plan: at the top, in `tensors` and in `report`."""
    boundary, job = lowered.boundary, {"kind": "npu", "first_descriptor": 0, "count": len(linked.layers)}
    last = max(n for n, layer in enumerate(linked.layers) if layer.output.buffer is lowered.outputs[0])
    source = _edge(package.input, boundary.inputs[0].inner) | {
        "scale": package.input.scale,
        "zero_point": package.input.zero_point,
        "offset": package.input.offset,
    }
    output = _edge(package.output, boundary.outputs[0].inner) | {
        "placement": "cpu-softmax" if package.softmax else "npu",
        "source_descriptor": last,
        "source_offset": package.output.offset,
    }
    steps = [job, *_softmax_step(package, last)]
    return (
        {"extension": EXTENSION, "input_offset": package.input.offset, "steps": steps},
        {"input": source, "output": quantization_report(boundary.results[0], boundary.outputs[0].inner)},
        {"input": source, "output": output},
    )


def _staged(package: Package, _: Lowered, linked: Linked) -> tuple[Json, Json, Json]:
    tensors = {
        "inputs": list(map(_staged_edge, package.inputs)),
        "outputs": list(map(_staged_edge, package.outputs)),
        "variables": list(map(asdict, package.variables)),
    }
    return {"extension": STAGED_EXTENSION, "steps": list(_staged_steps(package, linked))}, tensors, {}


def _staged_edge(edge: EdgeTensor) -> Json:
    entry = {name: value for name, value in asdict(edge).items() if name != "shape"}
    return entry | {"model_shape": list(edge.shape), "bytes": edge.span.size}


def _staged_steps(package: Package, linked: Linked) -> Iterator[Json]:
    counts = {job.start: len(job) for job in package.jobs}
    for layer in package.layers:
        if isinstance(layer.work, CpuStep):
            yield _cpu_step(layer.work, linked.steps[layer.number])
        elif layer.number in counts:
            yield {"kind": "npu", "first_descriptor": layer.number, "count": counts[layer.number]}


def _cpu_step(step: CpuStep, lowered: LoweredStep) -> Json:
    return {
        "kind": "cpu",
        "op": step.op.value,
        "name": step.name,
        "shape": list(step.shape),
        "sources": [source._asdict() | {"strides": list(source.strides)} for source in step.sources],
        "values": dict(zip(VALUES.get(step.op, ()), step.values, strict=True)),
        "output_offset": step.output_offset,
        "table_offset": step.table_offset,
        "operator_index": lowered.operator.index,
        "tensor_index": lowered.output.buffer.tensor_index,
        "tensor_offset": lowered.step.output_offset,
    }


def _edge(edge: EdgeTensor, tensor: Tensor) -> Json:
    w, channels = (1, 1, *edge.shape)[-2:]
    return {
        "tensor_index": tensor.index,
        "shape": [edge.size // (w * channels), w, channels],
        "model_shape": list(edge.shape),
        "bytes": edge.size,
        "dtype": edge.dtype,
        "outer_scale": edge.outer_scale,
        "outer_zero_point": edge.outer_zero_point,
    }


def _softmax_step(package: Package, source: int) -> list[Json]:
    if package.softmax is None:
        return []
    step = {
        "kind": "cpu",
        "op": "softmax",
        "source_descriptor": source,
        "note": "integer softmax, row by row",
    }
    return [step | asdict(package.softmax)]


def _layer(index: int, layer: LoweredLayer, name: str) -> Json:
    """With a `tensor_index`, the descriptor's output is that TFLite tensor from `tensor_offset` on."""
    return {
        "descriptor_index": index,
        "name": name,
        "operator_index": layer.operator.index,
        "output_scale": layer.output.quantization.scale,
        "output_zero_point": layer.output.quantization.zero_point,
        "tensor_index": layer.output.buffer.tensor_index,
        "tensor_offset": layer.descriptor.output_base,
    }


def totals_report(package: Package, counters: list[Counters]) -> Json:
    return traffic_report(counters) | {
        "descriptors": len(counters),
        "descriptor_read_bytes": len(counters) * DESCRIPTOR_BYTES,
        "weights_bytes": len(package.weights),
        "params_bytes": len(package.params),
    }
