"""A board's settings: those in its port folder, overridden by the bench file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.boards.spec import FORMER_KEYS, BoardSpec
from harness.errors import InputError
from harness.folders import FIRMWARE
from harness.userfiles import as_stored, find_yaml, read_yaml, unknown_name, validate

DEFAULT_PORT = "retrosoc-mini"


def load_spec(settings: Mapping[str, Any], base: Path = Path(), where: object = "NpuBoard") -> BoardSpec:
    """`port` names a shipped board, or a folder relative to `base`."""
    port = str(settings.get("port", DEFAULT_PORT))
    shipped = {folder.name: folder for folder in (FIRMWARE / "boards").iterdir()}
    folder = shipped.get(port) or (base / port).resolve()
    if not (folder / "link.ld").is_file():
        raise InputError(f"{where}: {unknown_name('port', port, shipped)} (no {folder / 'link.ld'} either)")
    file = find_yaml(folder, "board")
    merged = read_yaml(file) if file else {}
    if not isinstance(merged, dict):
        raise InputError(f"{file}: expected keys and values")
    merged = with_current_keys(merged, file)
    for key, value in with_current_keys(settings, where).items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        if nested and key == "memories":
            merged[key] = _with_memories(merged[key], value, where)
        else:
            merged[key] = merged[key] | value if nested else value
    spec = validate(BoardSpec, merged | {"port": folder}, where)
    # A path is relative to the file that gives it.
    paths = {
        key: tuple(as_stored((base if key in settings else folder) / path).resolve() for path in given)
        for key, given in (("hal", spec.hal), ("hal_includes", spec.hal_includes))
    }
    return spec.model_copy(update=paths)


def _with_memories(of_port: dict[str, Any], stated: dict[str, Any], where: object) -> dict[str, Any]:
    """null takes one of the port's memories away."""
    for name, memory in stated.items():
        if memory is None and name not in of_port:
            raise InputError(f"{where}: memories: cannot remove the {unknown_name('memory', name, of_port)}")
    return {name: memory for name, memory in (of_port | stated).items() if memory is not None}


def with_current_keys(settings: Mapping[str, Any], where: object) -> dict[str, Any]:
    for former, current in FORMER_KEYS.items():
        if former in settings and current in settings:
            raise InputError(f"{where}: `{former}` is the former name of `{current}`; give only one")
    return {FORMER_KEYS.get(key, key): value for key, value in settings.items()}
