"""`hil inspect` and `hil pack`."""

import sys
from pathlib import Path
from typing import Annotated, get_args

from typer import Argument, Option

from harness.boards.spec import CacheKind
from harness.cli.options import Target, takes
from harness.errors import InputError, as_input_error
from harness.options import Options


@takes("arena", "cut")
def inspect(
    target: Annotated[Path, Argument(help="A model, as for `hil run`, or a .jsonl file of jobs.")],
    options: Options,
) -> None:
    """List the descriptors of a package or of raw jobs, with their operators and a map of the memory."""
    from harness.jobs.raw import JOB_SUFFIXES

    if target.suffix.lower() in JOB_SUFFIXES:
        from harness.jobs.listing import jobs_listing

        lines = jobs_listing(target)
    else:
        from harness.cli.targets import model_and_reference
        from harness.package.listing import package_listing
        from harness.sim.timing import predict
        from harness.workloads.models.packages import obtain_package

        package = obtain_package(model_and_reference(target, options)[0].path, options.arena)
        lines = package_listing(
            package, [each.counters.active_cycles for each in predict(package.relocated())]
        )
    for line in lines:
        print(line)


@takes("arena", "cut")
def pack(
    target: Target,
    listing: Annotated[Path, Argument(help="What `hil inspect TARGET` printed, with your changes.")],
    options: Options,
    output_dir: Annotated[
        Path | None, Option(help="Other files in it are kept. Default: ./NAME-edited.")
    ] = None,
    cache: Annotated[
        CacheKind | None, Option(help="The core's data cache instructions. Default: the package's.")
    ] = None,
) -> None:
    """Make a package from an edited listing, with a new C plan and new hashes."""
    from harness.cli.targets import model_and_reference
    from harness.compiler.repacking import repack, stated_cache
    from harness.npu.descriptor import FIELDS
    from harness.package.listing import read_listing
    from harness.package.store import write_package
    from harness.workloads.models.packages import obtain_package

    model = model_and_reference(target, options)[0]
    original = obtain_package(model.path, options.arena)
    descriptors = read_listing(listing, original)
    if not (cache := cache or next((k for k in get_args(CacheKind) if k == stated_cache(original)), None)):
        raise InputError(f"{target} does not say which cache instructions its C plan has; give --cache")
    with as_input_error(listing, InputError):
        package = repack(original, descriptors, cache)
    write_package(package, folder := output_dir or Path(f"{model.name}-edited"))
    for warning in package.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    for index, (old, new) in enumerate(zip(original.descriptors, descriptors, strict=True)):
        values = ((name, int(getattr(old, name)), int(getattr(new, name))) for name in FIELDS)
        if changes := [f"{name} {before} -> {after}" for name, before, after in values if before != after]:
            print(f"descriptor {index}: {', '.join(changes)}")
    print(f"Wrote {folder}{', with no descriptor changed' * (package.descriptors == original.descriptors)}.")
