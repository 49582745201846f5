"""`hil run`, `hil simulate` and `hil estimate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli import options as opt
from harness.errors import InputError

ResetEach = Annotated[bool, Option("--reset-each", help="Reset the board before each input.")]
Cycles = Annotated[int, Option(min=1, max=10_000, help="In NPU cycles.")]
Gap = Annotated[int, Option(min=0, max=10_000, help="Idle NPU cycles between the beats of a burst.")]


def run(
    target: opt.Target,
    inputs: opt.InputsPath = None,
    random: opt.RandomCount = None,
    seed: opt.Seed = 0,
    encoding: opt.Encoding = None,
    resize: opt.Resize = False,
    array: opt.ArrayKey = None,
    labels: opt.LabelsFile = None,
    limit: opt.Limit = None,
    arena: opt.Arena = "separate",
    reset_each: ResetEach = False,
    speedup: Annotated[
        bool, Option("--speedup", help="Also run the inputs on the CPU, and report the NPU's speed-up.")
    ] = False,
    repeat: Annotated[int, Option(min=1, metavar="N", help="Soak: run the inputs N times.")] = 1,
    duration: Annotated[
        str | None, Option(metavar="TIME", help="Soak: repeat the inputs for this long, such as 20m or 8h.")
    ] = None,
    json_file: opt.JsonFile = None,
    lg_env: opt.LgEnv = None,
    board: opt.BoardName = None,
    split: Annotated[
        bool,
        Option(
            "--split", help="Share the inputs among all boards of the bench file.", rich_help_panel="Board"
        ),
    ] = False,
    defects: opt.Defects = None,
    npu_command: opt.NpuCommand = None,
    run_labels: opt.Labels = None,
    baseline: opt.Baseline = None,
    update_baseline: opt.UpdateBaseline = False,
    against_branch: opt.AgainstBranch = None,
    threshold: opt.Threshold = 0,
) -> None:
    """Run a model on a board, and compare every layer and counter with the golden values."""
    from harness.cli import frame
    from harness.history.gate import GateOptions
    from harness.inputs.options import InputOptions
    from harness.inputs.selection import select_inputs
    from harness.run.run import RunOptions, parse_duration, parse_labels
    from harness.workloads.models.packages import obtain_package, target_name
    from harness.workloads.models.run import run_model
    from harness.workloads.models.speedup import measure_speedup

    frame.begin(json_file)
    gate = GateOptions(baseline, update_baseline, against_branch, threshold)
    options = RunOptions(
        labels=parse_labels(run_labels or ()),
        gate=gate,
        reset_each=reset_each,
        repeat=repeat,
        duration=parse_duration(duration),
    )
    if split and speedup:
        raise InputError("--speedup is measured on one board, so it cannot go with --split")
    if (split or speedup) and (repeat > 1 or duration):
        raise InputError("--split and --speedup run each input once, so they take no --repeat or --duration")
    bench, names = frame.choose_boards(lg_env, board, defects, npu_command, every=split)
    package = obtain_package(target, arena, bench.boards[names[0]].cache)
    reading = InputOptions(encoding=encoding, resize=resize, array=array, labels=labels, limit=limit)
    samples = select_inputs(package.input, inputs, random, seed, reading)
    if split:
        from harness.workloads.models.split import SplitModel, run_split

        with frame.whole_run(json_file, options) as whole:
            run_split(whole, bench, names, SplitModel(target_name(target), target, arena), samples)
    else:
        with frame.board_session(bench, names[0], json_file, options) as session:
            (measure_speedup if speedup else run_model)(session, target_name(target), package, samples)


def simulate(
    target: opt.Target,
    inputs: opt.InputsPath = None,
    random: opt.RandomCount = None,
    seed: opt.Seed = 0,
    encoding: opt.Encoding = None,
    resize: opt.Resize = False,
    array: opt.ArrayKey = None,
    labels: opt.LabelsFile = None,
    limit: opt.Limit = None,
    arena: opt.Arena = "separate",
    layers: Annotated[
        Path | None, Option(metavar="DIR", help="Save each input's layers as an .npz file.")
    ] = None,
    json_file: opt.JsonFile = None,
) -> None:
    """Compute a model's golden outputs, layer digests and counters, with no board."""
    from harness.cli import frame
    from harness.inputs.options import InputOptions
    from harness.inputs.selection import select_inputs
    from harness.report.cases import output_table
    from harness.workloads.models import golden
    from harness.workloads.models.packages import obtain_package, target_name

    frame.begin(json_file)
    package = obtain_package(target, arena)
    reading = InputOptions(encoding=encoding, resize=resize, array=array, labels=labels, limit=limit)
    samples = select_inputs(package.input, inputs, random, seed, reading)
    result = golden.simulate(target_name(target), package, samples, layers)
    frame.console().print(output_table(result.cases))
    frame.conclude([result], json_file)


def estimate(
    target: Annotated[Path, Argument(help="A .tflite file, a package folder or a .jsonl file of jobs.")],
    read_latency: Cycles = 1,
    write_latency: Cycles = 1,
    read_gap: Gap = 0,
    write_gap: Gap = 0,
    arena: opt.Arena = "separate",
    json_file: opt.JsonFile = None,
) -> None:
    """Predict the NPU's ten counters, and show where the cycles go."""
    from harness.cli import frame
    from harness.npu.result import Latency
    from harness.report.cases import counter_table, layer_table
    from harness.workloads.models import golden
    from harness.workloads.models.packages import obtain_package, target_name

    frame.begin(json_file)
    latency = Latency(read_latency, write_latency, read_gap, write_gap)
    if target.suffix.lower() in (".jsonl", ".json", ".ndjson"):
        result = golden.estimate_jobs(target, latency)
    else:
        result = golden.estimate_model(target_name(target), obtain_package(target, arena), latency)
    if result.layers:
        frame.console().print(layer_table(result.layers))
    frame.console().print(counter_table(result.cases))
    frame.conclude([result], json_file)
