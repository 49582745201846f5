"""The images of a board: its runner, the modules that the runner calls, and the flash's boot code."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from harness.boards.spec import BoardSpec
from harness.errors import BenchError, InputError
from harness.folders import FIRMWARE
from harness.toolchain.build import Recipe, build, known_outside_files
from harness.toolchain.driver import BuiltDriver, build_driver
from harness.toolchain.gcc import BuildError
from harness.toolchain.image import Image

# Our two implementations of <retrosoc/hal/npu.h>.
NPU_DRIVER = ("hal/npu.c", "hal/job.c")
PORTABLE_ENGINE = ("engine/*", "hal/job.c")

_SOURCE_SUFFIXES = (".c", ".s", ".cc", ".cpp", ".cxx", ".asm", ".sx")
_MOST_PORT_FOLDERS = 200
_HEADERS = ("include/**/*.h", "hal/retrosoc/**/*.h")
_CODE_FLAGS = (
    *("-O2", "-ffreestanding", "-mcmodel=medany", "-mstrict-align"),
    # Flash lies at address 0, and loops in fast memory must not turn into calls.
    *("-fno-delete-null-pointer-checks", "-fno-tree-loop-distribute-patterns"),
    *("-ffunction-sections", "-fdata-sections", "-msmall-data-limit=0", "-fno-asynchronous-unwind-tables"),
    *("-I.", "-Iinclude", "-Ihal", "-nostdlib"),
)
_FLAGS = (
    *("-std=c11", "-Wall", "-Wextra", "-Werror"),
    *_CODE_FLAGS,
    *("-static", "-Wl,--gc-sections", "-Wl,--nmagic"),
)


def firmware_files(*patterns: str) -> dict[str, bytes]:
    """Shipped sources by their path under firmware/."""
    return _read_files(FIRMWARE, patterns)


def own_driver(spec: BoardSpec) -> BuiltDriver:
    """The one that `hal` names."""
    files = firmware_files(*_HEADERS, "hal/layout.c") | {"board_config.h": _config_header(spec).encode()}
    target, multilib = _target_flags(spec)
    return build_driver(
        spec, files, [*target, *_CODE_FLAGS, "-std=gnu11", "-includeboard_config.h"], multilib
    )


def npu_driver(spec: BoardSpec) -> dict[str, bytes]:
    """The files that give an image the board's NPU driver."""
    if spec.hal:
        return firmware_files("hal/job.c") | {"hal/driver.o": own_driver(spec).code}
    return firmware_files(*NPU_DRIVER)


def runner_recipe(spec: BoardSpec) -> Recipe:
    files = firmware_files("runner/*") | (npu_driver(spec) if spec.has_npu else {})
    settings = [f"-DHIL_HOST_STOP_BITS={spec.stop_bits}", f"-DHIL_RUNNER_BYTES={spec.layout.runner.size}"]
    flags = [*settings, "-Lport", "-Tport/link.ld"]
    return _recipe(spec, files | port_files(spec, "*.[chS]", "*.ld"), flags, _own_port(spec))


def build_runner(spec: BoardSpec) -> Image:
    try:
        return build(runner_recipe(spec))
    except BuildError as error:
        if not spec.hal and "multiple definition of `rs_npu_" in error.message:
            raise InputError(f"{spec.port} has an NPU driver; name its files under `hal`") from None
        if spec.hal and "hal/driver.o" in error.message:
            raise InputError(f"hal: the driver does not link: {error.message}") from None
        raise


def build_module(
    spec: BoardSpec, files: Mapping[str, bytes], flags: Sequence[str] = (), search: Sequence[Path] = ()
) -> Image:
    """Compile every .c, .s and .S of `files`. One of them defines hil_module_main."""
    shared = firmware_files("module/module.c", "module/link.ld")
    return build(_recipe(spec, shared | dict(files), [*flags, "-Tmodule/link.ld"], search))


def build_flash_loader(spec: BoardSpec) -> Image:
    files = firmware_files("flash/*.[ch]") | port_files(spec, "flash/*.[chS]")
    return build_module(spec, files, search=[port / "flash" for port in _own_port(spec)])


