"""`hil compile`: a TFLite model to a deployment package."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from harness.boards.spec import CacheKind
from harness.cli.options import takes
from harness.compiler.options import ArenaKind, CompileOptions
from harness.errors import ExitStatus, InputError
from harness.options import Options


@takes("cut")
def compile_command(
    options: Options,
    target: Annotated[
        Path | None,
        typer.Argument(
            metavar="MODEL", help="An int8 .tflite file, builtin:digits or mlperf-tiny:NAME.", readable=False
        ),
    ] = None,
    model: Annotated[Path | None, typer.Option(help="The same as MODEL.", readable=False)] = None,
    workload: Annotated[
        str | None, typer.Option(help="A label for the manifest. Default: the model's name.")
    ] = None,
    symbol_prefix: Annotated[
        str | None, typer.Option(help="The p in rs_p_npu_execute and p_npu.c. Default: the model's name.")
    ] = None,
    output_dir: Annotated[
        Path | None, typer.Option(help="Other files in it are kept. Default: ./NAME-package.")
    ] = None,
    expected_sha256: Annotated[str | None, typer.Option(help="Refuse a model with another hash.")] = None,
    preprocessing: Annotated[str, typer.Option(help="A label for the manifest.")] = "application-defined",
    cache: Annotated[CacheKind, typer.Option(help="The core's data cache instructions.")] = "none",
    arena: Annotated[ArenaKind, typer.Option(help="Reuse memory, or keep every layer's output.")] = "tight",
    upstream: Annotated[
        bool, typer.Option("--upstream", help="Make the choices of retroSoC's own compiler, byte for byte.")
    ] = False,
) -> None:
    """Compile a TFLite model to a package: descriptors, weights, parameters and a C plan."""
    from harness.compiler.pipeline import compile_model
    from harness.package.store import write_package

    if not (path := target or model) or (target and model):
        raise InputError("name one model: hil compile MODEL")
    name = path.stem
    if not path.exists():
        from harness.cli.targets import find_model

        name, path, *_ = find_model(path)
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:56] or "model"
    prefix = re.sub(r"^(?![a-z])", "model_", re.sub(r"[.-]", "_", name.lower()))
    choices = CompileOptions(
        workload=name if workload is None else workload,
        prefix=prefix if symbol_prefix is None else symbol_prefix,
        preprocessing=preprocessing,
        expected_sha256=expected_sha256,
        cache=cache,
        arena=arena,
        upstream=upstream,
    )
    folder = output_dir or Path(f"{name}-package")
    try:
        if options.cut:
            path, choices = _cut(path, options.cut, expected_sha256), replace(choices, expected_sha256=None)
        package = compile_model(path, choices)
        write_package(package, folder)
    except InputError as error:
        print(f"NPU compiler error: {error}", file=sys.stderr)
        raise typer.Exit(ExitStatus.REFUSED) from None
    for warning in package.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if not output_dir:
        print(f"Wrote {folder}. Its C API is in {package.prefix}_npu.h.")


def _cut(path: Path, tensors: list[str], expected_sha256: str | None) -> Path:
    """The hash is that of the whole model."""
    from harness.compiler.model_file import read_model
    from harness.compiler.pipeline import checked_digest
    from harness.workloads.models.packages import apply_cut

    checked_digest(read_model(path), expected_sha256)
    return apply_cut(path, None, tensors)[0]
