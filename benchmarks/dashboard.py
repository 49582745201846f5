"""Building and using the dashboard with 1,000 and 10,000 runs stored."""

import random
import sqlite3
import tempfile
import time
import zlib
from contextlib import closing
from json import loads
from pathlib import Path
from unittest.mock import patch

from playwright.sync_api import Page

from benchmarks.row import Row
from harness.history.checkout import Checkout
from harness.history.store import History
from harness.report.dashboard.site import write_site
from testkit.browsers import chromium
from testkit.history_samples import PHYSICAL, model_result, store

SIZES = (1_000, 10_000)
LAYERS = 12


def measure() -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        path, sites = Path(scratch) / "history.sqlite", []
        for done, size in zip((0, *SIZES), SIZES, strict=False):
            _add_runs(path, range(done, size))
            sites.append(Path(scratch) / str(size))
            rows.append(_build_row(path, sites[-1], size))
        _browse(browser.new_page(), sites[0])  # warms the browser up
        small, large = (_browse(browser.new_page(), site) for site in sites)
    for what, few, many in zip(("first view", "opening another run"), small, large, strict=True):
        ours, peer = f"{many:.2f} s", f"{few:.2f} s with {SIZES[0]:,}"
        rows.append(
            Row(
                f"Dashboard, {what}, {SIZES[1]:,} runs",
                ours,
                peer,
                f"{many / few:.1f}x",
                "3x",
                many < 3 * few,
            )
        )
    return rows


def _add_runs(path: Path, numbers: range) -> None:
    """Each has two models on a virtual board and one, with noise in every layer, on a physical board."""
    rng = random.Random(numbers.start)
    with History(path) as history:
        history._connection.execute("PRAGMA synchronous = OFF")
        for number in numbers:
            layers = [10_000 + 500 * (number // 300)] * LAYERS
            noisy = [round(cycles * rng.gauss(1, 0.01)) for cycles in layers]
            results = [model_result(name, layers=layers, cases=1) for name in ("kws", "vww")]
            checkout = Checkout(rng.randbytes(20).hex(), "main", False)
            with patch("harness.history.store.current_checkout", return_value=checkout):
                store(history, *results, model_result("kws", PHYSICAL, noisy, cases=1))


def _build_row(path: Path, out: Path, size: int) -> Row:
    start = time.process_time()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("SELECT * FROM results").fetchall()
        for (packed,) in connection.execute("SELECT zlib FROM blobs"):
            loads(zlib.decompress(packed))
    reading = time.process_time() - start
    with History(path) as history:
        write_site(history, out)
    building = time.process_time() - start - reading
    return Row(
        f"Dashboard, build from {size:,} runs of 3 results",
        f"{building:.1f} CPU s",
        f"{reading:.2f} CPU s to only parse the file",
        f"{building / reading:.1f}x",
        "seconds",
        building < 10,
    )


def _browse(page: Page, site: Path) -> tuple[float, float]:
    start = time.perf_counter()
    page.goto((site / "index.html").as_uri() + "#board=fpga&kind=physical&workload=kws")
    page.wait_for_selector("body[data-shown]", timeout=120_000)
    shown = time.perf_counter()
    [run] = page.select_option("select[name=Run]", index=50)
    page.wait_for_selector(f"body[data-shown*='#board=fpga&kind=physical&workload=kws&run={run}']")
    switched = time.perf_counter()
    page.close()
    return shown - start, switched - shown
