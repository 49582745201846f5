"""Every board test once for each board that it applies to."""

from typing import TYPE_CHECKING

import pytest

from harness.errors import InputError
from harness.folders import SUITE
from harness.plugin.features import features_of, narrow_xfail, wanted_features
from harness.plugin.options import refusing
from harness.plugin.state import STATE, PluginState
from harness.userfiles import find_yaml, unknown_name

if TYPE_CHECKING:
    from harness.boards.spec import BoardSpec
    from harness.workloads.catalog import WorkloadEntry

# The memories that a board lists are features too.
_KINDS = ("virtual", "emulated", "simulated", "physical")
FEATURES = ("npu", "rv32", "rv64", *_KINDS, "sram", "sdram", "psram", "flash")
# Stands for a board's name in a test that all boards share.
TOGETHER = ""


def pytest_configure(config: pytest.Config) -> None:
    config.stash[STATE] = PluginState(config)
    config.add_cleanup(config.stash[STATE].close)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    state = metafunc.config.stash[STATE]
    if "hil_board_name" in metafunc.fixturenames and not state.refusal:
        try:
            _parametrize(metafunc, state)
        except InputError as error:
            # Raised here, it would be a traceback for each test file.
            state.refusal = error


def _parametrize(metafunc: pytest.Metafunc, state: PluginState) -> None:
    _ = state.options
    names = [*state.boards, *([TOGETHER] if _splits(metafunc.definition) else [])]
    # By number, as xdist reads `@` and `]` in a group's name.
    boards = [
        pytest.param(name, id=name or "split", marks=pytest.mark.xdist_group(f"board-{number}"))
        for number, name in enumerate(names)
    ]
    metafunc.parametrize("hil_board_name", boards, scope="session", indirect=True)
    if "hil_workload" in metafunc.fixturenames:
        workloads = _workloads(metafunc, state)
        metafunc.parametrize("hil_workload", workloads, ids=[workload.name for workload in workloads])


def _workloads(metafunc: pytest.Metafunc, state: PluginState) -> "list[WorkloadEntry]":
    from harness.workloads.catalog import load_workloads

    folders = (metafunc.definition.path.parent, state.bench.path.parent, SUITE)
    found = (path for folder in folders if (path := find_yaml(folder, "workloads")))
    path = metafunc.config.option.hil_workloads or next(found)
    workloads = load_workloads(path)
    for workload in workloads:
        for name in set(workload.boards or ()) - set(state.bench.boards):
            raise InputError(
                f"{path}: workload '{workload.name}': {unknown_name('board', name, state.bench.boards)}"
            )
    return workloads


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """After -k and -m, so that only tests that were asked for count as not applying."""
    state, selected = config.stash[STATE], [item for item in items if not _is_stood_in_for(item)]
    items.clear()  # after a refusal, xdist must have nothing to hand out
    left_out: list[pytest.Item] = []
    with refusing(config):
        if state.refusal:
            raise state.refusal
        applies = [board_name_of(item) is None or bool(boards_of(item)) for item in selected]
    for item, keep in zip(selected, applies, strict=True):
        (items if keep else left_out).append(item)
        if keep and board_name_of(item) is not None:
            narrow_xfail(item, boards_of(item))
    if left_out:
        state.inapplicable += len(left_out)
        config.hook.pytest_deselected(items=left_out)


def board_name_of(item: pytest.Item) -> str | None:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get("hil_board_name") if callspec else None


def boards_of(item: pytest.Item) -> list[str]:
    """Those that a board test is for and applies to."""
    state, name, workload = item.config.stash[STATE], board_name_of(item), _workload_of(item)
    needs = {feature for marker in item.iter_markers("needs") for feature in marker.args}
    _check_features(needs, list(state.bench.boards.values()), item)
    if workload and workload.jobs:
        needs.add("npu")
    listed = (workload and workload.boards) or state.boards
    return [
        board
        for board, spec in state.boards.items()
        if name in (board, TOGETHER) and board in listed and needs <= spec.features
        if wanted_features(item) <= features_of(item.config, board)
    ]


def _workload_of(item: pytest.Item) -> "WorkloadEntry | None":
    return item.callspec.params.get("hil_workload")  # type: ignore[attr-defined, no-any-return]


def _splits(test: pytest.Item) -> bool:
    return test.config.option.hil_split and test.get_closest_marker("splits") is not None


def _is_stood_in_for(item: pytest.Item) -> bool:
    """With --hil-split a model runs once on all boards together. Raw jobs still run on each."""
    if (name := board_name_of(item)) is None or not _splits(item):
        return False
    workload = _workload_of(item)
    return (name == TOGETHER) != bool(workload and not workload.jobs)


def _check_features(needs: set[str], specs: "list[BoardSpec]", item: pytest.Item) -> None:
    """A mistyped feature would deselect its test on every board, for ever."""
    known = set(FEATURES).union(*(spec.features for spec in specs))
    for feature in needs - known:
        raise InputError(f"{item.nodeid}: {unknown_name('feature', feature, known)}")
