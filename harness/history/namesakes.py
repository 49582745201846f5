"""Tells apart workloads that are named after files of one name, such as a/model.tflite and b/model.tflite.

Their set-ups hold the `file`, relative to a folder. A workload that the user named has none, nor has
anything that the first release stored.
"""

import os
from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path

Setup = Mapping[str, str]


class Match(IntEnum):
    """How surely stored metrics are those of the workload at hand. The surest is lowest."""

    SAME_FILE = 0  # whatever it holds now
    SAME_MODEL = 1
    POSSIBLE = 2  # an earlier state of it, or another workload
    OTHER = 3


def match(stored: Setup, now: Setup, folder: Path) -> Match:
    if stored.get("file") == now.get("file"):
        return Match.SAME_FILE
    two_files = "file" in now and still_there(stored, folder)
    if stored.get("model") == now.get("model") and ("model" in now or not two_files):
        return Match.SAME_MODEL
    return Match.OTHER if two_files else Match.POSSIBLE


def still_there(stored: Setup, folder: Path) -> bool:
    return "file" in stored and os.path.lexists(folder / stored["file"])
