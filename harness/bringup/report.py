"""What `hil doctor` and `hil console` show."""

import re
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from harness.link.frames import Frame, FrameDecoder, Noise
from harness.link.protocol import REPLY, REPLY_BIT, REQUEST, FrameKind, ReplyStatus
from harness.report.terminal import STYLES
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult

SHOWN_BYTES = 48

_MARKS = {Verdict.PASS: "ok", Verdict.ERROR: "BROKEN", Verdict.NOT_RUN: "-", None: "-"}
# No frame starts like this, so it need not wait for a delimiter.
_WHOLE_LINES = re.compile(rb"[\t\r\n -~]+\n")


def print_check(console: Console, name: str, verdict: Verdict | None, text: str) -> None:
    style = STYLES[verdict] if verdict else "dim"
    said = harmless(text) if verdict else "not reached"
    console.print(Text.assemble((f"{_MARKS[verdict]:7}{name:15}", style), said), soft_wrap=True)


def print_checks_verdict(console: Console, result: WorkloadResult) -> None:
    board = f"{result.board.name} ({result.board.kind} board)"
    if result.bench_error:
        verdict = f"The bench of {board} is broken at `{result.cases.failures[0].name}`."
    else:
        verdict = f"The bench of {board} is sound: {result.cases.verdicts[Verdict.PASS]} checks passed."
    for warning in (note for note in result.notes if note.startswith("warning:")):
        console.print(Text(harmless(warning), "yellow"), soft_wrap=True)
    console.print(Text(f"\n{verdict}", STYLES[result.verdict]), soft_wrap=True)


def harmless(text: str) -> str:
    """With each character that could steer a terminal spelt out, but for the line feed and the tab."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


class UartLines:
    """Turns a UART's bytes into lines to show."""

    def __init__(self) -> None:
        self._decoder = FrameDecoder()

    def feed(self, data: bytes) -> Iterator[str]:
        """No data stands for a pause, after which nothing is held back."""
        items = list(self._decoder.feed(data))
        rest = self._decoder.flush()
        if not data or _WHOLE_LINES.fullmatch(rest.data):
            items.append(rest)
        else:
            items += self._decoder.feed(rest.data)
        for item in items:
            yield from _text_lines(item) if isinstance(item, Noise) else [_describe(item)]


def _text_lines(noise: Noise) -> Iterator[str]:
    for line in noise.data.decode(errors="backslashreplace").split("\n"):
        if text := line.removesuffix("\r"):
            yield f"text   {harmless(text)}"


def _describe(frame: Frame) -> str:
    kind = _name(FrameKind, frame.kind & ~REPLY_BIT)
    if frame.kind & REPLY_BIT:
        what, body = f"{kind} reply {_name(ReplyStatus, frame.detail)}", frame.body[REPLY.size :]
    elif frame.kind == FrameKind.DATA:
        what, body = f"{kind} slot {frame.detail}", frame.body
    else:
        what, body = f"{kind} request", frame.body[REQUEST.size :]
    shown = body[:SHOWN_BYTES]
    content = repr(shown) if frame.kind == FrameKind.HELLO | REPLY_BIT else shown.hex(" ", -4)
    data = f", {len(body)} bytes: {content}{' ...' * (shown != body)}" if body else ""
    return f"frame  {frame.token:08x} #{frame.sequence} {what}{data}"


def _name(names: type[FrameKind] | type[ReplyStatus], number: int) -> str:
    return next((name.name for name in names if name == number), str(number))
