"""The dashboard in Chromium."""

import functools
import shutil
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import sync_playwright

from harness.history.store import History
from harness.report.dashboard import site as site_module
from harness.results.workload import WorkloadResult
from harness.workloads.models import MODEL
from testkit.history_samples import (
    PHYSICAL,
    REPRODUCER,
    VIRTUAL,
    commit,
    failed_result,
    git,
    model_result,
    store,
)

ODD = "</script><b>"
KWS = {"board": "mini", "kind": "virtual", "workload": "kws"}


def odd_result(folder):
    result = failed_result(folder / "job.jsonl", ODD, replace(PHYSICAL, name=ODD))
    result.layers[0] = replace(result.layers[0], name=ODD, phases={ODD: 1})
    result.findings[0].details.append(ODD)
    result.notes.append(ODD)
    return result


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    commits, runs = [], []
    with pytest.MonkeyPatch.context() as patch, History(folder / "history.sqlite") as history:
        patch.chdir(folder)
        patch.setattr(site_module, "PAGE_RESULTS", 2)
        for cycles in (25_000, 25_000, 30_000, 30_000, 30_000):
            commits.append(commit(folder)[:10])
            runs.append(store(history, model_result("ad"), model_result(layers=(40_000, cycles, 35_000))))
        store(history, model_result("digits"), failed_result(folder / "job.jsonl", "digits"))
        git(folder, "switch", "--create", "mended")
        store(history, model_result("digits"))
        unplugged = WorkloadResult(name="vww", kind=MODEL, board=VIRTUAL, bench_error="probe: not found")
        store(history, odd_result(folder), unplugged)
        index = site_module.write_site(history, folder / "site")
    return SimpleNamespace(index=index, commits=commits, runs=runs)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def offline_page(browser, site):
    page = browser.new_page(offline=True)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    page.goto(site.index.as_uri())
    return page, faults


@pytest.fixture
def page(offline_page):
    page, faults = offline_page
    show(page, {})
    yield page
    assert faults == []


def drawn(page):
    page.wait_for_function("document.body.dataset.shown === location.hash")


def show(page, view):
    page.evaluate("hash => { location.hash = hash }", urlencode(view))
    drawn(page)


def traces(page, chart):
    return page.eval_on_selector(chart, "chart => Object.fromEntries(chart.data.map(t => [t.name, t.y]))")


def test_what_is_red_and_what_changed_come_first(page, site):
    assert page.locator("#matrix tbody th").all_inner_texts() == [ODD, "vww", "kws", "digits", "ad"]
    failed, broken, masked = page.locator("#attention li").all_text_contents()
    assert failed.endswith("conv1 is wrong")
    assert broken.endswith("probe: not found")
    assert masked.endswith("digits on mini (virtual)on main: conv1 is wrong")
    [changed] = page.locator("#changes li").all_text_contents()
    assert changed == f"▲ +5.0 %kws on mini (virtual)active_cycles at {site.commits[2]}, most in conv1"


def test_markup_in_names_stays_text(page):
    assert page.inner_text("#subject").startswith(f"{ODD} on {ODD} (physical)")
    assert page.locator("b").count() == 0
    assert page.locator("#layers .xtick").first.text_content() == ODD
    assert page.locator("#phases .legendtext").first.text_content() == ODD


def test_a_failure_has_its_diagnosis_map_and_reproducer(page):
    assert "channel 3" in page.locator(".finding").first.inner_text()
    maps = page.eval_on_selector_all(".wrong-bytes .chart", "all => all.map(c => c.data[0].z ?? c.data[0].y)")
    assert maps == [[[0, 1, 0], [0, 0, 1]], [0, 0, 0, 2]]
    with page.expect_download() as download:
        page.click("text=Download the reproducer")
    assert download.value.suggested_filename == "job.jsonl"
    assert Path(download.value.path()).read_bytes() == REPRODUCER


def test_a_change_leads_to_its_step_and_layer(page, site):
    page.click("#changes a")
    drawn(page)
    levels = [100_000] * 2 + [105_000] * 3
    assert traces(page, "#trend") == {"measured": levels, "golden": levels, "step": [105_000]}
    assert page.text_content("#trend .annotation-text") == f"+5.0 %{site.commits[2]}"
    assert traces(page, "#difference")["more"] == [None, 5000, None]
    assert traces(page, "#layers")["measured"] == [40_000, 30_000, 35_000]
    assert traces(page, "#phases") == {"compute": [39_000, 29_000, 34_000], "memory": [1000] * 3}


def test_a_click_on_the_trend_opens_that_run(page, site):
    show(page, KWS)
    point = page.locator("#trend .point").nth(1)
    point.hover(force=True)
    page.wait_for_selector("#trend .hovertext")
    point.click(force=True)
    page.wait_for_url(f"**/*run={site.runs[1]}*")
    drawn(page)
    assert traces(page, "#layers")["measured"][1] == 25_000


def test_a_link_to_any_two_runs_opens_from_a_web_server(page, browser, site):
    show(page, KWS)
    for picker, value in (("Run", site.runs[0]), ("Metric", "compute_cycles")):
        page.select_option(f"select[name={picker}]", value)
        drawn(page)
    page.select_option("select[name=against]", site.runs[4])
    handler = functools.partial(SimpleHTTPRequestHandler, directory=site.index.parents[1])
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, browser.new_page() as other:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            other.goto(f"http://127.0.0.1:{server.server_port}/site/{page.evaluate('location.hash')}")
            drawn(other)
        finally:
            server.shutdown()
        assert traces(other, "#difference")["less"] == [None, -5000, None]
        assert traces(other, "#trend")["measured"][0] == 97_000


def test_a_result_without_metrics_says_why(page):
    show(page, KWS | {"workload": "vww"})
    assert "probe: not found" in page.inner_text("#findings")
    assert page.locator(".chart:visible").count() == 0


def test_a_stale_link_is_told(page):
    show(page, KWS | {"run": "gone"})
    assert "Run gone has no result" in page.inner_text("#notice")
    show(page, KWS | {"kind": "physical"})
    assert page.is_hidden("#detail")


def test_the_matrix_can_be_filtered(page):
    page.fill("#filter", "KW")
    assert page.locator("#matrix tbody th:visible").all_inner_texts() == ["kws"]
    page.fill("#filter", "")
