"""Where the harness keeps things."""

import contextlib
import functools
import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from platformdirs import user_cache_path

# In a wheel the firmware lies inside the package, in a checkout beside it.
_PACKAGE = Path(__file__).resolve().parent
FIRMWARE = _PACKAGE / "_firmware" if (_PACKAGE / "_firmware").is_dir() else _PACKAGE.parent / "firmware"
SUITE = _PACKAGE / "suite"
PINS_INCLUDE = _PACKAGE / "bench" / "include"
_SYSTEM_LOCKS = Path("/run/lock")


def cache_folder(name: str) -> Path:
    """A folder for what can be made again: images, downloads, compiled loops."""
    folder = Path(os.environ.get("HIL_CACHE") or user_cache_path("npu-hil")).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@functools.cache
def source_digest(*layers: str) -> bytes:
    """Of the harness's own code in these folders, for the key of what that code has made."""
    digest = hashlib.sha256()
    for layer in layers:
        for path in sorted((_PACKAGE / layer).rglob("*.*")):
            if path.suffix != ".pyc":
                digest.update(path.read_bytes())
    return digest.digest()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` whole if the block ends well, or else not at all."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        yield (draft := Path(scratch, path.name))
        draft.replace(path)


def state_folder() -> Path:
    """This project's history, reproducers and wire logs."""
    return Path.cwd() / ".hil"


def lock_folder() -> Path:
    """One folder for the whole machine, so that two users never share a board. So TMPDIR has no say."""
    open_to_all = _SYSTEM_LOCKS.is_dir() and _SYSTEM_LOCKS.stat().st_mode & stat.S_IWOTH
    shared = _SYSTEM_LOCKS if open_to_all else Path("/tmp")
    folder = Path(os.environ.get("HIL_LOCKS") or shared / "npu-hil-locks")
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)
    return folder
