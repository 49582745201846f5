"""The command line of a pytest run."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import pytest

from harness.errors import ExitStatus, InputError
from harness.options import Options, offered_by
from harness.streams import outlive_readers


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    if config := pluginmanager.get_plugin("pytestconfig"):
        _discard_old_report([*os.environ.get("PYTEST_ADDOPTS", "").split(), *config.invocation_params.args])
    for name, flag, kind, entry in offered_by("pytest"):
        value = get_args(kind)[0] if get_args(kind) else kind  # without its `| None`
        how: dict[str, Any] = {"metavar": entry.metavar}
        if value is bool:
            how = {"action": "store_true"}
        elif get_origin(value) is list:
            how["action"] = "append"
        else:
            how["type"] = value
        parser.getgroup("npu-hil").addoption(
            f"--hil-{flag}", dest=f"hil_{name}", default=entry.default, help=entry.help, **how
        )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(args: list[str]) -> None:
    """These arguments include the configuration's `addopts`."""
    _discard_old_report(args)


def _discard_old_report(arguments: list[str]) -> None:
    """Before pytest can refuse the command line or a conftest.py."""
    if any("--hil-json" in word for word in arguments) and not {"-h", "--help", "--version"} & {*arguments}:
        from harness.report.json_report import discard_named_report

        discard_named_report(arguments, "--hil-json")


def chosen_options(config: pytest.Config) -> Options:
    values = {name: config.getoption(f"hil_{name}") for name, *_ in offered_by("pytest")}
    return Options(prefix="--hil-", **values)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    """Before labgrid's plug-in reads the bench file, as that ends in a traceback on a bad one."""
    config.addinivalue_line("markers", "needs(*features): only on boards with npu, rv32, sram and the like")
    config.addinivalue_line("markers", "models: the workloads of workloads.yaml")
    config.addinivalue_line("markers", "conformance: the NPU against its specification")
    config.addinivalue_line("markers", "kernels: CPU kernels and matrix products")
    config.addinivalue_line("markers", "splits: with --hil-split, runs once on all boards together")
    # labgrid's pyserial gives these for every port behind an exporter.
    config.addinivalue_line("filterwarnings", "ignore::DeprecationWarning:serial.rfc2217")
    config.option.hil_strict |= os.environ.get("CI", "").lower() not in ("", "0", "false")
    with refusing(config):
        if config.option.hil_json and not hasattr(config, "workerinput"):
            from harness.report.json_report import claim_report

            claim_report(config.option.hil_json)
        named = getattr(config.option, "lg_env", None) or os.environ.get("LG_ENV")
        if named or any(Path().glob("boards.y*ml")):  # other projects' runs are left as they are
            outlive_readers()
        if named:
            from harness.bench.benchfile import check_loadable

            check_loadable(Path(named))


@contextlib.contextmanager
def refusing(config: pytest.Config) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        # xdist takes a worker's status 2 for Ctrl-C, and drops its message.
        getattr(config, "workeroutput", {})["hil_refused"] = str(error)
        junit = getattr(config.option, "xmlpath", None)
        # Refused before it starts, pytest writes no JUnit file, and an earlier one would stand.
        if junit and Path(junit).is_file() and not hasattr(config, "workerinput"):
            with contextlib.suppress(OSError):
                Path(junit).unlink()
        pytest.exit(str(error), ExitStatus.REFUSED)
