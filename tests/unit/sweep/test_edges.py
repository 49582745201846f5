"""The search and the margin, on made-up boards."""

import itertools
from functools import cache

import pytest

from harness.results.sweep import Axis, Edge, Point, Sweep
from harness.sweep.edges import EdgeSearch, find_edges, margin


def searched(rows, middle=0):
    search, visited = EdgeSearch(len(rows[0]), middle), []

    def passes_in(row):
        return cache(lambda at: visited.append(at) or row[at])

    found = [search.row(passes_in(row)) for row in rows]
    assert all(0 <= at < len(rows[0]) for at in visited)
    return found, len(visited)


@pytest.mark.parametrize("high_passes", [True, False])
@pytest.mark.parametrize("width", [1, 2, 7])
def test_the_search_finds_every_edge_however_it_jumps_between_rows(high_passes, width):
    for edges in itertools.product(range(width + 1), repeat=3):
        rows = [[(at >= edge) == high_passes for at in range(width)] for edge in edges]
        assert searched(rows)[0] == rows


def test_it_finds_both_edges_of_a_window_around_the_nominal_value():
    for first, end in itertools.product(range(1, 6), range(6, 12)):
        rows = [[first <= at < end for at in range(12)]]
        assert searched(rows, middle=5)[0] == rows


def test_it_follows_a_curved_edge_with_few_points():
    rows = [[at >= 3 + row * row // 12 for at in range(40)] for row in range(20)]
    found, visited = searched(rows)
    assert found == rows
    assert visited < 70


def sweep_of(marks, nominal, values=None, clock=72):
    values = values or range(len(marks))
    verdicts = {"+": "pass", "W": "wrong values", "?": "not run"}
    points = [Point({"clock": clock, "v": v}, verdicts[mark]) for v, mark in zip(values, marks, strict=True)]
    return Sweep([Axis("clock", [clock], nominal=72), Axis("v", list(values), nominal=nominal)], points)


@pytest.mark.parametrize(
    ("marks", "nominal", "expected"),
    [
        ("WW++++", 4, (2, True)),
        ("+W++++", 4, (2, True)),  # a pass beyond the first failure is no margin
        ("W++++W", 3, (1, True)),
        ("WWWW++", 4, (0, True)),
        ("WWW", 9, (0, True)),
        ("W++", 9, (8, True)),
        ("++++++", 4, (4, False)),
        ("W?++++", 4, None),
        ("W+++++", None, None),
    ],
)
def test_the_margin_ends_before_the_nearest_failure(marks, nominal, expected):
    assert margin(sweep_of(marks, nominal)) == expected


def test_there_is_no_margin_without_a_nominal_row():
    assert margin(sweep_of("W++", 2, clock=96)) is None


def test_edges_do_not_depend_on_the_order_of_the_values():
    assert find_edges(sweep_of("+W+", 1, values=[1.0, 0.8, 0.9])) == [Edge({"clock": 72}, 0.9, 0.8)]
