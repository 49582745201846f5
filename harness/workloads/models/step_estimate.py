"""The cycles of a plan's steps on the CPU, with no board."""

from dataclasses import replace

import numpy as np

from harness.boards.ports import load_spec
from harness.compiler.plan import render_plan
from harness.errors import BenchError, InputError
from harness.npu.descriptor import Opcode
from harness.package.model import Package
from harness.results.workload import WorkloadResult
from harness.sim.golden import GoldenModel
from harness.workloads.models.cpu import CpuWindows
from harness.workloads.models.plan import PlanModule
from harness.workloads.models.shares import report_share, with_cpu_steps


def estimate_cpu_steps(package: Package, result: WorkloadResult) -> None:
    """They are built with GCC, and run on the built-in board's simulated core for one random input."""
    spec = load_spec({"cpu_model": "lp-1"})
    data = np.random.default_rng(0).integers(-128, 128, package.input_bytes, np.int8)
    data = np.concatenate([data, np.frombuffer(package.initial_state, np.int8)])
    descriptors = tuple(replace(each, opcode=Opcode(each.opcode)) for each in package.descriptors)
    lean = replace(
        package, descriptors=descriptors, weights=b""
    )  # no step reads them, and they take GCC long
    header, source = render_plan(lean, spec.cache)
    try:
        windows = CpuWindows(PlanModule(replace(lean, header=header, source=source), spec), spec)
        _, steps = windows.predict_staged(data, GoldenModel(package).run(data[None])[0].layers)
    except (BenchError, InputError) as error:
        result.not_checked.append(f"the cycles of the steps on the CPU: {error}")
        return
    on_npu = [own for own, layer in zip(result.layers, package.layers, strict=True) if not layer.on_cpu]
    result.layers = with_cpu_steps(package, on_npu, steps)
    result.metrics["cpu_step_cycles"] = sum(steps)
    waiting = sum(layer.golden.active_cycles for layer in on_npu) * spec.core_hz / spec.npu_hz
    clocks = f"the core at {spec.core_hz / 1e6:g} MHz and the NPU at {spec.npu_hz / 1e6:g} MHz"
    report_share(result, sum(steps), sum(steps) + waiting, spec.core_hz, f"all layers, with {clocks}")
