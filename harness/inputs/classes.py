"""The names of a model's classes, and the class that a label means."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.inputs.options import option
from harness.inputs.tables import number
from harness.userfiles import folded, read_bytes, unknown_name

NAMES_FILES = ("class_names.txt", "classes.txt", "labels.txt")
MAX_NAMES_BYTES = 1 << 22
MAX_LABEL = 1 << 24
_NUMBERED = re.compile(r"(\d{1,7})[\s:,;]+(\S.*)")


def read_class_names(path: Path) -> list[str]:
    """One to a line in the model's order, or each after its number."""
    try:
        text = read_bytes(path, MAX_NAMES_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; class names stand one to a line") from None
    names = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    if not names or not all(map(str.isprintable, names)):
        raise InputError(f"{path}: holds no class names as plain text, one to a line")
    numbered = sorted((int(match[1]), match[2]) for match in map(_NUMBERED.fullmatch, names) if match)
    if [at for at, _ in numbered] in (list(range(len(names))), list(range(1, len(names) + 1))):
        return [name for _, name in numbered]
    return names


class Classes:
    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = list(names)
        self.used = False
        self._numbers: dict[str, list[int]] = {}
        for at, name in enumerate(names):
            self._numbers.setdefault(_key(name), []).append(at)

    def knows(self, name: str) -> bool:
        return _key(name) in self._numbers

    def of_label(self, label: str) -> int:
        """A class number or a name. Raises ValueError."""
        value = number(label)
        return self.of_name(label) if value is None and label else class_number(value, label)

    def of_name(self, name: str) -> int:
        found = self._numbers.get(_key(name), [])
        found = [at for at in found if self.names[at] == name] or found
        if len(found) == 1:
            self.used = True
            return found[0]
        if found:
            raise ValueError(f"classes {found[0]} and {found[1]} are both named '{name:.40}'")
        if self.names:
            raise ValueError(f"{unknown_name('class', name[:40], self.names):.300}")
        raise ValueError(
            f"the label '{name:.40}' is not a class number (0, 1, 2, ...); for names, list them in the "
            f"model's order in a file, and give {option('class_names', 'FILE')}"
        )


def class_number(value: float | None, shown: object) -> int:
    if value is None or not 0 <= value < MAX_LABEL or value != int(value):
        raise ValueError(f"the label '{shown!s:.40}' is not a class number (0, 1, 2, ...)")
    return int(value)


def _key(name: str) -> str:
    return " ".join(folded(name).replace("_", " ").split())
