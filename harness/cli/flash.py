"""`hil flash`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import takes
from harness.errors import InputError, as_input_error
from harness.folders import replacing
from harness.options import BOARD, OUTPUT, Options


@takes(BOARD, OUTPUT, "arena", "cut")
def flash(
    options: Options,
    target: Annotated[
        Path | None, Argument(help="A .tflite file or a package folder, whose plan is stored too.")
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write the raw image for a programmer; use no board.")
    ] = None,
    restore: Annotated[
        Path | None, Option(metavar="FILE", help="Write back a copy that an earlier run kept.")
    ] = None,
) -> None:
    """Write the runner to the board's flash, so that it boots after a power cycle."""
    from harness.bringup.flash import flash_board, restore_flash
    from harness.cli import frame
    from harness.cli.targets import model_and_reference
    from harness.toolchain.flash_image import build_flash_image
    from harness.userfiles import read_bytes
    from harness.workloads.models.packages import obtain_package
    from harness.workloads.models.plan import PlanModule

    if restore and (target or export):
        raise InputError("--restore writes that file alone, so it takes neither TARGET nor --export")
    if export and options.json:
        raise InputError("--export uses no board, so there are no results for --json")
    bench, name = frame.choose_board(options)
    spec = bench.boards[name]
    if not spec.flash:
        raise InputError(f"board {name} has no flash, or its port has no `flash` folder to program it with")
    plan = (
        PlanModule(
            obtain_package(model_and_reference(target, options)[0].path, options.arena, spec.cache), spec
        ).image
        if target
        else None
    )
    if export:
        _export(export, build_flash_image(spec, plan))
        return
    contents = read_bytes(restore, spec.flash.size) if restore else None
    if contents == b"":
        raise InputError(f"{restore}: is empty")
    with frame.board_session(bench, name, options) as session:
        if contents:
            restore_flash(session, contents)
        else:
            flash_board(session, plan)


def _export(path: Path, image: bytes) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a regular file")
    with as_input_error(path), replacing(path) as draft:
        draft.write_bytes(image)
    print(f"{path}: {len(image):,} bytes; program them from address 0, and set the part's quad-enable bit")
