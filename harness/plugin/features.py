"""labgrid's feature markers, board by board. labgrid itself pools the features of all targets."""

import pytest

from harness.plugin.state import STATE


def features_of(config: pytest.Config, board: str) -> set[str]:
    settings = config.stash[STATE].bench.environment.config
    [target] = (each for name, each in settings.get_targets().items() if str(name) == board)
    return {*settings.get_features(), *target.get("features", ())}


def wanted_features(item: pytest.Item) -> set[str]:
    """labgrid has checked the markers' form already."""
    given = (argument for marker in item.iter_markers("lg_feature") for argument in marker.args)
    return {name for names in given for name in ([names] if isinstance(names, str) else names)}


def narrow_xfail(item: pytest.Item, boards: list[str]) -> None:
    """Take back each xfail that labgrid added for a feature that only other targets have."""
    present = set().union(*(features_of(item.config, board) for board in boards))
    for marker in list(item.iter_markers("lg_xfail_feature")):
        if marker.args and marker.args[0] not in present:
            reason = marker.kwargs.get("reason", marker.args[0])
            for added in reversed(item.own_markers):
                if added.name == "xfail" and added.kwargs.get("reason") == reason:
                    item.own_markers.remove(added)
                    break
