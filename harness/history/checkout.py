"""The commit under test and its ancestry, as git and the CI give them."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from harness.children import run_command
from harness.history.ci import Job, current_job
from harness.history.graph import Commit

USUAL_DEFAULT_BRANCHES = ("main", "master", "trunk")
STORED_ANCESTORS = 1000
_SUBJECT_LENGTH = 200


class Checkout(NamedTuple):
    commit: str | None
    branch: str | None
    dirty: bool  # tracked files differ from the commit, or git could not tell
    facts: Mapping[str, Any] = MappingProxyType({})  # see RunRecord


class _GitError(Exception):
    pass


def current_checkout() -> Checkout:
    facts: dict[str, Any] = {}
    try:
        lines = _git("status", "--porcelain=v2", "--branch", "--untracked-files=no").splitlines()
    except (_GitError, OSError) as error:
        lines, facts["git_error"] = [], f"git {str(error).splitlines()[0]}"
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    commit = None if headers.get("branch.oid") == "(initial)" else headers.get("branch.oid")
    dirty = not commit or any(not line.startswith("# ") for line in lines)
    job = current_job()
    default = job.default_branch or (_remote_default() if commit else None)
    facts |= {"default_branch": default, "pull_request": job.pull_request}
    branch = _branch(headers.get("branch.head"), commit, job, default)
    return Checkout(commit, branch, dirty, {name: value for name, value in facts.items() if value})


def _branch(head: str | None, commit: str | None, job: Job, default: str | None) -> str | None:
    if job.pull_request and job.branch:
        # Its runs must never count as those of our branch of the same name.
        if job.fork or job.branch in (job.target, default, *USUAL_DEFAULT_BRANCHES):
            return f"{job.fork or 'pull-request'}:{job.branch}"
        return job.branch
    if head not in (None, "(detached)"):
        return head
    # A job may check out another commit than its own, as a bisection does.
    return None if commit and job.commit not in (None, commit) else job.branch


def stated_default_branch() -> str | None:
    return current_job().default_branch or _remote_default()


def _remote_default() -> str | None:
    heads = ("refs/remotes/upstream/HEAD", "refs/remotes/origin/HEAD")
    return next(iter(_words("for-each-ref", "--sort=-refname", "--format=%(symref:lstrip=3)", *heads)), None)


def recent_commits(head: str) -> list[Commit]:
    """With their true parents, which the raw format gives even where a shallow clone ends."""
    try:
        text = _git("rev-list", "--header", f"--max-count={STORED_ANCESTORS}", head, "--")
    except _GitError:
        return []
    commits = []
    for record in filter(str.strip, text.split("\0")):
        header, _, message = record.partition("\n\n")
        name, *lines = header.split("\n")
        parents = tuple(line.split()[1] for line in lines if line.startswith("parent "))
        date = next((line.split()[-2] for line in lines if line.startswith("committer ")), "")
        subject = message.strip().partition("\n")[0][:_SUBJECT_LENGTH]
        commits.append(Commit(name, int(date) if date.isdecimal() else 0, parents, subject))
    return commits


def ancestors(*tips: str, first_parent: bool = False) -> list[str]:
    """The tips and all before them that this clone has. Newest first, but no commit before its children."""
    return _words("rev-list", "--date-order", *["--first-parent"] * first_parent, *tips, "--") if tips else []


def is_shallow() -> bool:
    return _words("rev-parse", "--is-shallow-repository") == ["true"]


def commit_named(revision: str) -> str | None:
    """That of a tag, HEAD~2 or whatever else git understands."""
    found = _words("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return found[0] if found else None


def tips_of(branch: str) -> Sequence[str]:
    """The local branch and its namesakes on origin and upstream. Other remotes are somebody's forks."""
    names = [f"refs/remotes/{remote}/{branch}" for remote in ("origin", "upstream")]
    if not current_job().pull_request:  # where the local one may be the fork's
        names.append(f"refs/heads/{branch}")
    return [name for name in _words("for-each-ref", "--format=%(refname)", *names) if name in names]


def known_branches() -> set[str]:
    """Local and remote ones, by the names that their runs are stored under."""
    local = _words("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    remote = _words("for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes")
    job = current_job()  # a shallow clone has no reference to its target, or to the default branch
    names = (*local, *remote, current_checkout().branch, job.target, job.default_branch)
    return {name for name in names if name and name != "HEAD"}


def _git(*arguments: str) -> str:
    return run_command(["git", "--no-optional-locks", *arguments], _GitError, 60)


def _words(*arguments: str) -> list[str]:
    try:
        return _git(*arguments).split()
    except (_GitError, OSError):
        return []
