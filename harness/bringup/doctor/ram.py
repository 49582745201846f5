"""Finding a broken data or address line with a few dozen accesses."""

from collections.abc import Callable
from functools import reduce
from itertools import combinations
from operator import or_
from typing import Protocol

from harness.boards.spec import BoardSpec
from harness.errors import BenchError
from harness.link.protocol import unpack_words, words
from harness.npu.descriptor import Span

WORD = 0xFFFF_FFFF
# Each bit takes both values, and any two bits differ both ways round.
_HALF = (0x5555_5555, 0x3333_3333, 0x0F0F_0F0F, 0x00FF_00FF, 0x0000_FFFF)
PATTERNS = (0, WORD, *_HALF, *(pattern ^ WORD for pattern in _HALF))
_MARK = 0x0101_0101
_JOINTS = "Check that line's solder joints, its pin constraint and its neighbours"


class Access(Protocol):
    def read(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, data: bytes) -> None: ...


def check_ram(access: Access, spec: BoardSpec) -> str:
    """It stays clear of the runner, so the runner may be what `access` goes through."""
    kept = spec.layout.runner.span, spec.layout.fast.span

    def is_free(address: int) -> bool:
        return not any(span.overlaps(Span(address, 4)) for span in kept)

    tested = []
    for name, memory in spec.memories.items():
        home, partners = _addresses(memory.span, is_free)
        if memory.kind == "ram" and is_free(home):
            _check_data_lines(access, name, home)
            _check_address_lines(access, name, home, partners)
            tested.append(f"{name}: all data lines and {len(partners)} address lines")
    return "; ".join(tested)


def _addresses(span: Span, is_free: Callable[[int], bool]) -> tuple[int, dict[int, int]]:
    """A word, and for each address line the word that differs from it in that line alone."""
    lines = range(2, (span.size - 1).bit_length())

    def usable(offset: int) -> bool:
        return offset + 4 <= span.size and is_free(span.address + offset)

    def merit(offset: int) -> tuple[int, ...]:
        # A broken line sends a partner one more bit away, where the runner should not be either.
        astray = sum(usable(offset ^ 1 << one ^ 1 << other) for one, other in combinations(lines, 2))
        return usable(offset), sum(usable(offset ^ 1 << line) for line in lines), astray

    home = max((0, (span.size - 4) & ~3), key=merit)
    partners = {line: span.address + (home ^ 1 << line) for line in lines if usable(home ^ 1 << line)}
    return span.address + home, partners


def _peek(access: Access, address: int) -> int:
    return unpack_words(access.read(address, 4))[0]


def _check_data_lines(access: Access, name: str, address: int) -> None:
    seen = {}
    for pattern in PATTERNS:
        access.write(address, words(pattern))
        seen[pattern] = _peek(access, address)
    wrong = reduce(or_, (pattern ^ value for pattern, value in seen.items()))
    if not wrong:
        return
    written = next(pattern for pattern in PATTERNS if seen[pattern] != pattern)
    saw = f"read {seen[written]:#010x} at {address:#010x}, expected {written:#010x}"
    if wrong == WORD:
        raise BenchError(
            "ram", f"{name} stores nothing: {saw}. Check its supply, its clock and its entry under `memories`"
        )
    if not any(value & wrong for value in seen.values()):
        state = "stuck low"
    elif all(value & wrong == wrong for value in seen.values()):
        state = "stuck high"
    else:
        state = "bridged or unsteady"
    # A narrower bus carries several bits of a word on each line.
    width = next(n for n in (8, 16, 32) if wrong == wrong % (1 << n) * (WORD // ((1 << n) - 1)))
    bits = [bit for bit in range(32) if wrong >> bit & 1]
    lines = _named("data line", [bit for bit in bits if bit < width])
    bus = f" ({_named('bit', bits)} of each word, on a bus of {width} bits)" if width < 32 else ""
    raise BenchError("ram", f"{name}: {lines} {state}{bus}: {saw}. {_JOINTS}")


def _check_address_lines(access: Access, name: str, home: int, partners: dict[int, int]) -> None:
    marks = {home: _MARK} | {address: _MARK * line for line, address in partners.items()}
    for address, mark in marks.items():
        access.write(address, words(mark))
    seen = {address: _peek(access, address) for address in marks}
    if seen == marks:
        return
    wrong = next(address for address in marks if seen[address] != marks[address])
    saw = f"read {seen[wrong]:#010x} at {wrong:#010x}, expected {marks[wrong]:#010x}"
    values = list(seen.values())
    lines = [line for line, at in partners.items() if values.count(seen[at]) > 1 or seen[at] != marks[at]]
    if not lines:
        raise BenchError("ram", f"{name} forgets: {saw}. Check its refresh, clock and supply")
    smaller = f", or whether it has only {1 << lines[0]:#x} bytes" if lines[-1] == max(partners) else ""
    raise BenchError(
        "ram",
        f"{name}: {_named('address line', lines)} stuck or bridged (counted in the byte address), so that "
        f"{partners[lines[0]]:#010x} is no word of its own: {saw}. {_JOINTS}{smaller}",
    )


def _named(what: str, numbers: list[int]) -> str:
    return f"{what}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
