"""Whether a package's C file, which the board runs, holds what its other files hold, which are simulated."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from harness.package import files
from harness.package.model import Package

_REGIONS = ("arena", "weights", "params")  # as both compilers number them
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*", re.DOTALL)
_STRING = re.compile(r'"([\\x0-9a-f]*)"')
_NUMBER = re.compile(r"\b(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20})[uUlL]*\b")


def disagreements(package: Package) -> Iterator[str]:
    """What the C file does not have in a form that our compiler or retroSoC's writes is passed over."""
    source, own = _COMMENT.sub(" ", package.source), f"rs_{package.prefix}_npu_"
    words = [word for descriptor in package.descriptors for word in descriptor.words()]
    relocations = [
        (index, word, _REGIONS.index(region), offset)
        for index, word, region, offset in sorted(files.relocations(package.descriptors))
    ]
    for name, file, unit, values in (
        ("templates", files.DESCRIPTORS, "word", words),
        ("weights", files.WEIGHTS, "byte", package.weights or b"\0"),
        ("params", files.PARAMS, "byte", package.params or b"\0"),
    ):
        if (found := _array(source, own, name)) is not None and (at := _differs(found, values)) is not None:
            yield f"{file} disagree, first at {unit} {at:,}"
    found = _array(source, own, "relocations")
    if found is not None and sorted(zip_longest(*[iter(found)] * 4, fillvalue=0)) != relocations:
        yield f"{files.MANIFEST} disagree in the relocations"
    for name, words in files.staged_tables(package).items() if package.is_staged else ():
        if _array(source, own, name) != words:
            yield f"{files.MANIFEST} disagree in the table '{name}'"
    constants = {"INPUT_OFFSET": package.input.offset, "(?:RESULT|LOGITS)_OFFSET": package.output.offset}
    if softmax := package.softmax:
        constants |= {
            "SOFTMAX_MULTIPLIER": softmax.input_multiplier,
            "SOFTMAX_LEFT_SHIFT": softmax.input_left_shift,
        }
    for name, value in constants.items():
        definition = re.search(rf"#define ((?:{own.upper()})?{name}) (?:U?INT32_C\()?(\d{{1,10}})\b", source)
        if definition and int(definition[2]) != value:
            yield f"{files.MANIFEST} disagree in {definition[1]}"


def _array(source: str, prefix: str, name: str) -> Sequence[int] | None:
    start = re.search(rf"\b(?:{prefix})?{name}(?:\[\w{{0,120}}\]){{1,2}} ?= ?\{{", source)
    if not start:
        return None
    end = source.find(";", start.end())
    if _STRING.search(source, start.end(), end):
        strings = (found[1].replace("\\x", " ") for found in _STRING.finditer(source, start.end(), end))
        try:
            return b"".join(map(bytes.fromhex, strings))
        except ValueError:
            return b""
    text = source[start.end() : end]
    for number, region in enumerate(_REGIONS):
        text = text.replace(region.upper(), str(number))
    return [int(digits, 16 if digits[1:2] in ("x", "X") else 10) for digits in _NUMBER.findall(text)]


def _differs(found: Sequence[int], expected: Sequence[int]) -> int | None:
    if found == expected:
        return None
    return next((at for at, (one, other) in enumerate(zip_longest(found, expected)) if one != other), None)
