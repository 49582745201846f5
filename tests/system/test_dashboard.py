"""The dashboard in Chromium and Firefox."""

import re
import shlex
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest

from harness.history.store import History
from harness.report.dashboard import results
from harness.report.dashboard.site import write_site
from harness.results.records import Finding
from harness.results.sweep import Axis, Point, Sweep
from harness.results.workload import WorkloadResult
from harness.workloads.models import MODEL
from testkit.browsers import chromium, firefox
from testkit.history_samples import PHYSICAL, REPRODUCER, VIRTUAL, failed_result, hil, model_result
from testkit.team import Team

ODD = "</script><b>"
KWS = {"board": "mini", "kind": "virtual", "workload": "kws"}
DIGITS = KWS | {"workload": "digits"}
SWEPT = KWS | {"workload": "swept"}
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}


def kws(conv1, board=VIRTUAL):
    """Its last operator is split in two."""
    result = model_result("kws", board, (40_000, conv1, 15_000, 20_000))
    result.layers[2:] = [replace(layer, name=f"conv2.{at}") for at, layer in enumerate(result.layers[2:], 1)]
    return result


def swept():
    result = model_result("swept")
    axes = [Axis(ODD, [ODD, 96]), Axis("supply", [0.8, 0.9], "V")]
    outcomes = [
        ("wrong values", {"active_cycles": 7}, ODD),
        ("pass", {"active_cycles": 8}),
        ("hang",),
        ("no boot",),
    ]
    settings = [{ODD: row, "supply": volts} for row in axes[0].values for volts in axes[1].values]
    result.sweep = Sweep(axes, [Point(each, *rest) for each, rest in zip(settings, outcomes, strict=True)])
    return result


def red_results(folder):
    unplugged = WorkloadResult(name="vww", kind=MODEL, board=VIRTUAL, bench_error="probe: not found")
    slow, copy, group = (model_result(name) for name in ("ad", "resnet", "group"))
    slow.findings.append(Finding(summary="regression against branch main: arena_bytes 1 -> 2"))
    slow.not_checked.append("stall cycles")
    first = failed_result(folder / "job.jsonl", "digits")
    copy.findings.append(replace(first.findings[0], details=["cat.png has the same cause: 1 byte differs"]))
    group.cases, group.same_causes = first.cases, ["as in digits: conv1 is wrong"]
    odd = failed_result(folder / "job.jsonl", ODD, replace(PHYSICAL, name=ODD))
    odd.layers[0] = replace(odd.layers[0], name=ODD, phases={ODD: 1})
    odd.findings[0].details.append(ODD)
    odd.notes.append(ODD)
    return unplugged, slow, first, copy, group, odd


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    with pytest.MonkeyPatch.context() as patch, History(folder / "history.sqlite") as history:
        patch.chdir(folder)
        patch.setattr(results, "PAGE_RESULTS", 2)
        team = Team(history)
        team.run(failed_result(folder / "job.jsonl", "job"), swept(), command="hil replay job.jsonl")
        runs = [team.run(kws(cycles)) for cycles in (20_000, 25_000, 25_000)]
        slower = team.run(kws(30_500), branch="slower")
        runs.append(team.run(kws(25_000), kws(28_000, PHYSICAL)))
        team.run(command="hil fuzz", killed=True)
        rack = [replace(VIRTUAL, name=f"rack-{number:02}") for number in range(15)]
        good = [model_result("digits", board) for board in rack]
        head = team.commit(subject="Retime the lanes")
        red = team.run(*good, *red_results(folder), commit=head, command="pytest --lg-env 'my lab.yaml'")
        for _ in range(110):
            team.run(model_result("digits"), branch="busy")
        index = write_site(history, folder / "site")
    return SimpleNamespace(index=index, history=history.path, runs=runs, slower=slower, red=red, head=head)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def shared_page(browser, site):
    """Opened from a file, and once, as the chart library takes a second to load."""
    page, faults = browser.new_page(viewport=DESKTOP), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    page.goto(site.index.as_uri())
    return page, faults


@pytest.fixture
def page(shared_page):
    page, faults = shared_page
    page.set_viewport_size(DESKTOP)
    show(page, {})
    yield page
    assert faults == []


