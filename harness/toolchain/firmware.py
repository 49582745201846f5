"""The images of a board: its runner, the modules that the runner calls, and the flash's boot code."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from harness.boards.spec import BoardSpec
from harness.folders import FIRMWARE
from harness.toolchain.build import Recipe, build
from harness.toolchain.image import Image

# The two implementations of <retrosoc/hal/npu.h>.
NPU_DRIVER = ("hal/npu.c", "hal/job.c")
PORTABLE_ENGINE = ("engine/*", "hal/job.c")

_FLAGS = (
    *(
        "-std=c11",
        "-O2",
        "-ffreestanding",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-mcmodel=medany",
        "-mstrict-align",
    ),
    # Flash lies at address 0, and loops in fast memory must not turn into calls.
    *("-fno-delete-null-pointer-checks", "-fno-tree-loop-distribute-patterns"),
    *("-ffunction-sections", "-fdata-sections", "-msmall-data-limit=0", "-fno-asynchronous-unwind-tables"),
    *("-I.", "-Iinclude", "-Ihal", "-nostdlib", "-static", "-Wl,--gc-sections", "-Wl,--nmagic"),
)


def firmware_files(*patterns: str) -> dict[str, bytes]:
    """Shipped sources by their path under firmware/."""
    return _read_files(FIRMWARE, patterns)


def runner_recipe(spec: BoardSpec) -> Recipe:
    files = firmware_files("runner/*", *(NPU_DRIVER if spec.has_npu else ()))
    settings = [f"-DHIL_HOST_STOP_BITS={spec.stop_bits}", f"-DHIL_RUNNER_BYTES={spec.layout.runner.size}"]
    flags = [*settings, "-Lport", "-Tport/link.ld"]
    return _recipe(spec, files | port_files(spec, "*.[chS]", "*.ld"), flags)


def build_runner(spec: BoardSpec) -> Image:
    return build(runner_recipe(spec))


def build_module(spec: BoardSpec, files: Mapping[str, bytes], flags: Sequence[str] = ()) -> Image:
    """Compile every .c, .s and .S of `files`. One of them defines hil_module_main."""
    shared = firmware_files("module/module.c", "module/link.ld")
    return build(_recipe(spec, shared | dict(files), [*flags, "-Tmodule/link.ld"]))


def build_flash_loader(spec: BoardSpec) -> Image:
    return build_module(spec, firmware_files("flash/*.[ch]") | port_files(spec, "flash/*.[chS]"))


def build_boot_code(spec: BoardSpec, slots: Mapping[str, int]) -> bytes:
    flags = ["-Wl,-Ttext=0", *(f"-D{name}={offset:#x}" for name, offset in slots.items())]
    image = build(_recipe(spec, firmware_files("flash/boot.S"), flags))
    return image.read(image.symbols["_start"])


def port_files(spec: BoardSpec, *patterns: str) -> dict[str, bytes]:
    return {f"port/{name}": data for name, data in _read_files(spec.port, patterns).items()}


def _read_files(folder: Path, patterns: Iterable[str]) -> dict[str, bytes]:
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _recipe(spec: BoardSpec, own: Mapping[str, bytes], flags: Sequence[str]) -> Recipe:
    files = firmware_files("include/**/*.h", "hal/retrosoc/**/*.h", "hal/string.c") | dict(own)
    files |= {"board_config.h": _config_header(spec).encode(), "layout.ld": layout_script(spec).encode()}
    base, *extensions = spec.march.split("_")
    needed = ["zicsr", "zifencei", *(["zicbom"] if spec.cache == "zicbom" else [])]
    march = "_".join([base, *sorted({*extensions, *needed})])
    sources = sorted(name for name in files if name.endswith((".c", ".s", ".S")))
    return Recipe(
        files=files,
        arguments=[f"-march={march}", f"-mabi={spec.mabi}", *_FLAGS, *flags, *sources],
        # With an extension suffix, GCC 12 falls back to its 64-bit libgcc.
        multilib=[f"-march={base}", f"-mabi={spec.mabi}"],
    )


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
