"""Who made a package, as its manifest tells."""

from harness.errors import without_controls
from harness.package.model import Package

OURS = "npu-hil"
_LONGEST = 200


def compiler_of(package: Package) -> str | None:
    """None for a package that is just as our compiler made it."""
    stated = package.manifest.get("compiler")
    facts = stated if isinstance(stated, dict) else {}
    is_ours = facts.get("name") == OURS or not package.manifest
    if is_ours and not (facts.get("command") or facts.get("edited")):
        return None
    own = [facts.get("name") or facts.get("contract") or "unnamed", facts.get("version")]
    if (revision := facts.get("git_revision")) not in (None, "unknown"):
        own.append(f"{revision!s:.12}{'+' * bool(facts.get('git_dirty'))}")
    name = _short(" ".join(map(str, filter(None, own)))) + ", edited" * bool(facts.get("edited"))
    return f"{_short(str(facts['command']))} ({name})" if facts.get("command") else name


def _short(text: str) -> str:
    return without_controls(" ".join(text.split()))[:_LONGEST]
