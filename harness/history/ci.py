"""What GitHub Actions, GitLab, Buildkite and Jenkins say of the commit that they checked out."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple


class Job(NamedTuple):
    branch: str | None  # for a pull request, its source
    commit: str | None
    default_branch: str | None
    pull_request: bool
    target: str | None  # of a pull request
    fork: str | None  # whose it is, if the pull request is known to come from one


def current_job() -> Job:
    event = _github_event()
    source = _variable("GITHUB_HEAD_REF", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CHANGE_BRANCH")
    target = _variable(
        "GITHUB_BASE_REF",
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
        "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
        "CHANGE_TARGET",
    )
    default = _variable("CI_DEFAULT_BRANCH", "BUILDKITE_PIPELINE_DEFAULT_BRANCH")
    return Job(
        branch=source
        or _variable("GITHUB_REF_NAME", "CI_COMMIT_REF_NAME", "BUILDKITE_BRANCH", "BRANCH_NAME"),
        commit=_variable("GITHUB_SHA", "CI_COMMIT_SHA"),
        default_branch=default or _text_at(event, "repository", "default_branch"),
        pull_request=bool(source or target),
        target=target,
        fork=_fork(event),
    )


def _fork(event: Any) -> str | None:
    pairs = (
        [_text_at(event, "pull_request", side, "repo", "full_name") for side in ("head", "base")],
        [_variable(f"CI_MERGE_REQUEST_{side}PROJECT_PATH") for side in ("SOURCE_", "")],
    )
    return next((head for head, base in pairs if head and head != base), _variable("CHANGE_FORK"))


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _github_event() -> Any:
    try:
        return json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    except (KeyError, OSError, ValueError):  # a container may get the variable without the file
        return None


def _text_at(data: Any, *keys: str) -> str | None:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, str) else None
