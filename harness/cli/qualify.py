"""`hil qualify`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli import options as opt
from harness.cli.models import ResetEach
from harness.errors import InputError

Corpus = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="The model's full input set. Default: that of $HIL_DATA.",
        rich_help_panel="Inputs",
    ),
]


def qualify(
    kws_inputs: Corpus = None,
    vww_inputs: Corpus = None,
    limit: opt.Limit = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The archive. Default: qualification-DATE-TIME.zip.")
    ] = None,
    reset_each: ResetEach = False,
    json_file: opt.JsonFile = None,
    lg_env: opt.LgEnv = None,
    board: opt.BoardName = None,
    defects: opt.Defects = None,
    npu_command: opt.NpuCommand = None,
    run_labels: opt.Labels = None,
) -> None:
    """Judge the sign-off criteria and archive the evidence. Only a qualified board gives status 0."""
    from rich.text import Text

    from harness.cli import frame
    from harness.qualify import run as qualification
    from harness.report.terminal import STYLES, new_table
    from harness.run.run import RunOptions, parse_labels

    frame.begin(json_file)
    options = RunOptions(labels=parse_labels(run_labels or ()), reset_each=reset_each)
    bench, name = frame.choose_board(lg_env, board, defects, npu_command)
    spec = bench.boards[name]
    if not spec.has_npu:
        raise InputError(f"board {name} has no NPU to qualify")
    path = out or Path(time.strftime("qualification-%Y%m%d-%H%M%S.zip"))
    qualification.check_destination(path)
    corpora = {"kws": kws_inputs, "vww": vww_inputs}
    models = {model: qualification.prepare(model, inputs, limit, spec) for model, inputs in corpora.items()}
    with frame.board_session(bench, name, json_file, options) as session:
        table = new_table("Criterion", "Verdict", "Evidence", left=3)
        for criterion, verdict, evidence in qualification.qualify(session, models, path):
            table.add_row(criterion, Text(verdict, STYLES[verdict]), Text(evidence))
        frame.console().print(table, Text(f"archive: {path}"))
