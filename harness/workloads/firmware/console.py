"""A firmware's output: searched, logged, and cut into lines."""

import codecs
import re
from collections import deque
from pathlib import Path

from harness.errors import InputError, without_controls

SEARCHED_CHARACTERS = 1 << 16
LONGEST_LINE = 2000
SHOWN_LINES, SHOWN_COLUMNS = 6, 200


def compile_pattern(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    """The console drops carriage returns, so a pattern's CR LF stands for a line's end."""
    text, flags = (pattern.pattern, pattern.flags) if isinstance(pattern, re.Pattern) else (pattern, 0)
    if not isinstance(text, str):
        raise InputError(f"the pattern to expect must be text, not {type(text).__name__}")
    try:
        compiled = re.compile(re.sub(r"\\r(?=\\n)|\\?\r(?=\\?\n)", "", text), flags | re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"{text!r:.200} is not a regular expression: {error}") from None
    if compiled.search(""):
        raise InputError(f"{text!r:.200} matches even if nothing is printed")
    return compiled


class Transcript:
    def __init__(self, log: Path) -> None:
        self.log = log
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._text, self._matched = "", 0  # what is still searched begins at `_matched`
        self._line = ""
        self._last_lines: deque[str] = deque(maxlen=SHOWN_LINES)

    def add(self, data: bytes) -> list[str]:
        """Returns the lines that it completes."""
        with self.log.open("ab") as file:
            file.write(data)
        text = self._decoder.decode(data).replace("\r", "")
        dropped = max(0, len(self._text) - SEARCHED_CHARACTERS)
        self._text, self._matched = self._text[dropped:] + text, max(0, self._matched - dropped)
        *lines, self._line = (line[:LONGEST_LINE] for line in (self._line + text).split("\n"))
        self._last_lines.extend(filter(str.strip, lines))
        return lines

    def end_line(self) -> list[str]:
        """The last line, if nothing has ended it."""
        line, self._line = self._line, ""
        self._last_lines.extend(filter(str.strip, [line]))
        return [line] if line else []

    def search(self, pattern: re.Pattern[str], *, settled: bool) -> re.Match[str] | None:
        """A match at the very end may yet grow or be undone, so it counts only if all is `settled`."""
        match = pattern.search(self._text, self._matched)
        if not match or not (settled or match.end() < len(self._text) or match[0].endswith("\n")):
            return None
        self._matched = match.end()
        return match

    def tail(self) -> list[str]:
        lines = [*self._last_lines, *filter(str.strip, [self._line])][-SHOWN_LINES:]
        shown = [f"| {without_controls(line[:SHOWN_COLUMNS])}" for line in lines]
        return [*(shown or ["it has printed nothing"]), f"console log: {self.log}"]
