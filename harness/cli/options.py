"""Gives a command its share of the table of options."""

import functools
import inspect
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from harness import steps
from harness.options import OUTPUT, Options, offered_by

Command = Callable[..., None]
TARGET_HELP = "A .tflite file, a package folder, builtin:digits or mlperf-tiny:NAME."
Target = Annotated[Path, Argument(help=TARGET_HELP, show_default=False)]


def _show_steps(asked: bool) -> None:
    if asked:
        logging.basicConfig(format="%(message)s")
        steps.log.setLevel(logging.INFO)


_VERBOSE_HELP = "Show each step and how long it takes."
Verbose = Annotated[
    bool, Option("--verbose", "-v", callback=_show_steps, help=_VERBOSE_HELP, rich_help_panel=OUTPUT)
]


def takes(*wanted: str) -> Callable[[Command], Command]:
    """Offer these groups and single options, and -v. The command gets their values as `options`."""
    parameters = {}
    for name, flag, kind, entry in offered_by("hil"):
        if name in wanted or entry.group in wanted:
            shown: dict[str, Any] = {key: getattr(entry, key) for key in ("metavar", "help", "min", "max")}
            option = Option(f"--{flag}", rich_help_panel=entry.group, **shown)
            parameters[name] = _keyword(name, Annotated[kind, option], entry.default)

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)

        @functools.wraps(command)
        def with_options(verbose: bool, **values: Any) -> None:
            options = Options(**{name: values.pop(name) for name in parameters})
            if options.json:
                from harness.report.json_report import claim_report

                claim_report(options.json)
            command(**values, **({"options": options} if wanted else {}))

        own.pop("options", None)
        offered = [*own.values(), *parameters.values(), _keyword("verbose", Verbose, False)]
        with_options.__signature__ = inspect.Signature(offered)  # type: ignore[attr-defined]
        with_options.__annotations__ = {each.name: each.annotation for each in offered}
        return with_options

    return decorate


def _keyword(name: str, annotation: object, default: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
