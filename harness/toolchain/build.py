"""Building an image once, and finding it again by a hash of sources, flags and compiler."""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.folders import cache_folder
from harness.steps import step
from harness.toolchain.gcc import Gcc, find_gcc
from harness.toolchain.image import Image

ID_LENGTH = 16


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that a build reads. `files` are laid out in an empty folder under their names."""

    files: Mapping[str, bytes]
    arguments: Sequence[str]
    multilib: Sequence[str]  # the flags that choose libgcc

    @property
    def source_id(self) -> str:
        """The same with any compiler."""
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        return source_id(hashes, self.arguments, self.multilib)


def source_id(hashes: Mapping[str, str], arguments: Sequence[str], multilib: Sequence[str]) -> str:
    return _short_hash(repr((sorted(hashes.items()), list(arguments), list(multilib))))


def build(recipe: Recipe) -> Image:
    gcc = find_gcc()
    image_id = _short_hash(recipe.source_id + gcc.identity)
    path = cache_folder("images") / f"{image_id}.elf"
    elf = _read_intact(path, image_id)
    fresh = elf is None
    if elf is None:
        elf = _compile(gcc, recipe, image_id, path)
    return Image.from_elf(elf, id=image_id, path=path, toolchain=gcc.version, fresh=fresh)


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
def _compile(gcc: Gcc, recipe: Recipe, image_id: str, path: Path) -> bytes:
    identity = [
        f'-DHIL_IMAGE_ID="{image_id}"',
        f"-DHIL_IMAGE_ID_BYTES={','.join(map(str, image_id.encode()))}",
        f'-DHIL_SOURCE_ID="{recipe.source_id}"',
    ]
    libgcc = gcc.run([*recipe.multilib, "-print-libgcc-file-name"])
    with tempfile.TemporaryDirectory(dir=path.parent) as name:
        folder = Path(name)
        for relative, data in recipe.files.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(data)
        gcc.run([*identity, *recipe.arguments, libgcc, "-o", "image.elf"], folder)
        output = folder / "image.elf"
        elf = output.read_bytes()
        output.write_bytes(elf + _seal(elf, image_id))
        output.replace(path)
    return elf
