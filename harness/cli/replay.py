"""`hil replay`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import takes
from harness.errors import InputError
from harness.options import BOARD, OUTPUT, Options


@takes(BOARD, OUTPUT, "halt_on_failure", "timeline")
def replay(
    options: Options,
    jobs: Annotated[Path, Argument(help="A .jsonl file of raw jobs, such as a reproducer.")],
    simulator: Annotated[bool, Option("--simulator", help="Run them on the golden simulator.")] = False,
    waveform: Annotated[
        Path | None,
        Option(metavar="FILE", help="On RTL, write an FST file that ends with the first failure."),
    ] = None,
) -> None:
    """Run raw jobs in order from a reset, and compare their bytes, results and counters."""
    from harness.cli import frame

    if waveform and (waveform.resolve() == jobs.resolve() or "\n" in str(waveform.absolute())):
        raise InputError(f"--waveform {waveform}: choose another name, such as failure.fst")
    if simulator:
        on_board = options.lg_env, options.board, options.defect, options.npu_command, options.timeline
        if any(on_board) or options.halt_on_failure or waveform:
            raise InputError("--simulator uses no board, so it takes no board options")
        from harness.workloads.jobs.golden import replay_on_simulator

        with frame.run_without_board(options.json) as results:
            replay_on_simulator(jobs, results.append)

    from harness.workloads.jobs.replay import JobsWorkload

    with frame.board_session(*frame.choose_board(options), options) as session:
        JobsWorkload(jobs.stem, jobs, waveform).run(session)
