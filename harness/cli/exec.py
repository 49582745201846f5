"""`hil exec`."""

import functools
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import takes
from harness.options import BOARD, OUTPUT, Options


@takes(BOARD, OUTPUT, "label", "halt_on_failure", "timeline")
def exec_command(
    options: Options,
    image: Annotated[Path, Argument(metavar="IMAGE.elf", help="Linked for the board's RAM or flash.")],
    expect: Annotated[
        list[str] | None,
        Option(metavar="REGEX", help="Wait for this text. Repeatable, in order. Default: --verdict."),
    ] = None,
    send: Annotated[
        list[str] | None,
        Option(metavar="LINE", help="Repeatable: the first is sent after the first --expect, and so on."),
    ] = None,
    verdict: Annotated[
        bool, Option("--verdict", help="At the end, wait for Unity's summary or for TEST_STATUS.")
    ] = False,
    timeout: Annotated[float, Option(metavar="SECONDS", help="Of each wait.")] = 30,
    no_poll: Annotated[
        bool, Option("--no-poll", help="Do not halt the core to look at it until a wait has run out.")
    ] = False,
) -> None:
    """Run your own firmware, and judge it by its console, its Unity tests and TEST_STATUS."""
    from harness.cli import frame
    from harness.workloads.firmware.program import UserProgram
    from harness.workloads.firmware.run import FirmwareWorkload

    bench, name = frame.choose_board(options)
    workload = FirmwareWorkload(
        image.stem,
        UserProgram.read(image, bench.boards[name]),
        source=image,
        timeout=timeout,
        polls=not no_poll,
        expects=expect or (),
        sends=send or (),
        awaits_verdict=verdict,
        echo=functools.partial(print, flush=True),
    )
    with frame.board_session(bench, name, options) as session:
        workload.run(session)
