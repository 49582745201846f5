"""The CI workflow of `hil init`."""

import subprocess

import pytest
import yaml
from packaging.requirements import Requirement

from harness.cli.workflow import requirement_for, workflow

GIT = {"vcs": "git", "commit_id": "abc123"}


def job_for(origin):
    return yaml.safe_load(workflow(requirement_for(origin, "1.2")))["jobs"]["test"]


@pytest.mark.parametrize(
    "origin, source, runner",
    [
        (None, "==1.2", "ubuntu-latest"),
        (
            {"url": "https://me:secret@example.com/hil.git", "vcs_info": GIT, "subdirectory": "tools"},
            " @ git+https://example.com/hil.git@abc123#subdirectory=tools",
            "ubuntu-latest",
        ),
        (
            {"url": "https://example.com/a.whl?token=secret", "archive_info": {"hashes": {"sha256": "ff"}}},
            " @ https://example.com/a.whl#sha256=ff",
            "ubuntu-latest",
        ),
        ({"url": "file:///opt/hil", "vcs_info": GIT}, " @ git+file:///opt/hil@abc123", "self-hosted"),
        ({"url": 'file:///a "${{x}}', "dir_info": {}}, " @ file:///a%20%22%24%7B%7Bx%7D%7D", "self-hosted"),
    ],
)
def test_it_installs_from_where_this_copy_came(origin, source, runner):
    job = job_for(origin)
    assert (job["env"]["NPU_HIL"], job["runs-on"]) == (f"npu-hil{source}", runner)
    assert Requirement(job["env"]["NPU_HIL"]).name == "npu-hil"


def test_a_clone_stands_for_its_origin_only_at_a_commit_that_is_there(tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
        return subprocess.run(
            command, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout.strip()

    def installed():
        return job_for({"url": tmp_path.as_uri(), "dir_info": {"editable": True}})["env"]["NPU_HIL"]

    git("init")
    git("commit", "--allow-empty", "-m", "first")
    git("remote", "add", "origin", "git@example.com:team/hil.git")
    assert installed() == f"npu-hil @ {tmp_path.as_uri()}"
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert installed() == f"npu-hil @ git+ssh://git@example.com/team/hil.git@{git('rev-parse', 'HEAD')}"
