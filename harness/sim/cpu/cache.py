"""A direct-mapped write-back data cache of 32 KiB. Its lines are the first words of the backing store."""

from harness.sim.cpu.state import CACHE_LINES, LINE_WORDS, State, Words
from harness.sim.jit import callee


@callee
def maintain_line(s: State, words: Words, line: int, clean: bool, invalidate: bool) -> None:
    if clean and s.line_dirty[line]:
        for word in range(LINE_WORDS):
            words[s.line_tag[line] * LINE_WORDS + word] = words[line * LINE_WORDS + word]
    s.changed |= s.line_dirty[line] | (s.line_tag[line] if invalidate else 0)
    s.line_dirty[line] = 0
    if invalidate:
        s.line_tag[line] = 0


@callee
def through_cache(s: State, words: Words, index: int, storing: bool) -> int:
    """Where the cache holds the word at `index`, after fetching its line if need be."""
    tag = index // LINE_WORDS
    line = tag % CACHE_LINES
    if s.line_tag[line] != tag:
        maintain_line(s, words, line, True, True)
        s.line_tag[line] = tag
        for word in range(LINE_WORDS):
            words[line * LINE_WORDS + word] = words[tag * LINE_WORDS + word]
    s.line_dirty[line] |= storing
    return line * LINE_WORDS + index % LINE_WORDS
