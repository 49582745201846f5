"""From a TARGET, a model file or a package folder, to its package."""

import contextlib
import hashlib
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from harness.boards.placement import Placement
from harness.boards.spec import BoardSpec, CacheKind
from harness.compiler.defects import defect_warnings
from harness.compiler.model_file import read_model
from harness.compiler.options import CompileOptions
from harness.errors import InputError, as_input_error
from harness.folders import cache_folder, replacing, source_digest
from harness.jobs.memory import free_ram
from harness.package import files
from harness.package.embedded import disagreements
from harness.package.model import Package, Reference
from harness.package.store import load_package, write_package
from harness.workloads.models.placed import part_sizes

# separate: a buffer for each layer. tight: the plan that `hil compile` deploys. upstream: retroSoC's own.
PlanKind = Literal["separate", "tight", "upstream"]
MADE_TIGHT = "the tight arena is used, as a buffer for each layer does not fit the memory chosen for it"


def target_name(target: Path) -> str:
    return target.resolve().name if target.is_dir() else target.stem


def obtain_package(
    target: Path, plan: PlanKind = "separate", cache: CacheKind = "none", reference: Path | None = None
) -> Package:
    """A target's package, with the model that it must compute: `reference`, or else its own source."""
    if reference and read_model(reference)[4:8] != b"TFL3":
        raise InputError(f"{reference}: the reference must be a TensorFlow Lite model")
    if target.is_dir():
        package, source = _with_defect_warnings(_consistent(load_package(target), target)), None
    else:
        package, source = _compiled(target, plan, cache), Reference(target, asked_for=False)
    return replace(package, reference=Reference(reference, asked_for=True) if reference else source)


def obtain_placed(
    target: Path, plan: PlanKind, spec: BoardSpec, reference: Path | None, placement: Placement
) -> Package:
    """As `obtain_package`, for a run on that board."""
    placement.check(spec)
    too_large = needs_tight(target, plan, spec, [placement.arena])
    package = obtain_package(target, "tight" if too_large else plan, spec.cache, reference)
    return replace(package, placement=placement, warnings=(*package.warnings, *[MADE_TIGHT] * too_large))


def needs_tight(target: Path, plan: PlanKind, spec: BoardSpec, memories: Sequence[str | None]) -> bool:
    """Whether the default plan's arena is too large for one of these memories."""
    rooms = [span.size for name, span in free_ram(spec).items() if name in {*memories} - {spec.module_memory}]
    if plan != "separate" or target.is_dir() or not rooms:
        return False
    return part_sizes(obtain_package(target, plan, spec.cache))["arena"] > min(rooms)


def apply_cut(
    target: Path, reference: Path | None, tensors: Sequence[str] | None
) -> tuple[Path, Path | None]:
    """The target and its reference, each ending at these tensors. A package is taken as cut already."""
    if not tensors:
        return target, reference
    if target.is_dir() and not reference:
        raise InputError(f"{target}: a package cannot be cut; compile its model with --cut")
    return target if target.is_dir() else _cut(target, tensors), reference and _cut(reference, tensors)


def _cut(model: Path, tensors: Sequence[str]) -> Path:
    from harness.compiler.cutting import cut

    data = read_model(model)
    with as_input_error(model, InputError):
        data = cut(data, tensors)
    path = cache_folder("cuts") / hashlib.sha256(data).hexdigest()[:24] / f"{model.stem[:200]}-cut.tflite"
    with as_input_error(path):
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(data)
    return path


def package_to_estimate(target: Path, plan: PlanKind) -> tuple[Package, list[str]]:
    """Also for a model that is refused, with the operators that the package then leaves out."""
    try:
        return obtain_package(target, plan), []
    except InputError:
        from harness.compiler.pipeline import compile_the_rest
        from harness.compiler.program import describe

        if target.is_dir() or not (rest := compile_the_rest(target, _options(target, plan, "none"))):
            raise
    return rest[0], [f"operator {operator.index}, {describe(operator)}" for operator in rest[1]]


def _consistent(package: Package, target: Path) -> Package:
    if cause := next(disagreements(package), None):
        raise InputError(
            f"{target}: {files.source_name(package.prefix)} and {cause}. The board would run the one and "
            "be judged by the other; compile the package again"
        )
    return package


def _options(target: Path, plan: PlanKind, cache: CacheKind) -> CompileOptions:
    return CompileOptions(
        workload=re.sub(r"[^A-Za-z0-9_.-]", "_", target.stem)[:60] or "model",
        cache=cache,
        arena="separate" if plan == "separate" else "tight",
        for_testing=plan == "separate",
        upstream=plan == "upstream",
    )


def _compiled(target: Path, plan: PlanKind, cache: CacheKind) -> Package:
    """A model is compiled once for each set of options and state of the compiler."""
    options = _options(target, plan, cache)
    # The compiler chooses tiles with the simulator and writes through `package`, so they count too.
    code = source_digest("compiler", "sim", "package", "npu")
    key = hashlib.sha256(read_model(target) + repr(options).encode() + code)
    folder = cache_folder("packages") / key.hexdigest()[:24]
    if folder.exists():
        try:
            return load_package(folder)
        except InputError:
            shutil.rmtree(folder, ignore_errors=True)

    from harness.compiler.pipeline import compile_model

    package = _consistent(compile_model(target, options), target)
    with contextlib.suppress(InputError, OSError):  # the run does not need the cache
        write_package(package, folder)
    return package


def _with_defect_warnings(package: Package) -> Package:
    """The package with warnings of known defects, which retroSoC's compiler does not write."""
    if package.manifest.get("extension"):
        return package
    warnings = defect_warnings(package.descriptors, package.layer_names)
    return replace(package, warnings=(*package.warnings, *warnings))
