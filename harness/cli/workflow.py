"""The CI workflow that `hil init` writes."""

import json
import re
from importlib.metadata import distribution
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from harness.children import run_command
from harness.folders import SUITE

NAME = "npu-hil"


def workflow(requirement: str) -> str:
    runner = "self-hosted" if is_local(requirement) else "ubuntu-latest"
    text = (SUITE / "workflow.yml").read_text(encoding="utf-8")
    return text.replace("@RUNNER@", runner).replace("@REQUIREMENT@", json.dumps(requirement))


def is_local(requirement: str) -> bool:
    return bool(re.match(rf"{NAME} @ (\w+\+)?file:", requirement))


def own_requirement() -> str:
    """What pip takes to install this copy again."""
    installed = distribution(NAME)
    return requirement_for(json.loads(installed.read_text("direct_url.json") or "null"), installed.version)


def requirement_for(origin: dict[str, Any] | None, version: str) -> str:
    """`origin` is an installer's direct_url.json (PEP 610). A package from an index has none."""
    if not origin:
        return f"{NAME}=={version}"
    url, fragments = _without_secrets(origin["url"]), []
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif "dir_info" in origin:
        url = _pushed_commit(url2pathname(urlsplit(url).path)) or url
    elif digest := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        fragments.append(f"sha256={digest}")
    if folder := origin.get("subdirectory"):
        fragments.append(f"subdirectory={folder}")
    url += "#" + "&".join(fragments) if fragments else ""
    # GitHub would evaluate braces.
    return f"{NAME} @ {quote(url, safe='%/:@+#=&?~[]')}"


def _pushed_commit(clone: str) -> str | None:
    """The address of a clone's commit, if it is unchanged and its `origin` has it."""

    def git(*arguments: str) -> str:
        return run_command(["git", "-C", clone, *arguments], OSError, 30).strip()

    try:
        is_own = not git("rev-parse", "--show-prefix") and not git("status", "--porcelain", "-uno")
        if not (is_own and git("branch", "--remotes", "--contains", "HEAD", "--list", "origin/*")):
            return None
        remote, commit = git("remote", "get-url", "origin"), git("rev-parse", "HEAD")
    except OSError:
        return None
    remote = re.sub(r"^([\w.-]+@[\w.-]+):/?", r"ssh://\1/", remote)  # git's short form
    return f"git+{_without_secrets(remote)}@{commit}" if "://" in remote else None


def _without_secrets(url: str) -> str:
    """The workflow is committed. Over HTTP a user's name may be a token, and so may a query."""
    parts = urlsplit(url)
    user = f"{parts.username}@" if parts.scheme == "ssh" and parts.username else ""
    return parts._replace(netloc=user + parts.netloc.rpartition("@")[2], query="").geturl()