@pytest.fixture
def server(tmp_path):
    """Serves tmp_path, and drops the connection for the files that are named in its `broken`."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def do_GET(self):
            if Path(urlsplit(self.path).path).name not in served.broken:
                del self.headers["If-Modified-Since"]  # two builds may fall in one second
                super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.broken, served.url = set(), f"http://127.0.0.1:{served.server_port}/site/"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def drawn(page):
    page.wait_for_function("document.body?.dataset.shown === location.hash", timeout=120_000)


def show(page, place):
    page.evaluate("hash => { location.hash = hash }", urlencode(place))
    drawn(page)


def follow(page, selector):
    page.locator(selector).first.click()
    drawn(page)


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def traces(page, chart):
    script = "plot => Object.fromEntries(plot.data.map(trace => [trace.name, trace.y]))"
    return page.eval_on_selector(f"{chart} .plot", script)


def out_of_view(page, selector):
    """The elements that reach past the window's side, or hide some of their content."""
    script = """all => all.filter(each => each.getBoundingClientRect().right > innerWidth
        || (each.clientWidth && each.scrollWidth > each.clientWidth + 1)).map(each => each.textContent)"""
    return page.eval_on_selector_all(selector, script)


def test_all_that_is_red_on_main_comes_first_though_a_busier_branch_passes(page, site):
    assert texts(page, "#attention h2") == ["Needs attention on main: 7"]
    causes = [text[2:] for text in texts(page, "#attention > .news .badge")]
    assert causes == ["wrong values"] * 4 + ["regression", "error", "did not finish"]
    for item in page.locator("#attention > .news li").all():
        assert re.search(r"[0-9a-f]{10} · main · 2026-03-01 \d\d:00 UTC", item.inner_text())
    assert page.eval_on_selector("#attention", "card => card.scrollHeight <= card.offsetHeight")
    assert texts(page, "#aged .subject") == ["job on mini (virtual)"]


def test_red_cells_are_in_view_with_many_boards(page):
    assert page.locator("#matrix thead th").count() == 1 + 18
    assert page.locator("#matrix .badge.fail").count() == 5
    assert out_of_view(page, "#matrix :is(table, .cell)") == []
    assert texts(page, "#matrix tbody th")[-3].startswith("kws")
    page.fill("#matrix input", "RES")
    assert texts(page, "#matrix tbody th") == ["resnet"]


def test_a_slower_branch_is_named_with_one_number_and_main_is_unchanged(page, site):
    assert texts(page, "#matrix tr:has-text('kws') .cell") == ["✓ pass 100,000", "✓ pass 103,000"]
    [change] = texts(page, "#changes li:has-text('slower')")
    assert change.startswith("▲ +5.50 % kws on mini (virtual) active_cycles on slower; most in conv1")
    follow(page, "#changes li:has-text('slower') .subject")
    assert texts(page, "#metrics tbody tr:first-child .worse") == ["▲ +5.50 %"]
    assert page.input_value("select[name=against]") == site.runs[2]
    for command in (["compare", site.slower], ["history", "compare", site.runs[2], site.slower]):
        assert "+5.50 %" in hil(*command, "--history", site.history)
    assert traces(page, "#difference")["more"] == [None, 5500, None]
    assert traces(page, "#layers")["measured"] == [40_000, 30_500, 35_000]
    assert traces(page, "#phases") == {"compute": [39_000, 29_500, 33_000], "memory": [1000, 1000, 2000]}


def test_the_trend_has_dates_and_a_line_for_each_branch_and_opens_a_run(page, site):
    show(page, KWS)
    assert [page.input_value(f"select[name={name}]") for name in ("Run", "against")] == site.runs[:1:-1]
    lines = traces(page, "#trend")
    assert (lines["main"], lines["slower"]) == ([95_000] + [100_000] * 3, [105_500])
    assert texts(page, "#trend .xtick")[0].startswith("2026-03-0101:00")
    point = page.locator("#trend .point").first
    point.hover(force=True)
    page.wait_for_selector("#trend .hovertext")
    point.click(force=True)
    page.wait_for_function("run => document.body.dataset.shown?.includes(run)", arg=site.runs[0])
    assert traces(page, "#layers")["measured"][1] == 20_000


