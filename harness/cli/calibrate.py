"""`hil calibrate`."""

from harness.cli import options as opt


def calibrate(
    json_file: opt.JsonFile = None,
    lg_env: opt.LgEnv = None,
    board: opt.BoardName = None,
    defects: opt.Defects = None,
    npu_command: opt.NpuCommand = None,
) -> None:
    """Measure the board's clocks, wait states, memory latency and noise, as YAML for its bench file."""
    from harness.bringup.calibration import run as calibration
    from harness.cli import frame

    frame.begin(json_file)
    bench, name = frame.choose_board(lg_env, board, defects, npu_command)
    with frame.board_session(bench, name, json_file) as session:
        if settings := calibration.calibrate(session):
            print(f"# Put these under NpuBoard of {name!a}, in place of the same keys:")
            print(calibration.as_yaml(settings), end="")
