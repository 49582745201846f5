"""`hil run`, `hil simulate` and `hil estimate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import Target, takes
from harness.options import BOARD, HISTORY, INPUTS, OUTPUT, RUNNING, Options

Cycles = Annotated[int, Option(min=1, max=10_000, help="In NPU cycles.")]
Gap = Annotated[int, Option(min=0, max=10_000, help="Idle NPU cycles between the beats of a burst.")]


@takes(BOARD, INPUTS, RUNNING, HISTORY, OUTPUT)
def run(target: Target, options: Options) -> None:
    """Run a model on a board, and compare every layer and counter with the golden values."""
    from harness.cli import frame
    from harness.cli.targets import inputs_of, model_and_reference
    from harness.sweep.energy import EnergyMethod
    from harness.workloads.models.packages import obtain_placed
    from harness.workloads.models.speedup import SpeedupWorkload
    from harness.workloads.models.workload import ModelWorkload

    energy = EnergyMethod(seconds) if (seconds := options.for_energy()) else None
    bench, names = frame.choose_boards(options)
    model, reference = model_and_reference(target, options)
    placement = options.for_placement()
    model = model._replace(name=placement.title(model.name))
    package = obtain_placed(model.path, options.arena, bench.boards[names[0]], reference, placement)
    samples = inputs_of(model, package.inputs, options)
    if options.split:
        from harness.workloads.models.split import SplitModel, run_split

        with frame.whole_run(options) as whole:
            shared = SplitModel(model.name, model.path, options.arena, model.source, reference, placement)
            run_split(whole, bench, names, shared, samples, options.min_top1, min_auc=options.min_auc)
    else:
        with frame.board_session(bench, names[0], options) as session:
            if options.speedup:
                SpeedupWorkload(model.name, package, samples, model.source).run(session)
            else:
                workload = ModelWorkload(
                    model.name, package, samples, options.min_top1, model.source, options.min_auc
                )
                workload.measure = energy.on(session.board) if energy else None
                workload.run(session)


@takes(INPUTS, OUTPUT, "arena", "cut", "reference")
def simulate(
    target: Target,
    options: Options,
    layers: Annotated[
        Path | None, Option(metavar="DIR", help="Save each input's layers as an .npz file.")
    ] = None,
    float_model: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="The .tflite from before quantization: show how far each layer is from it."
        ),
    ] = None,
) -> None:
    """Compute a model's golden outputs, layer digests and counters, with no board."""
    from harness.cli import frame
    from harness.cli.targets import inputs_of, model_and_reference
    from harness.report.cases import output_table
    from harness.userfiles import as_stored
    from harness.workloads.models import golden
    from harness.workloads.models.packages import obtain_package

    model, reference = model_and_reference(target, options)
    package = obtain_package(model.path, options.arena, reference=reference)
    inputs = inputs_of(model, package.inputs, options)
    distance = None
    if float_model:  # only then is the TFLite schema worth loading
        from harness.workloads.models.float_distance import FloatDistance

        distance = FloatDistance(as_stored(float_model), package, inputs)
    with frame.run_without_board(options.json) as results:
        result = golden.simulate(model.name, package, inputs, layers, results.append)
        if distance:
            distance.tell(result)
        frame.console().print(output_table(result.cases))


@takes(OUTPUT, "arena", "cut")
def estimate(
    target: Annotated[Path, Argument(help="A model, as for `hil run`, or a .jsonl file of jobs.")],
    options: Options,
    read_latency: Cycles = 1,
    write_latency: Cycles = 1,
    read_gap: Gap = 0,
    write_gap: Gap = 0,
) -> None:
    """Predict the NPU's ten counters, and show where the cycles go."""
    from harness.cli import frame
    from harness.cli.targets import model_and_reference
    from harness.jobs.raw import JOB_SUFFIXES
    from harness.npu.result import Latency
    from harness.report.cases import counter_table, layer_table, rewrite_table
    from harness.workloads.jobs.golden import estimate_jobs
    from harness.workloads.models import golden
    from harness.workloads.models.packages import package_to_estimate
    from harness.workloads.models.rewrites import cost_warnings, rewrites_of

    latency = Latency(read_latency, write_latency, read_gap, write_gap)
    rewrites = []
    if target.suffix.lower() in JOB_SUFFIXES:
        result = estimate_jobs(target, latency)
    else:
        model, _ = model_and_reference(target, options)
        package, left_out = package_to_estimate(model.path, options.arena)
        result = golden.estimate_model(model.name, package, latency)
        result.not_checked += [f"{operator}: it cannot run, and is left out" for operator in left_out]
        rewrites = rewrites_of(package, result.layers)
        result.notes += cost_warnings(rewrites)
        if left_out:
            result.notes.append("warning: this is only a part of the model; `hil compile` says why")
    if result.layers:
        frame.console().print(layer_table(result.layers))
    if rewrites:
        frame.console().print(rewrite_table(rewrites))
    frame.console().print(counter_table(result.cases))
    frame.conclude([result], options.json)
