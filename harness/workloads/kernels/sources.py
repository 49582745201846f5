"""A user's source files with their includes, ready to be built in another folder."""

import codecs
import hashlib
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.toolchain.gcc import find_gcc
from harness.userfiles import read_bytes

MAX_SOURCE_BYTES = 32 << 20
MAX_NESTING = 32

_ASSEMBLER_INCLUDE = re.compile(rb'^([ \t]*(?:[\w.$]+:[ \t]*)?\.(include|incbin)[ \t]+)"([^"\n]+)"', re.M)


def gather_sources(paths: Sequence[Path], flags: Sequence[str]) -> dict[str, bytes]:
    """Files for build_module. A relative -I starts at the source's own folder."""
    files: dict[str, bytes] = {}
    for index, path in enumerate(paths):
        if path.suffix not in (".c", ".s", ".S"):
            raise InputError(f"{path}: a kernel's source is a .c, .s or .S file")
        text = read_bytes(path, MAX_SOURCE_BYTES).removeprefix(codecs.BOM_UTF8)
        text = _marked(text, path) if path.suffix == ".s" else _preprocessed(path, flags)
        if path.suffix != ".c":
            text = _AssemblerFiles(search_folders(path, flags), files).bring_along(text, path)
        files[f"user/{index}{path.suffix.lower()}"] = text
    return files


def search_folders(source: Path, flags: Sequence[str]) -> list[Path]:
    return [source.parent, *(source.parent / flag[2:] for flag in flags if flag.startswith("-I"))]


def _preprocessed(path: Path, flags: Sequence[str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "preprocessed"
        find_gcc().run(["-E", "-I.", *flags, f"./{path.name}", "-o", str(output)], path.parent)
        return output.read_bytes()


def _marked(text: bytes, path: Path) -> bytes:
    """The source with a line marker, so that the assembler's messages name the user's file."""
    return b'# 1 "%s"\n%s\n' % (re.sub(r"[^\w.-]", "_", path.name).encode(), text)


class _AssemblerFiles:
    """Lets a line's `.include` or `.incbin` start from its own file's folder, as the assembler does not.

    It finds any other itself, in the search folders, and tells the image cache.
    """

    def __init__(self, folders: list[Path], files: dict[str, bytes]) -> None:
        self._folders, self._files = folders, files
        self._names: dict[tuple[bytes, Path], str] = {}

    def bring_along(self, text: bytes, origin: Path, depth: int = 0) -> bytes:
        if depth > MAX_NESTING:
            raise InputError(f"{origin}: .include is nested more than {MAX_NESTING} deep")
        return _ASSEMBLER_INCLUDE.sub(lambda found: self._redirect(found, origin, depth), text)

    def _redirect(self, found: re.Match[bytes], origin: Path, depth: int) -> bytes:
        start, directive, wanted = found.groups()
        candidates = (folder / os.fsdecode(wanted) for folder in (origin.parent, *self._folders))
        if (path := next(filter(Path.is_file, candidates), None)) is None:
            return found[0]  # it may stand in a comment; if not, the assembler says so
        if (directive, path) not in self._names:
            data = read_bytes(path, MAX_SOURCE_BYTES)
            if directive == b"include":
                data = self.bring_along(_marked(data.removeprefix(codecs.BOM_UTF8), path), path, depth + 1)
            name = self._names[directive, path] = f"user/{hashlib.sha256(data).hexdigest()}"
            self._files[name] = data
        return b'%s"%s"' % (start, self._names[directive, path].encode())
