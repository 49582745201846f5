"""The files that a build read outside its own folder, as the preprocessor, assembler and linker list them."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

# Each source has a run of its own of the first two, which would write over a file.
LISTING_FLAGS = ("-MD", "-MF", "/dev/stdout", "-Wa,--MD,/dev/stdout", "-Wl,--verbose")

_MAKE_RULE = re.compile(r"^\S.*?\.(?:o|elf):(.*)", re.M)
_MAKE_WORD = re.compile(r"(?:\\[ \t#]|\S)+")
_LINKER_INPUT = re.compile(r"^(?:opened script file (.+)|attempt to open (.+) succeeded)$", re.M)


def outside_files(listing: str, folder: Path, toolchain: Path) -> list[Path]:
    """In the order read. Temporary files have gone by now, and the compiler's identity covers its own."""
    # Links are kept, as they may point elsewhere next time; the build's folder will not be there.
    paths = (
        Path(name) if Path(name).is_absolute() else (folder / name).resolve() for name in _names(listing)
    )
    ours = (folder.resolve(), toolchain.resolve())
    return [
        path
        for path in dict.fromkeys(paths)
        if path.is_file() and not any(map(path.resolve().is_relative_to, ours))
    ]


def digests(paths: Iterable[Path]) -> list[str]:
    found = []
    for path in paths:
        try:
            with path.open("rb") as file:
                found.append(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError:
            found.append("gone")
    return found


def read_list(path: Path) -> list[Path] | None:
    try:
        *names, end = path.read_bytes().split(b"\0")
    except FileNotFoundError:
        return None
    return [Path(os.fsdecode(name)) for name in names] if end == b"end" else None


def listed(paths: Iterable[Path]) -> bytes:
    return b"\0".join([*map(bytes, paths), b"end"])


def _names(listing: str) -> Iterator[str]:
    for rule in _MAKE_RULE.findall(listing.replace("\\\n", " ")):
        for word in _MAKE_WORD.findall(rule):
            yield re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$")
    for script, library in _LINKER_INPUT.findall(listing):
        yield script or library
