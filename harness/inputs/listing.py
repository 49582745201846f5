"""The files in a folder of inputs: those that hold inputs, their labels and the names of the classes."""

import os
from collections.abc import Iterator
from pathlib import Path

from harness.errors import InputError
from harness.inputs.classes import NAMES_FILES
from harness.inputs.images import IMAGE_SUFFIXES
from harness.inputs.labels import LABEL_FILES
from harness.inputs.options import InputOptions, option
from harness.userfiles import composed

TABLE_SUFFIXES = frozenset({".csv", ".tsv"})
RAW_SUFFIXES = frozenset({".bin", ".raw"})
INPUT_SUFFIXES = IMAGE_SUFFIXES | TABLE_SUFFIXES | RAW_SUFFIXES | {".npy", ".npz", ".wav"}
_HIDDEN = (".", "~$", "__MACOSX", "__pycache__")


def suffix_of(name: str) -> str:
    return Path(name).suffix.lower()


class Listing:
    """What is found on the way is known once the files have been gone through."""

    def __init__(self, folder: Path, options: InputOptions) -> None:
        self._folder, self._given_labels = folder, options.labels
        self._given = {composed(path.name) for path in (options.labels, options.class_names) if path}
        self.label_file = options.labels
        self.names_files: list[Path] = []
        self.subfolders: list[str] = []
        self.ignored = 0

    def files(self) -> Iterator[str]:
        for item in _visible(self._folder):
            if composed(item.name) in self._given:
                continue
            if item.is_dir():
                self.subfolders.append(item.name)
            elif item.name.lower() in LABEL_FILES:
                if self.label_file != self._given_labels:
                    raise InputError(f"{self._folder}: has two label files; give {option('labels', 'FILE')}")
                self.label_file = self._given_labels or self._folder / item.name
            elif item.name.lower() in NAMES_FILES:
                self.names_files.append(self._folder / item.name)
            elif suffix_of(item.name) in INPUT_SUFFIXES:
                yield item.name
            else:
                self.ignored += 1

    def files_of_subfolders(self) -> Iterator[str]:
        for folder in self.subfolders:
            for item in _visible(self._folder / folder):
                is_input = suffix_of(item.name) in INPUT_SUFFIXES and item.name.lower() not in LABEL_FILES
                if is_input and not item.is_dir():
                    yield f"{folder}/{item.name}"
                else:
                    self.ignored += 1


def _visible(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as items:
        yield from (item for item in items if not item.name.startswith(_HIDDEN))
