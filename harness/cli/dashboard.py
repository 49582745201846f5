"""`hil dashboard`: the stored runs as a static site."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.history import Branch, DefaultBranch, HistoryFile, open_history


def dashboard(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for index.html and its data.")],
    branch: Branch = None,
    path: HistoryFile = None,
    default_branch: DefaultBranch = None,
) -> None:
    """Write the history as a site that works offline, from a file or from any web server."""
    from harness.report.dashboard.site import write_site

    with open_history(path) as history:
        print(write_site(history, out, branch, default_branch))
