"""Building a user's NPU with Verilator around our bench once, and finding it again."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from glob import glob
from pathlib import Path

from filelock import FileLock

from harness.boards.rtl import RtlSettings
from harness.children import run_command
from harness.errors import BenchError, InputError, as_input_error
from harness.folders import cache_folder
from harness.steps import step
from harness.toolchain.rtl_ports import Wiring, declared_ports

BENCH = Path(__file__).with_name("rtl_bench")
BUILD_SECONDS = 3600
_HDL_SUFFIXES = (".sv", ".v")
_PACKAGE = re.compile(rb"^\s*package\s+(?:automatic\s+|static\s+)?(\w+)", re.MULTILINE)
_SCOPE = re.compile(rb"\b(\w+)\s*::")
_QUOTED_ERRORS = 5
_FLAGS = (
    *("--cc", "--exe", "--prefix", "Vnpu", "-o", "bench", "-O3", "--no-timing"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "--timescale-override", "1ns/1ns"),
    *("--x-initial", "unique", "--x-assign", "unique"),
    # Always, as a second build for waveforms would draw another random state from the same seed.
    *("--trace-fst", "--trace-structs"),
)


def build_simulator(
    rtl: RtlSettings, base: Path, register_clock_divider: int, say: Callable[[str], None]
) -> Path:
    """The program. It is built anew when a file that Verilator read, a setting or Verilator has changed."""
    arguments = _arguments(rtl, base)
    recipe = [
        _version(),
        arguments,
        rtl.model_dump(exclude={"sources", "includes", "plusargs"}),
        register_clock_divider,
    ]
    # A new file in an include folder may hide one that was found further on.
    shadows = [sorted(map(str, Path(flag[2:]).glob("*.*v*"))) for flag in arguments if flag.startswith("-I")]
    ours = _hashes([*BENCH.iterdir(), Path(__file__).with_name("rtl_ports.py")])
    entry = cache_folder("rtl") / _digest(json.dumps([recipe, shadows, sorted(ours.values())]).encode())
    with FileLock(entry.with_suffix(".lock"), timeout=2 * BUILD_SECONDS):
        if not (program := _cached(entry)):
            say(f"building {rtl.top} with Verilator")
            program = _build(rtl, arguments, base, register_clock_divider, entry)
    return program


def _version() -> str:
    for tool in ("verilator", "make"):
        if not shutil.which(tool):
            raise BenchError(
                "verilator", f"{tool} is not installed; `rtl` needs Verilator 5, make, g++ and zlib"
            )
    version = run_command(["verilator", "--version"], lambda how: BenchError("verilator", how), 60).strip()
    if re.match(r"Verilator [1-4]\.", version):
        raise BenchError("verilator", f"`rtl` needs Verilator 5, and this is {version}")
    return version


def _arguments(rtl: RtlSettings, base: Path) -> list[str]:
    sources = list(dict.fromkeys(path for pattern in rtl.sources for path in _sources(base, pattern)))
    sources = _packages_first(sources)
    includes = [(base / Path(folder).expanduser()).resolve() for folder in rtl.includes]
    for folder in includes:
        if not folder.is_dir():
            raise InputError(f"rtl: includes: {folder} is not a folder")
    return [
        *_FLAGS,
        *("--top-module", rtl.top),
        *(f"-I{folder}" for folder in dict.fromkeys([*includes, *(path.parent for path in sources)])),
        *(f"-D{name}" if value is None else f"-D{name}={value}" for name, value in rtl.defines.items()),
        *(f"-G{name}={value}" for name, value in rtl.parameters.items()),
        *rtl.verilator_flags,
        *(word for path in sources for word in [*["-F"] * (path.suffix == ".f"), str(path)]),
    ]


def _packages_first(sources: list[Path]) -> list[Path]:
    """Verilator must read a package before its users. Otherwise the order stays, as macros depend on it."""
    texts = {path: path.read_bytes() for path in sources}
    homes = {name: path for path, text in texts.items() for name in _PACKAGE.findall(text)}
    ordered: dict[Path, None] = {}
    visited: set[Path] = set()

    def add(path: Path) -> None:
        if path not in visited:
            visited.add(path)
            for name in _SCOPE.findall(texts[path]):
                add(homes.get(name, path))
            ordered[path] = None

    for path in sources:
        add(path)
    return list(ordered)


def _sources(base: Path, pattern: str) -> Iterator[Path]:
    given = Path(pattern).expanduser()
    matches = [given] if (base / given).exists() else sorted(glob(str(given), root_dir=base, recursive=True))  # noqa: PTH207
    found = [
        path.resolve()
        for match in (base / match for match in matches)
        for path in (sorted(match.rglob("*")) if match.is_dir() else [match])
        if path.is_file() and (path == match or path.suffix.lower() in _HDL_SUFFIXES)
    ]
    if not found:
        raise InputError(f"rtl: sources: no Verilog file at {base / given}")
    yield from found


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _hashes(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): _digest(path.read_bytes()) for path in paths}


def _cached(entry: Path) -> Path | None:
    """An entry lists the program, and then all that went into it, each with its hash."""
    try:
        stored: dict[str, str] = json.loads(entry.read_text())
        return Path(next(iter(stored))) if _hashes(map(Path, stored)) == stored else None
    except (OSError, ValueError):
        return None


@step("build the RTL with Verilator")
def _build(rtl: RtlSettings, arguments: list[str], base: Path, divider: int, entry: Path) -> Path:
    # make cannot work in a folder with a space in its name, which the cache and the harness may have.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(BENCH, folder, dirs_exist_ok=True)
        _verilate([*arguments, "--Mdir", name, str(folder / "bench.cpp")], base, rtl.top)
        listed = re.findall(r'^S[\s\d]+"(.*)"$', (folder / "Vnpu__verFiles.dat").read_text(), re.MULTILINE)
        read = _hashes(
            path for text in listed if (path := base / text).is_file() and "verilator_bin" not in text
        )
        with as_input_error("rtl", InputError):
            wiring = Wiring(declared_ports((folder / "Vnpu.h").read_text()), rtl)
        (folder / "bind.h").write_text(wiring.header(divider))
        run_command(
            ["make", "-s", f"-j{os.cpu_count() or 1}", "-f", "Vnpu.mk", "OPT_FAST=-O2", "OPT_GLOBAL=-O1"],
            lambda how: BenchError("verilator", f"compiling the model {how}"),
            BUILD_SECONDS,
            cwd=folder,
        )
        program = entry.with_suffix(".bench")
        program.unlink(missing_ok=True)  # another run may be using it
        shutil.copy(folder / "bench", program)
    entry.write_text(json.dumps(_hashes([program]) | read))
    return program


def _verilate(arguments: list[str], base: Path, top: str) -> None:
    with tempfile.TemporaryFile("w+", errors="replace") as log:

        def refusal(how: str) -> InputError:
            log.seek(0)
            errors = [
                line.strip() for line in log if line.startswith("%Error") and "Exiting due to" not in line
            ]
            text = "\n".join(errors[:_QUOTED_ERRORS]) or how
            if "Interfaced port on top level" in text:
                text += "\nWrap the module in one whose ports are plain signals."
            return InputError(f"rtl: Verilator cannot build {top}:\n{text}")

        # Verilator cuts a file's name short at a space, which the folders above the bench file may have.
        arguments = [re.sub(f"^(-I)?{re.escape(str(base.resolve()))}/", r"\1./", word) for word in arguments]
        run_command(["verilator", *arguments], refusal, BUILD_SECONDS, cwd=base, stderr=log)
