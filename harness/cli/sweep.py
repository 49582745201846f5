"""`hil sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli.options import Target, takes
from harness.options import BOARD, HISTORY, INPUTS, OUTPUT, Options

_SET_HELP = (
    "A control (supply=0.8:1.1:0.05), a compiler option (arena=separate,tight), a placement "
    "(place.weights=sdram,flash or traffic=none,sdram) or a key of the bench file "
    "(VirtualBoard.read_latency=1,12). Repeatable; edges lie along the last."
)
_OF_RUN = "arena", "place", "traffic", "cut", "reference", "repeat", "energy", "window"


@takes(BOARD, INPUTS, HISTORY, OUTPUT, *_OF_RUN)
def sweep(
    target: Target,
    options: Options,
    settings: Annotated[list[str], Option("--set", metavar="NAME=V1,V2,...", help=_SET_HELP)],
    search: Annotated[bool, Option("--search", help="Visit only the points that find the edge.")] = False,
    edge_repeat: Annotated[
        int, Option(metavar="N", min=0, help="Run the inputs N times beside each edge, for an error rate.")
    ] = 0,
    rank: Annotated[
        str | None, Option(metavar="METRIC", help="List the points by this, such as inference_cycles.")
    ] = None,
    restart: Annotated[bool, Option("--restart", help="Do not resume a sweep that was stopped.")] = False,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Write the points as CSV.", rich_help_panel=OUTPUT)
    ] = None,
) -> None:
    """Run a model at every combination of some settings, and show where the board stops working."""
    from harness.cli import frame
    from harness.cli.targets import inputs_of, model_and_reference
    from harness.history.summary import key_of
    from harness.report.exports.spreadsheet import points_table
    from harness.report.json_report import claim_report
    from harness.sweep.energy import EnergyMethod
    from harness.sweep.settings import PlanOptions, SweptModel, parse_settings
    from harness.sweep.workload import SweepOptions, SweepWorkload, sweep_name

    if csv:
        claim_report(csv)
    values = parse_settings(settings)
    energy = EnergyMethod(seconds) if (seconds := options.for_energy()) else None
    how = SweepOptions(search=search, edge_repeat=edge_repeat, rank=rank, restart=restart, energy=energy)
    bench, name = frame.choose_board(options)
    model, reference = model_and_reference(target, options)
    plan = PlanOptions(**{key: getattr(options, key) for key in PlanOptions.model_fields})
    swept = SweptModel(model.path, plan, reference, options.for_placement())
    model = model._replace(name=swept.placement.title(model.name))
    inputs = inputs_of(model, swept.package(bench.boards[name]).inputs, options)
    with frame.board_session(bench, name, options) as session:
        workload = SweepWorkload(sweep_name(model.name, values), swept, inputs, values, how, model.source)
        result = workload.run(session)
        if csv and result.sweep:
            text = points_table([(key_of(result), result.sweep)])
            csv.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
