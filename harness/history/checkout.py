"""The commit under test."""

import os
import subprocess
from typing import NamedTuple

# CI checks out a commit, not a branch. The source of a pull request comes first, so that its runs
# never count as runs of the branch that it targets.
_BRANCH_VARIABLES = (
    "GITHUB_HEAD_REF",
    "GITHUB_REF_NAME",
    "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME",
    "CI_COMMIT_REF_NAME",
    "BUILDKITE_BRANCH",
    "CHANGE_BRANCH",
    "BRANCH_NAME",
)
# A shallow checkout has no reference to the branch that a pull request targets, or to the default one.
_TARGET_VARIABLES = (
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
    "CI_DEFAULT_BRANCH",
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
    "BUILDKITE_PIPELINE_DEFAULT_BRANCH",
    "CHANGE_TARGET",
)


class Checkout(NamedTuple):
    commit: str | None
    branch: str | None
    dirty: bool  # tracked files differ from the commit


def current_checkout() -> Checkout:
    lines = _git("status", "--porcelain=v2", "--branch", "--untracked-files=no")
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    commit, branch = headers.get("branch.oid"), headers.get("branch.head")
    if branch in (None, "(detached)"):
        branch = next(filter(None, map(os.environ.get, _BRANCH_VARIABLES)), None)
    dirty = any(not line.startswith("# ") for line in lines)
    return Checkout(None if commit == "(initial)" else commit, branch, dirty)


def known_branches() -> set[str]:
    """Local and remote ones, by the names that their runs are stored under."""
    local = _git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    remote = _git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes")
    names = (*local, *remote, current_checkout().branch, *map(os.environ.get, _TARGET_VARIABLES))
    return {name for name in names if name and name != "HEAD"}


def _git(*arguments: str) -> list[str]:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return done.stdout.splitlines()
