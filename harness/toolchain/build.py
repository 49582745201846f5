"""Building an image once, and finding it again by a hash of all that it read, its flags and the compiler."""

import contextlib
import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.errors import UnrecoverableError
from harness.folders import cache_folder
from harness.steps import step
from harness.toolchain import dependencies
from harness.toolchain.gcc import Gcc, find_gcc
from harness.toolchain.image import Image

ID_LENGTH = 16
MOST_BUILDS = 4
# Not among a recipe's arguments, as it changes no loaded byte: a runner in the flash stays the right one.
_DEBUG_FLAG = "-g"


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What a build starts from. `files` are laid out in an empty folder under their names."""

    files: Mapping[str, bytes]
    arguments: Sequence[str]
    multilib: Sequence[str]  # the flags that choose libgcc
    search: Sequence[Path] = ()  # where a user's sources came from, for the files that they name

    @cached_property
    def source_id(self) -> str:
        """The same with any compiler."""
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        return source_id(hashes, self.arguments, self.multilib)


def source_id(hashes: Mapping[str, str], arguments: Sequence[str], multilib: Sequence[str]) -> str:
    return _short_hash(repr((sorted(hashes.items()), list(arguments), list(multilib))))


def build(recipe: Recipe) -> Image:
    """What a build reads outside the recipe is known only afterwards, and then it is built with that id."""
    gcc = find_gcc()
    outside = known_outside_files(recipe)
    for _ in range(MOST_BUILDS):
        source = _with_outside(recipe, outside or [])
        image_id = _short_hash(source + gcc.identity + _DEBUG_FLAG)
        path = cache_folder("images") / f"{image_id}.elf"
        if outside is not None and (elf := _read_intact(path, image_id)):
            return Image.from_elf(elf, id=image_id, path=path, toolchain=gcc.version, fresh=False)
        with tempfile.TemporaryDirectory(dir=path.parent) as name:
            folder = Path(name).resolve() / image_id
            elf, outside = _compile(gcc, recipe, source, image_id, folder)
            _store(_list_path(recipe), dependencies.listed(outside), folder)
            if _with_outside(recipe, outside) == source:
                _store(path, elf + _seal(elf, image_id), folder)
                (folder / "image.elf").unlink()
                with contextlib.suppress(OSError):  # for GDB; another run may have put them there
                    folder.rename(path.with_suffix(""))
                return Image.from_elf(elf, id=image_id, path=path, toolchain=gcc.version, fresh=True)
    raise UnrecoverableError("toolchain", "the files that the sources include keep changing during the build")


def known_outside_files(recipe: Recipe) -> list[Path] | None:
    """Those that its last build read. None if it has not been built."""
    return dependencies.read_list(_list_path(recipe))


def built_source_id(recipe: Recipe) -> str:
    """The id that its image reports, which also covers what a user's sources include."""
    if not recipe.search:
        return recipe.source_id
    build(recipe)
    return _with_outside(recipe, known_outside_files(recipe) or [])


def _with_outside(recipe: Recipe, outside: Sequence[Path]) -> str:
    return (
        _short_hash(repr((recipe.source_id, dependencies.digests(outside)))) if outside else recipe.source_id
    )


def _list_path(recipe: Recipe) -> Path:
    key = _short_hash(repr((recipe.source_id, list(recipe.search), find_gcc().identity)))
    return cache_folder("images") / f"{key}.files"


def _store(path: Path, content: bytes, scratch: Path) -> None:
    (scratch / path.name).write_bytes(content)
    (scratch / path.name).replace(path)


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:ID_LENGTH]


def _seal(elf: bytes, image_id: str) -> bytes:
    return hashlib.sha256(image_id.encode() + elf).digest()


def _read_intact(path: Path, image_id: str) -> bytes | None:
    """An entry ends in a hash of its id and content, which ELF readers ignore."""
    try:
        stored = path.read_bytes()
    except FileNotFoundError:
        return None
    elf, seal = stored[:-32], stored[-32:]
    return elf if seal == _seal(elf, image_id) else None


@step("build an image with GCC")
def _compile(gcc: Gcc, recipe: Recipe, source: str, image_id: str, folder: Path) -> tuple[bytes, list[Path]]:
    identity = [
        f'-DHIL_IMAGE_ID="{image_id}"',
        f"-DHIL_IMAGE_ID_BYTES={','.join(map(str, image_id.encode()))}",
        f'-DHIL_SOURCE_ID="{source}"',
    ]
    search = [
        word
        for path in map(str, recipe.search)
        for word in ("-idirafter", path, "-Xassembler", f"-I{path}", f"-L{path}")
    ]
    libgcc = gcc.run([*recipe.multilib, "-print-libgcc-file-name"])
    folder.mkdir()
    for relative, data in recipe.files.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_bytes(data)
    arguments = [
        *identity,
        _DEBUG_FLAG,
        f"-fdebug-prefix-map={Path.cwd()}/=./",
        f"-fdebug-prefix-map={folder}=.",
        *recipe.arguments,
        *search,
        *dependencies.LISTING_FLAGS,
        libgcc,
        "-o",
        "image.elf",
    ]
    listing = gcc.run(arguments, folder)
    return (folder / "image.elf").read_bytes(), dependencies.outside_files(listing, folder, gcc.own_folder)