def test_a_keyboard_reaches_and_sorts_the_layers(page, site):
    show(page, KWS | {"run": site.slower})
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('#layer-table th:nth-child(4) button')"):
            break
    page.keyboard.press("Enter")
    assert texts(page, "#layer-table tbody th") == ["conv1", "conv0", "conv2 (in 2 parts)"]


def test_a_run_is_found_and_has_a_page(page, site):
    follow(page, "nav >> text=Runs")
    assert page.locator("#runs tbody tr").count() == 100
    page.fill("input[type=search]", "retime MAIN")
    assert texts(page, "#runs [role=status]") == ["1 of 118 runs"]
    follow(page, "#runs tbody a")
    assert site.red in page.inner_text("h1")
    assert texts(page, "#counts") == ["Workloads ✕ 5 fail ! 1 error ✓ 15 pass · cases ✕ 3 fail ✓ 60 pass"]
    assert texts(page, "#not-checked li") == ["stall cyclesad on mini (virtual)"]


def test_two_boards_stand_side_by_side(page):
    follow(page, "#matrix tr:has-text('kws') >> text=compare boards")
    assert texts(page, "#metrics tbody tr:first-child td") == ["103,000", "100,000", "▼ -2.91 %"]
    assert traces(page, "#layers")["fpga (physical)"] == [40_000, 28_000, 35_000]
    assert {"fpga (physical), main", "mini (virtual), main"} <= traces(page, "#trend").keys()


def test_a_finding_has_its_map_its_reproducer_and_the_command(page):
    show(page, DIGITS)
    assert "channel 3" in page.locator(".finding").first.inner_text()
    maps = page.eval_on_selector_all(".finding .plot", "all => all.map(c => c.data[0].z ?? c.data[0].y)")
    assert maps == [[[0, 1, 0], [0, 0, 1]], [0, 0, 0, 2]]
    replay = ["hil", "replay", "job.jsonl", "--board", "mini", "--lg-env", "my lab.yaml"]
    assert shlex.split(page.inner_text(".finding .command")) == replay
    with page.expect_download() as download:
        page.click("text=Download the reproducer")
    assert download.value.suggested_filename == "job.jsonl"
    assert Path(download.value.path()).read_bytes() == REPRODUCER


@pytest.mark.parametrize(("workload", "title"), [("resnet", "cat.png: 1 byte differs"), ("group", "as in")])
def test_a_finding_links_to_the_one_whose_cause_it_shares(page, site, workload, title):
    show(page, KWS | {"workload": workload})
    assert page.inner_text(".finding h2").startswith(title)
    assert page.get_attribute(".finding a", "href") == "#" + urlencode(DIGITS | {"run": site.red})


def test_a_sweep_has_a_heat_map_curves_and_the_first_wrong_layer(page):
    show(page, SWEPT)
    assert page.eval_on_selector("#shmoo .plot", "plot => plot.data[0].z") == [[2, 0], [3, 4]]
    assert texts(page, "#shmoo .heatmap-label")[:2] == [f"W{ODD}", "+"]
    assert list(traces(page, "#curves").values()) == [[7, 8]]
    assert texts(page, "#points tbody tr:first-child > *")[:5] == [ODD, "0.8", "wrong values", "7", ODD]
    assert page.locator("main b").count() == 0


def test_markup_in_names_stays_text(page):
    assert page.locator("main b").count() == 0
    show(page, {"board": ODD, "kind": "physical", "workload": ODD})
    assert page.inner_text("h1").startswith(f"{ODD} on {ODD} (physical)")
    assert page.locator("main b").count() == 0
    assert texts(page, "#layers .xtick")[0] == texts(page, "#phases .legendtext")[0] == ODD


def test_a_result_without_metrics_and_a_stale_link_say_why(page):
    show(page, KWS | {"workload": "vww", "run": "gone"})
    assert "probe: not found" in page.inner_text(".finding")
    assert "Run gone has no result" in page.inner_text(".notice")
    show(page, KWS | {"kind": "simulated"})
    assert page.inner_text("h1") == "Not found"