def build_boot_code(spec: BoardSpec, slots: Mapping[str, int]) -> bytes:
    flags = ["-Wl,-Ttext=0", *(f"-D{name}={offset:#x}" for name, offset in slots.items())]
    image = build(_recipe(spec, firmware_files("flash/boot.S"), flags))
    return image.read(image.symbols["_start"])


def port_files(spec: BoardSpec, *patterns: str) -> dict[str, bytes]:
    """Without the sources of a driver that lies there, as it is built apart."""
    files = _read_files(spec.port, patterns).items()
    driver = {path for path in spec.hal if path.suffix != ".h"}
    return {f"port/{name}": data for name, data in files if (spec.port / name).resolve() not in driver}


def port_warnings(spec: BoardSpec) -> list[str]:
    """Of sources in a user's port that are neither compiled nor included by the runner."""
    if not _own_port(spec):
        return []
    try:
        used = {path.resolve() for path in known_outside_files(runner_recipe(spec)) or ()}
    except (BenchError, InputError, OSError):  # which the build has reported
        return []
    used |= {path.resolve() for pattern in ("*.[cS]", "flash/*.[cS]") for path in spec.port.glob(pattern)}
    used |= set(spec.hal)
    unused = []
    for folder, folders, names in islice(os.walk(spec.port), _MOST_PORT_FOLDERS):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        sources = (Path(folder, name) for name in sorted(names) if name.lower().endswith(_SOURCE_SUFFIXES))
        unused += [str(path.relative_to(spec.port)) for path in sources if path.resolve() not in used]
    named = ", ".join(unused[:8]) + (f" and {len(unused) - 8} more" if len(unused) > 8 else "")
    rule = "only .c and .S files at the top of a port and in its flash folder are"
    return [f"warning: not built from {spec.port}: {named}; {rule}"] if unused else []


def _own_port(spec: BoardSpec) -> list[Path]:
    return [] if spec.port.parent == FIRMWARE / "boards" else [spec.port]


def _read_files(folder: Path, patterns: Iterable[str]) -> dict[str, bytes]:
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _recipe(
    spec: BoardSpec, own: Mapping[str, bytes], flags: Sequence[str], search: Sequence[Path] = ()
) -> Recipe:
    files = firmware_files(*_HEADERS, "hal/string.c") | dict(own)
    files |= {"board_config.h": _config_header(spec).encode(), "layout.ld": layout_script(spec).encode()}
    target, multilib = _target_flags(spec)
    sources = sorted(name for name in files if name.endswith((".c", ".s", ".S", ".o")))
    return Recipe(
        files=files,
        arguments=[*target, *_FLAGS, *flags, *sources],
        multilib=multilib,
        search=[folder.absolute() for folder in search],
    )


def _target_flags(spec: BoardSpec) -> tuple[list[str], list[str]]:
    """For the code, and for libgcc: with an extension suffix, GCC 12 falls back to its 64-bit one."""
    base, *extensions = spec.march.split("_")
    needed = ["zicsr", "zifencei", *(["zicbom"] if spec.cache == "zicbom" else [])]
    march, mabi = "_".join([base, *sorted({*extensions, *needed})]), f"-mabi={spec.mabi}"
    return [f"-march={march}", mabi], [f"-march={base}", mabi]


def _config_header(spec: BoardSpec) -> str:
    macros = {
        "HIL_CORE_HZ": spec.core_hz,
        "HIL_BAUD": spec.baud,
        "HIL_MODULE_BASE": spec.layout.module.base,
        f"HIL_CACHE_{spec.cache.upper()}": 1,
        **({} if spec.npu_base is None else {"HIL_NPU_BASE": spec.npu_base}),
        **{f"HIL_HAS_{name.upper()}": 1 for name in spec.memories},
        **spec.defines,
    }
    return "".join(f"#define {name} {value:#x}\n" for name, value in sorted(macros.items()))


def layout_script(spec: BoardSpec) -> str:
    regions = (
        f"{name.upper()} : ORIGIN = {area.base:#x}, LENGTH = {area.size:#x}" for name, area in spec.layout
    )
    return "MEMORY\n{\n" + "".join(f"    {region}\n" for region in regions) + "}\n"
