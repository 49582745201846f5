"""The NPU driver that `hal` names: one object file, built with its own headers and without our warnings."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.boards.spec import BoardSpec
from harness.errors import InputError
from harness.toolchain import dependencies
from harness.toolchain.build import Recipe, build, known_outside_files
from harness.toolchain.gcc import BuildError

# What hal/job.c and the plans call.
FUNCTIONS = tuple(
    f"rs_npu_{name}"
    for name in (
        "get_capability",
        "submit",
        "wait",
        "get_status",
        "get_error",
        "snapshot_counters",
        "irq_ack",
    )
)
_SOURCES, _HEADERS = (".c", ".s", ".S"), (".h",)


class BuiltDriver(NamedTuple):
    code: bytes
    sha256: str  # of all that it read, and its defines. It is the same in any folder and with any compiler.


def build_driver(
    spec: BoardSpec, files: Mapping[str, bytes], flags: Sequence[str], multilib: Sequence[str]
) -> BuiltDriver:
    """`files` are our headers, which serve where the user has none of that name, and the check of layouts."""
    _check_paths(spec)
    folders = [*spec.hal_includes, *(path.parent for path in spec.hal if path.suffix in _HEADERS)]
    defines = [f"-D{name}" + ("" if v is None else f"={v}") for name, v in sorted(spec.hal_defines.items())]
    sources = [str(path) for path in dict.fromkeys(spec.hal) if path.suffix in _SOURCES]
    own = [name for name in files if name.endswith(".c")]
    recipe = Recipe(
        files=files,
        arguments=[*(f"-I{folder}" for folder in folders), *flags, *defines, "-r", *sources, *own],
        multilib=multilib,
    )
    try:
        image = build(recipe)
    except BuildError as error:
        raise InputError(f"hal: the driver does not build: {error.message}") from None
    if missing := [name for name in FUNCTIONS if not image.symbols.get(name, (0, 0))[1]]:
        raise InputError(f"hal: {', '.join(path.name for path in spec.hal)}: no {', '.join(missing)} in it")
    read = dependencies.digests(known_outside_files(recipe) or ())
    return BuiltDriver(image.path.read_bytes(), hashlib.sha256(ascii((read, defines)).encode()).hexdigest())


def _check_paths(spec: BoardSpec) -> None:
    for path in spec.hal:
        if not path.is_file():
            raise InputError(f"hal: {path}: missing, or not a file; folders of headers go under hal_includes")
        if path.suffix not in (*_SOURCES, *_HEADERS):
            raise InputError(f"hal: {path}: expected a file that ends in .c, .s, .S or .h")
    for folder in (folder for folder in spec.hal_includes if not folder.is_dir()):
        raise InputError(f"hal_includes: {folder}: missing, or not a folder")
