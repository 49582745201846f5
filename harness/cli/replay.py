"""`hil replay`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli import options as opt
from harness.errors import InputError


def replay(
    jobs: Annotated[Path, Argument(help="A .jsonl file of raw jobs, such as a reproducer.")],
    simulator: Annotated[bool, Option("--simulator", help="Run them on the golden simulator.")] = False,
    json_file: opt.JsonFile = None,
    lg_env: opt.LgEnv = None,
    board: opt.BoardName = None,
    defects: opt.Defects = None,
    npu_command: opt.NpuCommand = None,
) -> None:
    """Run raw jobs in order from a reset, and compare their bytes, results and counters."""
    from harness.cli import frame

    frame.begin(json_file)
    if simulator:
        if lg_env or board or defects or npu_command:
            raise InputError("--simulator uses no board, so it takes no board options")
        from harness.workloads.models.golden import replay_on_simulator

        frame.conclude([replay_on_simulator(jobs)], json_file)

    from harness.workloads.jobs.replay import replay as replay_on_board

    with frame.board_session(*frame.choose_board(lg_env, board, defects, npu_command), json_file) as session:
        replay_on_board(session, jobs.stem, jobs)
