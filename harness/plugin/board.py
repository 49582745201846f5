"""What the `board` fixture gives a test."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from numpy.typing import ArrayLike, DTypeLike

from harness.arguments import Argument
from harness.boards.placement import Placement, Places
from harness.errors import BenchError
from harness.inputs.options import InputOptions
from harness.inputs.selection import check_share, select_inputs
from harness.plugin.hardware import AnyPath, HardwareAccess
from harness.plugin.verdicts import passed
from harness.results.workload import WorkloadResult
from harness.run.session import BoardSession
from harness.userfiles import validate
from harness.workloads.catalog import Unavailable, WorkloadEntry
from harness.workloads.models import MODEL
from harness.workloads.models.budgets import Budgets
from harness.workloads.models.packages import PlanKind, apply_cut, obtain_placed, target_name

if TYPE_CHECKING:
    from harness.workloads.kernels.run import KernelRun
    from harness.workloads.matmul.run import MatmulRun


class BoardUnderTest(HardwareAccess):
    """Each method that runs a workload records its result, and ends the test if that is not a pass."""

    def __init__(self, session: BoardSession, test_name: str, *, strict: bool) -> None:
        super().__init__(session, test_name)
        self._strict = strict
        self.name = session.board.name
        self.kind = session.board.spec.kind

    def run_model(
        self,
        model: AnyPath,
        *,
        inputs: AnyPath | None = None,
        random: int | None = None,
        seed: int = 0,
        min_top1: float | None = None,
        min_auc: float | None = None,
        max_latency_ms: float | None = None,
        max_cycles: int | None = None,
        max_arena_bytes: int | None = None,
        arena: PlanKind = "separate",
        place: Places = None,
        traffic: str | None = None,
        reference: AnyPath | None = None,
        cut: str | Sequence[str] = (),
        energy: bool = False,
        window: float = 10,
        name: str | None = None,
        **input_options: Any,
    ) -> WorkloadResult:
        """Run a .tflite file or a package folder. `input_options` are those of workloads.yaml."""
        from harness.sweep.energy import EnergyMethod
        from harness.workloads.models.workload import ModelWorkload

        tensors = [cut] if isinstance(cut, str) else cut
        path, against = apply_cut(Path(model), None if reference is None else Path(reference), tensors)
        placement = Placement.of(place, traffic, "run_model")
        package = obtain_placed(path, arena, self._session.board.spec, against, placement)
        options = validate(InputOptions, input_options, "run_model")
        samples = select_inputs(
            package.inputs, None if inputs is None else Path(inputs), random, seed, options
        )
        check_share(min_top1, samples, "run_model: min_top1", inputs)
        source = None if name else Path(model)
        title = name or placement.title(target_name(path))
        workload = ModelWorkload(title, package, samples, min_top1, source, min_auc)
        limits = {
            "max_latency_ms": max_latency_ms,
            "max_cycles": max_cycles,
            "max_arena_bytes": max_arena_bytes,
        }
        workload.budgets = validate(Budgets, limits, "run_model")
        workload.measure = EnergyMethod(window).on(self._session.board) if energy else None
        return passed(workload.run(self._session))

    def sweep(
        self,
        model: AnyPath,
        settings: Mapping[str, Sequence[Any] | str],
        *,
        inputs: AnyPath | None = None,
        random: int | None = None,
        seed: int = 0,
        search: bool = False,
        edge_repeat: int = 0,
        rank: str | None = None,
        energy: bool = False,
        window: float = 10,
        name: str | None = None,
        **input_options: Any,
    ) -> WorkloadResult:
        """Run a model at every combination of `settings`: lists of values, or text as after `--set`."""
        from harness.sweep.energy import EnergyMethod
        from harness.sweep.settings import SweptModel, parse_values
        from harness.sweep.workload import SweepOptions, SweepWorkload, sweep_name

        values = {key: parse_values(key, v) if isinstance(v, str) else list(v) for key, v in settings.items()}
        swept, options = SweptModel(Path(model)), validate(InputOptions, input_options, "sweep")
        edges = swept.package(self._session.board.spec).inputs
        samples = select_inputs(edges, None if inputs is None else Path(inputs), random, seed, options)
        method = EnergyMethod(window) if energy else None
        how = SweepOptions(search=search, edge_repeat=edge_repeat, rank=rank, energy=method)
        title, source = (name, None) if name else (sweep_name(target_name(swept.path), values), swept.path)
        return passed(SweepWorkload(title, swept, samples, values, how, source).run(self._session))

    def replay(self, jobs: AnyPath, *, name: str | None = None) -> WorkloadResult:
        """Run a file of raw jobs from a reset."""
        from harness.workloads.jobs.replay import JobsWorkload

        path = Path(jobs)
        return passed(JobsWorkload(name or path.stem, path).run(self._session))

    def run_kernel(
        self,
        source: AnyPath | Sequence[AnyPath],
        function: str,
        arguments: Mapping[str, Argument],
        reference: Callable[..., object],
        *,
        returns: DTypeLike | None = None,
        flags: Sequence[str] = (),
        layout: int = 0,
        stack_bytes: int = 16_384,
        max_instructions: int = 100_000_000,
        name: str | None = None,
    ) -> "KernelRun":
        """Call a function of C or assembly files. `reference` gives its outputs from the inputs it names."""
        from harness.workloads.kernels.run import KernelWorkload

        run = KernelWorkload(
            sources=[Path(path) for path in ([source] if isinstance(source, str | PathLike) else source)],
            function=function,
            arguments=arguments,
            reference=reference,
            returns=returns,
            flags=flags.split() if isinstance(flags, str) else flags,
            layout=layout,
            stack_bytes=stack_bytes,
            max_instructions=max_instructions,
            name=name or "",
        ).run(self._session)
        passed(run.result)
        return run

    def matmul(
        self,
        x: ArrayLike,
        w: ArrayLike,
        *,
        input_zero: int = 0,
        weight_zero: int = 0,
        output_zero: int = 0,
        input_scale: float = 1,
        weight_scale: ArrayLike = 1,
        output_scale: ArrayLike = 1,
        bias: ArrayLike | None = None,
        tile_m: int | None = None,
        tile_n: int | None = None,
        name: str | None = None,
    ) -> "MatmulRun":
        """X[M, K] times the transpose of W[N, K] on the NPU, in uint8."""
        from harness.workloads.matmul.product import Product
        from harness.workloads.matmul.run import MatmulWorkload

        zeros, scales = (input_zero, weight_zero, output_zero), (input_scale, weight_scale, output_scale)
        run = MatmulWorkload(Product(x, w, bias, zeros, scales), tile_m, tile_n, name).run(self._session)
        passed(run.result)
        return run

    def _run_workload(self, workload: WorkloadEntry) -> WorkloadResult:
        from harness.workloads.models.workload import ModelWorkload

        try:
            path, reference = workload.locate_models(self._session.board.spec.cache)
        except Unavailable as error:
            with self._session.workload(workload.name, MODEL) as result:
                result.unavailable = error.reason
            if self._strict:
                raise BenchError("workload", f"{workload.name} is unavailable: {error.reason}") from None
            pytest.skip(f"not run: {error.reason}")
        if workload.jobs:
            return self.replay(path, name=workload.name)
        package = obtain_placed(
            path, workload.arena or "separate", self._session.board.spec, reference, workload.placement
        )
        inputs = workload.open_inputs(package.inputs)
        model = ModelWorkload(workload.name, package, inputs, workload.min_top1, min_auc=workload.min_auc)
        model.budgets = workload
        return passed(model.run(self._session))
