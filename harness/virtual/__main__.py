"""`python -m harness.virtual [--config JSON]` runs one virtual board until its stdin closes."""

import argparse
import json
import signal
import sys
from contextlib import ExitStack

from harness.boards.virtual import VirtualSettings
from harness.errors import BenchError, ExitStatus, InputError
from harness.sim.known_defects import ALL_MEASURED
from harness.startup import collect_garbage_rarely
from harness.userfiles import validate
from harness.virtual.bench_defects import BENCH_DEFECTS
from harness.virtual.npu_backend import NPU_DEFECTS
from harness.virtual.process import Process

DEFECTS = {**BENCH_DEFECTS, **NPU_DEFECTS, ALL_MEASURED: "every defect that was measured in the NPU's RTL"}


def _settings(config: str) -> VirtualSettings:
    try:
        settings = validate(VirtualSettings, json.loads(config), "--config")
    except (ValueError, RecursionError) as error:
        raise InputError(f"--config: not valid JSON: {error}") from None
    if settings.rtl:
        raise InputError("--config: `rtl` is for a bench file, as the harness builds it")
    for name in settings.defects:
        if name not in DEFECTS:
            raise InputError(f"unknown defect '{name}'; known: {', '.join(sorted(DEFECTS))}")
    return settings


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m harness.virtual", description="Run a virtual retroSoC Mini."
    )
    parser.add_argument("--config", default="{}", metavar="JSON", help="the board's settings")
    parser.add_argument("--list-defects", action="store_true", help="name the defects it can act out")
    parser.add_argument("--direct", type=int, help=argparse.SUPPRESS)  # the harness's own connection
    arguments = parser.parse_args()
    if arguments.list_defects:
        width = max(map(len, DEFECTS))
        print("\n".join(f"{name:{width}}  {meaning}" for name, meaning in DEFECTS.items()))
        return ExitStatus.PASS
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ExitStack() as resources:
            Process(_settings(arguments.config), resources, arguments.direct).serve()
    except (InputError, BenchError) as error:
        print(error, file=sys.stderr)
        return ExitStatus.REFUSED if isinstance(error, InputError) else ExitStatus.BENCH_FAILED
    except KeyboardInterrupt:
        pass
    return ExitStatus.PASS


if __name__ == "__main__":
    collect_garbage_rarely()
    sys.exit(main())
