"""The public models, inputs and RTL measurements that the tests read in place."""

import functools
import json
import lzma
import os
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("HIL_DATA") or ROOT.parent / "shared" / "data").resolve()
_unpacked = tempfile.TemporaryDirectory(prefix="rtl-measurements-")


def measurements(name: str) -> list[dict[str, Any]]:
    """The lines of one file of RTL measurements, such as `vectors`."""
    return [json.loads(line) for line in measurements_file(f"{name}.jsonl").read_text().splitlines()]


@functools.cache
def measurements_file(name: str) -> Path:
    """A file of RTL measurements, such as `vectors.jsonl`, unpacked for as long as this process lives."""
    path = Path(_unpacked.name) / name
    path.write_bytes(lzma.decompress((ROOT / "testkit" / "rtl" / f"{name}.xz").read_bytes()))
    return path
