"""`hil compare`."""

import contextlib
import functools
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from harness.cli.history import Counter, DefaultBranch, HistoryFile, check_counter, open_history, print_lines
from harness.cli.options import takes
from harness.errors import InputError, as_input_error
from harness.options import INPUTS, OUTPUT, Options

if TYPE_CHECKING:
    from harness.history.sides import Side
    from harness.workloads.models.packages import PlanKind

RANDOM_INPUTS = 8
_FIRST_HELP = (
    "A run (its id, a commit, a branch or 'latest'), a board, a workload, RUN@BOARD, "
    "a model or package as for `hil run`, or MODEL@PLAN with a plan of --arena."
)
_SECOND_HELP = "The same. Without it, A is compared with its reference."


@takes(INPUTS, OUTPUT, "arena")
def compare(
    first: Annotated[str, Argument(metavar="A", help=_FIRST_HELP, show_default=False)],
    options: Options,
    second: Annotated[str | None, Argument(metavar="B", help=_SECOND_HELP, show_default=False)] = None,
    metric: Counter = "active_cycles",
    history: HistoryFile = None,
    default_branch: DefaultBranch = None,
) -> None:
    """Compare two runs, boards, models or plans: metrics, operators, descriptors and inputs."""
    from harness.history.lookup import find_side
    from harness.history.sides import references_side
    from harness.history.terminal import show_comparison
    from harness.report.comparison import write_comparison

    check_counter(metric)
    names = [first] if second is None else [first, second]
    models = [_model_and_plan(name, options) for name in names]
    if not any(models) and (options.inputs or options.random):
        raise InputError("inputs are for models and packages; a stored run has its own")
    if second is None and models[0]:
        raise InputError(f"{first} is a model or a package, so name another to compare it with")
    with contextlib.ExitStack() as stack:
        stored = functools.cache(lambda: stack.enter_context(open_history(history)))
        # Stored ones first, so that a mistyped name is refused before anything is compiled.
        found = {
            name: find_side(stored(), name, default_branch)
            for name, model in zip(names, models, strict=True)
            if not model
        }
        options = _with_shared_inputs(options, [model[0] for model in models if model])
        sides = [
            _simulated(name, model[0], replace(options, arena=model[1])) if model else found[name]
            for name, model in zip(names, models, strict=True)
        ]
        if second is None:
            sides.insert(0, references_side(stored(), sides[0], default_branch))
    before, after = sides
    if not before.entries or not after.entries:
        lacks = "no reference to be compared with" if second is None else "no results"
        raise InputError(f"{after.title if second is None or before.entries else before.title}: has {lacks}")
    if options.json:
        write_comparison(options.json, before, after, metric)
    print_lines(show_comparison(before, after, metric))


def _model_and_plan(name: str, options: Options) -> "tuple[Path, PlanKind] | None":
    """None for a name of the history. A folder counts only as a package, as a branch may share its name."""
    from harness.userfiles import unknown_name

    target, at, plan = name.rpartition("@")
    if _is_model(name) and (Path(name).exists() or not at):
        return Path(name), options.arena
    if not (at and _is_model(target)):
        return None
    plans: tuple[PlanKind, ...] = ("separate", "tight", "upstream")
    if Path(target).is_dir():
        raise InputError(f"{target} is a package, which has its own plan; leave out @{plan}")
    if plan not in plans:
        raise InputError(unknown_name("plan", plan, plans))
    return Path(target), plan


def _is_model(name: str) -> bool:
    is_path = name.startswith((".", "/")) or name.endswith("/") or name.lower().endswith(".tflite")
    is_known = name.lower().startswith(("builtin:", "mlperf-tiny:"))
    with as_input_error(name):
        return is_path or is_known or Path(name).is_file() or Path(name, "npu.json").is_file()


def _with_shared_inputs(options: Options, targets: list[Path]) -> Options:
    """Only two plans of one named model may use the inputs that it brings."""
    from harness.cli.targets import find_model

    own_inputs = len(set(targets)) == 1 and find_model(targets[0]).named
    return (
        options if own_inputs or options.inputs or options.random else replace(options, random=RANDOM_INPUTS)
    )


def _simulated(title: str, target: Path, options: Options) -> "Side":
    from harness.cli.targets import find_model, inputs_of
    from harness.history.sides import Side, SideEntry
    from harness.workloads.models.golden import simulate
    from harness.workloads.models.packages import obtain_package

    model = find_model(target)
    package = replace(obtain_package(model.path, options.arena), reference=None)
    result = simulate(model.name, package, inputs_of(model, package.inputs, options))
    return Side(title, [SideEntry.simulated(result)])
