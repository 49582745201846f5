"""`hil qualify`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli.options import takes
from harness.errors import InputError
from harness.options import BOARD, INPUTS, OUTPUT, Options

Corpus = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="The model's full input set. Default: that of $HIL_DATA.",
        rich_help_panel=INPUTS,
    ),
]


@takes(BOARD, OUTPUT, "limit", "reset_each", "label")
def qualify(
    options: Options,
    kws_inputs: Corpus = None,
    vww_inputs: Corpus = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The archive. Default: qualification-DATE-TIME.zip.")
    ] = None,
) -> None:
    """Judge the sign-off criteria and archive the evidence. Only a qualified board gives status 0."""
    from rich.text import Text

    from harness.cli import frame
    from harness.qualify import run as qualification
    from harness.report.terminal import STYLES, new_table

    bench, name = frame.choose_board(options)
    spec = bench.boards[name]
    if not spec.has_npu:
        raise InputError(f"board {name} has no NPU to qualify")
    path = out or Path(time.strftime("qualification-%Y%m%d-%H%M%S.zip"))
    qualification.check_destination(path)
    corpora = {"kws": kws_inputs, "vww": vww_inputs}
    models = {
        model: qualification.prepare(model, inputs, options.limit, spec) for model, inputs in corpora.items()
    }
    with frame.board_session(bench, name, options) as session:
        table = new_table("Criterion", "Verdict", "Evidence", left=3)
        for criterion, verdict, evidence in qualification.qualify(session, models, path):
            table.add_row(criterion, Text(verdict, STYLES[verdict]), Text(evidence))
        frame.console().print(table, Text(f"archive: {path}"))
