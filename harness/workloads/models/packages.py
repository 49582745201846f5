"""From a TARGET, a model file or a package folder, to its package."""

import contextlib
import functools
import hashlib
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Literal

from harness import compiler
from harness.boards.spec import CacheKind
from harness.compiler.defects import defect_warnings
from harness.compiler.limits import MAX_MODEL_BYTES
from harness.compiler.options import CompileOptions
from harness.errors import InputError
from harness.folders import cache_folder
from harness.package.model import Package
from harness.package.store import load_package, write_package
from harness.userfiles import read_bytes

# separate: a buffer for each layer. tight: the plan that `hil compile` deploys. upstream: retroSoC's own.
PlanKind = Literal["separate", "tight", "upstream"]


def target_name(target: Path) -> str:
    return target.resolve().name if target.is_dir() else target.stem


def obtain_package(target: Path, plan: PlanKind = "separate", cache: CacheKind = "none") -> Package:
    """A target's package. A model is compiled once for each set of options and state of the compiler."""
    if target.is_dir():
        return _with_defect_warnings(load_package(target))
    options = CompileOptions(
        workload=re.sub(r"[^A-Za-z0-9_.-]", "_", target.stem)[:60] or "model",
        cache=cache,
        arena="separate" if plan == "separate" else "tight",
        for_testing=plan == "separate",
        upstream=plan == "upstream",
    )
    key = hashlib.sha256(read_bytes(target, MAX_MODEL_BYTES) + repr(options).encode() + _compiler_digest())
    folder = cache_folder("packages") / key.hexdigest()[:24]
    if folder.exists():
        try:
            return load_package(folder)
        except InputError:
            shutil.rmtree(folder, ignore_errors=True)

    from harness.compiler.pipeline import compile_model

    package = compile_model(target, options)
    with contextlib.suppress(InputError, OSError):  # the run does not need the cache
        write_package(package, folder)
    return package


def _with_defect_warnings(package: Package) -> Package:
    """The package with warnings of known defects, which retroSoC's compiler does not write."""
    if package.manifest.get("extension"):
        return package
    warnings = defect_warnings(package.descriptors, package.layer_names)
    return replace(package, warnings=(*package.warnings, *warnings))


@functools.cache
def _compiler_digest() -> bytes:
    """The compiler chooses tiles with the simulator and writes through `package`, so they count too."""
    root = Path(compiler.__file__).parent.parent
    digest = hashlib.sha256()
    for layer in ("compiler", "sim", "package", "npu"):
        for path in sorted((root / layer).rglob("*.*")):
            if path.suffix != ".pyc":
                digest.update(path.read_bytes())
    return digest.digest()
