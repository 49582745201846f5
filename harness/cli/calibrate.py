"""`hil calibrate`."""

from harness.cli.options import takes
from harness.options import BOARD, OUTPUT, Options


@takes(BOARD, OUTPUT)
def calibrate(options: Options) -> None:
    """Measure the board's clocks, wait states, memory latency and noise, as YAML for its bench file."""
    from harness.bench.access import open_board
    from harness.bench.variants import Variants
    from harness.bringup.calibration import run as calibration
    from harness.cli import frame

    bench, name = frame.choose_board(options)
    if bench.boards[name].hal:  # ours leaves the memory to the NPU while it waits
        ours = {"hal": [], "hal_includes": [], "hal_defines": [], "hal_coherent": False}
        variants = Variants(bench, name, lambda changed: open_board(changed, name))
        bench = variants.changed({f"NpuBoard.{key}": value for key, value in ours.items()})
    with frame.board_session(bench, name, options) as session:
        if settings := calibration.calibrate(session):
            print(f"# Put these under NpuBoard of {name!a}, in place of the same keys:")
            print(calibration.as_yaml(settings), end="")
