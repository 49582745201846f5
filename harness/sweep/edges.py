"""Where along a sweep's last axis a board stops working: finding that in few points, and the margin."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from harness.results.sweep import Edge, Point, PointVerdict, Sweep, is_number

Passes = Callable[[int], bool]  # runs the point at this position of a row


def ordered_rows(sweep: Sweep) -> list[list[Point]]:
    """Each from its lowest value to its highest."""
    name = sweep.axes[-1].name
    return [sorted(row, key=lambda point: point.settings[name]) for row in sweep.rows]


class EdgeSearch:
    """It takes a row to have one edge, on the same side as the rows before it and near theirs."""

    def __init__(self, width: int, middle: int) -> None:
        self._width, self._middle = width, middle  # the position that is likeliest to pass
        self._high_passes: bool | None = None
        self._edges: list[int] = []

    def row(self, passes: Passes) -> list[bool]:
        """Whether each position passes, as seen or as follows from what was seen."""
        width = self._width
        if self._high_passes is None:
            low, high = passes(0), passes(width - 1)
            if low == high:
                has_two_edges = not low and passes(self._middle)
                return self._window(passes) if has_two_edges else [low] * width
            self._high_passes = high
            edge = _bisect(lambda at: passes(at) == high, 0, width - 1)
        else:
            before, last = (self._edges * 2)[-2:]
            edge = _gallop(lambda at: passes(at) == self._high_passes, 2 * last - before, width)
        self._edges.append(edge)
        return [(at >= edge) == self._high_passes for at in range(width)]

    def _window(self, passes: Passes) -> list[bool]:
        first = _bisect(passes, 0, self._middle)
        end = _bisect(lambda at: not passes(at), self._middle, self._width - 1)
        return [first <= at < end for at in range(self._width)]


def _bisect(holds: Passes, low: int, high: int) -> int:
    """The first position that `holds`, given that `high` does and `low` does not."""
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _gallop(holds: Passes, guess: int, width: int) -> int:
    """The same, in ever longer strides from a guess. It is `width` if none holds."""
    at, stride = min(max(guess, 0), width - 1), 1
    if holds(at):
        while at - stride >= 0 and holds(at - stride):
            at, stride = at - stride, 2 * stride
        return _bisect(holds, max(at - stride, -1), at)
    while at + stride < width and not holds(at + stride):
        at, stride = at + stride, 2 * stride
    return _bisect(holds, at, min(at + stride, width))


def neighbours_across_edges(row: Sequence[Point]) -> Iterator[tuple[Point, Point]]:
    """The one that works, and the one that fails."""
    for low, high in pairwise(row):
        for inside, outside in ((low, high), (high, low)):
            if inside.works and outside.fails:
                yield inside, outside


def find_edges(sweep: Sweep) -> list[Edge]:
    *others, axis = sweep.axes
    return [
        Edge({a.name: inside.settings[a.name] for a in others}, *(p.settings[axis.name] for p in pair))
        for row in ordered_rows(sweep)
        for pair in neighbours_across_edges(row)
        for inside in pair[:1]
    ]


def margin(sweep: Sweep) -> tuple[float, bool] | None:
    """How far the last setting can move from nominal while the others are nominal, and if an edge was met.

    Where none was, it is how far the sweep went. None if the sweep has no such row.
    """
    *others, axis = sweep.axes
    rows = [row for row in sweep.rows if all(row[0].settings[a.name] == a.nominal for a in others)]
    if not rows or not axis.is_numeric or not is_number(axis.nominal):
        return None
    if any(point.verdict is PointVerdict.NOT_RUN and not point.presumed for point in rows[0]):
        return None
    offsets = {round(point.settings[axis.name] - axis.nominal, 12): point.works for point in rows[0]}
    to_edges = []
    for side in (-1, 1):
        distances = {abs(offset): works for offset, works in offsets.items() if side * offset >= 0}
        if failures := [distance for distance, works in distances.items() if not works]:
            to_edges.append(max((each for each in distances if each < min(failures)), default=0))
    return (min(to_edges), True) if to_edges else (max(map(abs, offsets)), False)
