"""A laptop's window with the file browser open, and reports that are opened from others. One kernel serves all."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.lab import Notebook, Watched, open_tab, overlap

pytestmark = [pytest.mark.browser, pytest.mark.exhaustive]
CELLS = {
    "setup": """import shardviz as sv
sv.simulate_devices(8)
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P
from tests.cases.arrays import make_mesh, normal
from tests.programs import case_report, transformer_report
from tests.views.held_compile import held_after_partitioning
report = case_report("topk_batch").on("tpu-v5e")
x = normal(0, (512, 512), make_mesh(data=2, model=4), P("data", "model"))""",
    "model": "transformer_report(2)",
    "held": "held, go_on = held_after_partitioning(report)\nheld",
    "go on": "go_on()",
    "compare": 'sv.compare({"a variant with quite a long name": (lambda x: x @ x, (x,))}, reference=True, budget=0.1)',
    "report": "report",
    "again": "report",
    "ranking": 'sv.sweep(lambda copy: report.on("tpu-v5p"), copy=[1, 2, 3, 4])',
}
IS_WHOLE = "e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight"


@pytest.fixture(scope="module")
def lab(browser, server):
    opened = Notebook(browser, server, list(CELLS.values()), file_browser=True, width=1024, height=768)
    opened.run(0)
    yield opened
    opened.close()


@pytest.fixture(autouse=True)
def shown(lab):
    """Runs a cell by name, and gives its output."""
    yield lambda name: lab.run(list(CELLS).index(name))
    lab.check()


@pytest.fixture(scope="module")
def explorer(lab):
    """That of a small transformer."""
    return lab.run(list(CELLS).index("model")).locator(".sv-explorer")


def is_inside(inner, outer):
    return all(
        outer[start] - 1 <= inner[start] and inner[start] + inner[size] <= outer[start] + outer[size] + 1
        for start, size in (("x", "width"), ("y", "height"))
    )


def test_the_memory_list_has_room_with_and_without_the_inspector(explorer):
    expect(explorer.locator(".sv-inspector .sv-tile").first).to_be_visible()
    memory = open_tab(explorer, "Memory")
    rows, panel = memory.locator(".sv-memory-list"), explorer.locator(".sv-panel")
    expect(rows.locator("tbody").first).to_be_visible()
    assert rows.bounding_box()["height"] >= 130 and is_inside(rows.bounding_box(), panel.bounding_box())
    assert not overlap(panel.bounding_box(), explorer.locator(".sv-inspector").bounding_box())
    explorer.press("Escape")
    expect(explorer.locator(".sv-inspector")).to_be_hidden()
    assert rows.bounding_box()["height"] > 250


def test_no_caption_of_the_playback_is_cut(explorer):
    graph = open_tab(explorer, "Graph")
    graph.get_by_role("button", name="Propagation").click()
    graph.get_by_label("Propagation step").press("Home")
    for _ in range(4):
        graph.get_by_label("Next step").click()
        assert graph.locator(".sv-player-caption").evaluate(IS_WHOLE)
    expect(graph.locator(".sv-player-caption")).to_contain_text("line ")


def test_which_pass_leads_to_the_collective_in_both_graphs(explorer):
    row = open_tab(explorer, "Collectives").locator("tbody", has_text="all-gather").first
    line = re.search(r"transformer.py:(\d+)", row.inner_text())[1]
    row.click()
    explorer.get_by_role("button", name="Which pass?").click()
    passes = open_tab(explorer, "Passes")
    expect(passes.locator(".sv-diff-row.sv-selected")).to_contain_text("all-gather(")
    passes.get_by_role("button", name="Graph", exact=True).click()
    before, after = (passes.locator(".sv-graph").nth(side) for side in (0, 1))
    expect(after.locator(".sv-selected .sv-card-title strong")).to_have_text("all-gather")
    for side in (before, after):
        expect(side.locator(".sv-selected .sv-card-aside")).to_have_text(re.compile(rf"\b{line}$"))
        title = side.locator(".sv-selected .sv-card-title")
        assert is_inside(title.bounding_box(), side.locator(".sv-viewport").bounding_box())


def test_every_tab_is_in_sight_while_the_compiler_works(shown):
    explorer = shown("held")
    expect(explorer.locator(".sv-progress")).to_have_text("Optimizing")
    strip, progress = (explorer.locator(part).bounding_box() for part in (".sv-tabs", ".sv-progress"))
    assert is_inside(progress, explorer.locator(".sv-header").bounding_box())
    assert all(is_inside(tab.bounding_box(), strip) for tab in explorer.get_by_role("tab").all())
    assert strip["height"] < 40
    shown("go on")


def test_the_chart_of_a_comparison_cuts_and_covers_no_text(shown):
    chart = shown("compare").locator(".sv-chart").first
    expect(chart.locator(".textpoint text").first).to_contain_text("iB")
    boxes = [text.bounding_box() for text in chart.locator("text:visible").all()]
    assert len(boxes) > 10 and all(is_inside(box, chart.bounding_box()) for box in boxes)
    assert not any(overlap(one, other) for at, one in enumerate(boxes) for other in boxes[:at])


def test_other_hardware_keeps_the_tab_and_stays_in_its_own_cell(shown):
    first = shown("report").locator(".sv-explorer:visible")
    open_tab(first, "Memory")
    first.get_by_label("Hardware").select_option("tpu-v5p")
    expect(first.locator(".sv-header")).to_contain_text("of 95 GiB")
    expect(first.get_by_role("tab", name="Memory")).to_have_attribute("aria-selected", "true")
    second = shown("again").locator(".sv-explorer:visible")
    expect(second.locator(".sv-finding").first).to_be_visible()
    expect(second.get_by_label("Hardware")).to_have_value("tpu-v5e")
    expect(first.get_by_label("Hardware")).to_have_value("tpu-v5p")


def test_a_ranking_and_a_plan_that_was_opened_are_saved(shown, lab, browser, tmp_path):
    def saved(shown, name):
        with lab.page.expect_download() as download:
            shown.get_by_role("button", name="Save as a page").click()
        download.value.save_as(tmp_path / name)
        offline.page.goto((tmp_path / name).as_uri())
        return offline.page.locator(".sv-root")

    offline, ranking = Watched(browser, tmp_path.as_uri()), shown("ranking")
    page = saved(ranking, "ranking.html")
    expect(page.locator(".sv-tag", has_text="tie")).to_have_count(3)
    expect(page.locator(".sv-rank-code pre")).to_contain_text("copy=1")
    expect(page.locator("tbody").last).not_to_contain_text("Looking for problems")
    page.locator(".sv-rank-name").last.click()
    expect(page.get_by_role("alert")).to_contain_text("not in the saved page")
    for number in (1, 0):
        page.locator(".sv-rank-name").nth(number).click()
        expect(page.locator(".sv-explorer:visible .sv-finding").first).to_contain_text("top_k")
        page.get_by_role("button", name="← Ranking").click()

    ranking.locator(".sv-rank-name").last.click()
    expect(ranking.locator(".sv-finding").first).to_be_visible()
    expect(saved(ranking, "plan.html").locator(".sv-changes")).to_contain_text("What if it ran on tpu-v5p")
    offline.check()
    offline.close()
