"""A made-up team's history, with branches and dates, and the browsers that show its dashboard."""

import json
import re
import secrets
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from playwright.sync_api import Browser, Playwright

from harness.history.checkout import Checkout
from harness.history.graph import Commit
from harness.history.store import History
from harness.report.dashboard.site import write_site
from harness.results.workload import WorkloadResult, overall_verdict

BROWSERS = ("chromium", "firefox")


class Team:
    """Its runs are an hour apart, from 1 March 2026 on."""

    def __init__(self, history: History) -> None:
        self.history, self.now = history, datetime(2026, 3, 1, tzinfo=UTC)
        self.heads: dict[str, str] = {}

    def commit(self, branch: str = "main", subject: str = "step", merge: str | None = None) -> str:
        """A new branch sets out from main."""
        parents = filter(None, (self.heads.get(branch, self.heads.get("main")), merge and self.heads[merge]))
        made = Commit(secrets.token_hex(20), int(self.now.timestamp()), tuple(parents), subject)
        self.history.add_commits([made])
        self.heads[branch] = made.id
        return made.id

    def run(
        self,
        *results: WorkloadResult,
        branch: str = "main",
        commit: str | None = None,
        command: str = "pytest",
        dirty: bool = False,
        killed: bool = False,
    ) -> str:
        """Of a new commit, unless one is given."""
        checkout = Checkout(commit or self.commit(branch), branch, dirty, {"default_branch": "main"})
        with patch("harness.history.store.datetime") as clock:
            clock.now.return_value = self.now
            run_id = self.history.begin_run(command, {}, checkout)
        for result in results:
            self.history.record(run_id, result)
        if not killed:
            self.history.finish_run(run_id, overall_verdict(results))
        self.now += timedelta(hours=1)
        return run_id

    def summary(self, out: Path) -> dict:
        """What index.html holds of the overview."""
        page = write_site(self.history, out).read_text()
        return json.loads(re.search(r'<script id="summary"[^>]*>(.*?)</script>', page)[1])


def launch(playwright: Playwright, name: str) -> Browser:
    """The system's own browser, which may look up no host name."""
    program = shutil.which(name) or shutil.which(
        {"chromium": "chromium-browser", "firefox": "firefox-esr"}[name]
    )
    assert program, f"{name} is not on PATH; `./run test` installs it"
    if name == "chromium":
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        return playwright.chromium.launch(executable_path=program, args=[rules])
    # On this channel Playwright speaks WebDriver BiDi, and needs no patched build.
    preferences = {"network.dns.disabled": True, "fission.autostart": False, "dom.ipc.processCount": 1}
    return playwright.firefox.launch(
        channel="moz-firefox", executable_path=program, firefox_user_prefs=preferences
    )
