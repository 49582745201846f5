"""`hil calibrate`."""

from harness.cli.options import takes
from harness.options import BOARD, OUTPUT, Options


@takes(BOARD, OUTPUT)
def calibrate(options: Options) -> None:
    """Measure the board's clocks, wait states, memory latency and noise, as YAML for its bench file."""
    from harness.bringup.calibration import run as calibration
    from harness.cli import frame

    bench, name = frame.choose_board(options)
    with frame.board_session(bench, name, options) as session:
        if settings := calibration.calibrate(session):
            print(f"# Put these under NpuBoard of {name!a}, in place of the same keys:")
            print(calibration.as_yaml(settings), end="")