def test_nothing_is_cut_off_on_a_phone_and_a_tap_goes_to_the_detail(page, site):
    page.set_viewport_size(PHONE)
    boards = {"view": "boards", "workload": "kws"}
    for place in (boards, SWEPT, {"view": "runs"}, {"view": "run", "run": site.red}, {}):
        show(page, place)
        assert out_of_view(page, "html, main :is(.card, table, th, td, pre, select)") == []
    follow(page, "#matrix tr:has-text('digits') .cell")
    assert page.evaluate("scrollY") == 0 and page.inner_text("h1").startswith("digits on mini")
    assert out_of_view(page, "html, main :is(.card, table, th, td, pre, select)") == []


def test_a_finger_on_a_chart_scrolls_the_page(browser, site):
    with browser.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as context:
        page = context.new_page()
        page.goto(f"{site.index.as_uri()}#{urlencode(KWS)}")
        drawn(page)
        box, protocol = page.locator("#trend .nsewdrag").bounding_box(), context.new_cdp_session(page)
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for kind, up in (("touchStart", 0), ("touchMove", 40), ("touchMove", 80), ("touchMove", 120)):
            protocol.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - up}]})
        page.wait_for_function("scrollY > 50")


def test_the_dark_theme_reaches_the_charts(page):
    show(page, KWS)
    for ground in ("rgb(26, 34, 45)", "rgb(255, 255, 255)"):
        page.click("#theme")
        page.wait_for_selector(f"#trend .main-svg[style*='{ground}']")
        assert page.eval_on_selector(".card", "card => getComputedStyle(card).backgroundColor") == ground


def test_a_broken_connection_and_a_rebuild_never_show_other_data(browser, server, tmp_path):
    server.broken |= {"plotly.min.js", "matrix-0.data.js"}
    with History(tmp_path / "history.sqlite") as history, browser.new_page() as page:
        team = Team(history)
        first = team.run(failed_result(tmp_path / "job.jsonl"))
        write_site(history, tmp_path / "site")
        page.goto(server.url)
        assert "conv1 is wrong" in page.inner_text("#attention")
        page.wait_for_selector("text=Retry")
        server.broken.remove("matrix-0.data.js")
        page.click("text=Retry")
        page.wait_for_selector("#matrix")

        team.run(model_result("ad"), kws(1_000))
        write_site(history, tmp_path / "site")
        follow(page, "#matrix .cell")
        assert "has been rebuilt" in page.inner_text(".notice")
        page.click("text=Reload the page")
        page.wait_for_selector("#metrics")  # still without the chart library
        assert page.inner_text("h1") == "kws on mini (virtual) ✕ fail"
        assert page.input_value("select[name=Run]") == first


def test_a_default_branch_without_runs_is_not_said_to_pass(browser, tmp_path):
    with History(tmp_path / "history.sqlite") as history, browser.new_page() as page:
        Team(history).run(model_result(), branch="topic")
        page.goto(write_site(history, tmp_path / "site").as_uri())
        assert "Nothing has run on main yet" in page.inner_text("#attention")


def test_firefox_shows_each_view_as_chromium_does(page, site, tmp_path):
    look = """async hash => {
        location.hash = hash;
        while (document.body.dataset.shown !== location.hash) await new Promise(requestAnimationFrame);
        const all = selector => [...document.querySelectorAll(`main :is(${selector})`)];
        return {
            texts: all("h1, h2, p, li, pre, th, td, .legendtext").map(each => each.textContent),
            marks: all(".point, .hm image").length,
            cutOff: all(".card, table, th, td, pre").some(e => e.getBoundingClientRect().right > innerWidth),
        };
    }"""
    views = [{}, {"view": "runs"}, {"view": "run", "run": site.red}, {"view": "boards", "workload": "kws"}]
    with firefox(tmp_path) as other:
        other.set_viewport_size(PHONE)
        other.goto(site.index.as_uri())
        for place in (*views, SWEPT, DIGITS, KWS | {"run": site.slower}):
            seen = other.evaluate(look, urlencode(place))
            assert seen == page.evaluate(look, urlencode(place))
            assert len(seen["texts"]) > 20 and not seen["cutOff"]
