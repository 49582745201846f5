"""A made-up team's history, with branches and dates."""

import json
import re
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from harness.history.checkout import Checkout
from harness.history.graph import Commit
from harness.history.store import History
from harness.report.dashboard.site import write_site
from harness.results.workload import WorkloadResult, overall_verdict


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
