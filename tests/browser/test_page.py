"""The saved page, from file:// with no kernel. And hostile text, there and in the widget."""

import importlib.util
import re
from pathlib import Path

import jax
import pytest
from playwright.sync_api import expect

import shardviz as sv
from shardviz._data_files import data_folder
from shardviz._report.core import ReportCore
from shardviz._words import byte_size, duration
from tests.browser.lab import Watched, open_tab, overlap
from tests.browser.tabs import open_arrays
from tests.cases.arrays import abstract, make_mesh
from tests.programs import transformer_report

pytestmark = pytest.mark.browser
ATTACK = "</script><img src=x onerror=console.error(1)><b>"
HOSTILE = f'''import jax, jax.numpy as jnp
import shardviz as sv
sv.simulate_devices(8)
axis = "{ATTACK}"
mesh = jax.make_mesh((8,), (axis,), axis_types=(jax.sharding.AxisType.Auto,))
def f(tree):
    with jax.named_scope('"]; {{ <i>'):
        return jax.lax.top_k(tree[axis] * 2, 2)[0]  # {ATTACK}
f.__name__ = axis
report = sv.explore(f, {{axis: jax.device_put(jnp.ones((64, 8)), jax.NamedSharding(mesh, jax.P(axis)))}})
report
'''


@pytest.fixture
def saved(browser, tmp_path):
    watched = Watched(browser, tmp_path.as_uri())

    def open_page(report):
        watched.page.goto(report.save(tmp_path / "report.html").as_uri())
        return watched.page.locator(".sv-root")

    yield open_page
    watched.check()
    watched.close()


def test_warnings_that_have_no_room_are_counted_and_can_be_shown(saved, monkeypatch):
    report = sv.explore(lambda x: x + 1, abstract(make_mesh(data=8), (8,), "data"))
    texts = [f"Warning {number} is here." for number in range(5)]
    monkeypatch.setattr(ReportCore, "warnings_so_far", texts)
    explorer = saved(report)
    last = explorer.get_by_text(texts[-1])
    expect(last).not_to_be_in_viewport()
    explorer.get_by_role("button", name="Show all 5 warnings").click()
    expect(last).to_be_in_viewport(ratio=0.99)
    explorer.get_by_role("button", name="Show less").click()
    expect(last).not_to_be_in_viewport()
    del texts[1:]
    explorer = saved(report)
    expect(explorer.get_by_text(texts[0])).to_be_in_viewport(ratio=0.99)
    expect(explorer.get_by_role("button", name="Show all")).to_be_hidden()


def test_no_badge_of_the_shading_covers_a_stub(saved):
    graph = open_tab(saved(transformer_report(2)), "Graph")
    graph.get_by_label("Shade by").select_option("time")
    expect(graph.locator(".sv-heat").first).to_be_visible()
    badges, stubs = (
        [e.bounding_box() for e in graph.locator(kind).all()] for kind in (".sv-heat", ".sv-stub:visible")
    )
    assert stubs and not any(overlap(badge, stub) for badge in badges for stub in stubs)


def test_the_page_works_without_a_kernel(saved):
    explorer = saved(transformer_report(2))
    expect(explorer.locator(".sv-finding", has_text="params['emb']").first).to_be_visible()
    expect(explorer.locator(".sv-inspector .sv-tile").first).to_be_visible()
    graph = open_tab(explorer, "Graph")
    graph.get_by_label("Open backward").dispatch_event("click")
    expect(graph.get_by_label("Close backward")).to_be_attached()
    graph.get_by_label("Open block").dispatch_event("click")
    expect(graph.locator(".sv-crumbs")).to_contain_text("block")
    graph.get_by_label("Search the graph").fill("stablehlo.tanh")
    graph.locator(".sv-hits button").first.click()
    expect(graph.locator(".sv-node.sv-selected")).to_contain_text("tanh")
    arrays = open_arrays(explorer)
    expect(arrays.locator(".treemaplayer")).to_contain_text("emb")
    arrays.locator("tbody").first.click()
    expect(explorer.locator(".sv-inspector")).to_contain_text("needs a kernel")
    expect(open_tab(explorer, "Collectives").locator("tbody").first).to_contain_text("all-reduce")
    expect(open_tab(explorer, "Source")).to_contain_text("def block(")
    passes = open_tab(explorer, "Passes")
    expect(passes.locator(".sv-diff-summary")).to_contain_text("values sharded")
    passes.get_by_role("button", name="Graph", exact=True).click()
    expect(passes.locator(".sv-failure").first).to_contain_text("not in the saved page")
    expect(open_tab(explorer, "Run")).to_contain_text("kernel")


def test_every_link_of_a_small_page_leads_somewhere(saved):
    def routed(x, w):
        return jax.lax.top_k(jax.lax.while_loop(lambda h: h[0, 0] < 1, lambda h: h @ w, x), 2)[0]

    mesh = make_mesh(data=8)
    report = sv.explore(routed, abstract(mesh, (64, 8), "data"), abstract(mesh, (8, 8)))
    explorer = saved(report)
    expect(open_tab(explorer, "Graph").locator(".sv-node").first).to_be_visible()
    found = explorer.evaluate((Path(__file__).parent / "follow_links.js").read_text())
    assert found["failures"] == []
    assert found["inAll"] > found["inProgram"] > len(report.program.ops)


@pytest.mark.exhaustive
def test_a_page_answers_for_every_layer(saved, monkeypatch):
    # As in a model of many layers, there is room for no more than one copy of each op.
    monkeypatch.setattr("shardviz._views.recording._MOST_SELECTIONS", 0)
    explorer = saved(transformer_report(3))
    graph, inspector = open_tab(explorer, "Graph"), explorer.locator(".sv-inspector")
    for words, title in ("all-gather model", "all-gather"), ("matmul layer 2", "matmul"):
        graph.get_by_label("Search the graph").fill(words)
        graph.locator(".sv-hits button").first.click()
        expect(inspector.locator("h3")).to_contain_text(title)
        expect(graph.locator(".sv-selected").first).to_be_visible()
    expect(inspector).to_contain_text("sharding of the first copy (layer 0)")
    # One line makes the query, the key and the value of each layer.
    for layer, copy in (2, 7), (2, 8), (2, 9), (0, 1):
        expect(inspector.locator(".sv-section-copies")).to_contain_text(f"layer {layer} · {copy} of 9")
        inspector.get_by_label("Next copy").click()
    inspector.locator(".sv-link-row").first.click()
    expect(inspector.locator(".sv-headline-type")).to_be_visible()
    expect(explorer.locator(".sv-failure")).to_have_count(0)


def test_the_browser_rounds_as_python_does(browser):
    sizes = [
        0,
        1000,
        1023,
        1152,
        1408,
        102912,
        103936,
        102390,
        int(31.25 * 2**30),
        int(31.75 * 2**30),
        3 * 2**50,
    ]
    times = [0, 1.125, 2.675, 2.675e-3, 31.25, 100.5, 1234.5, 0.9997, 3.2e-8, 1e-3]
    page = browser.new_page()
    source = (data_folder("widgets") / "text.js").read_text(encoding="utf-8")
    page.add_script_tag(content=re.sub(r"(?m)^import .*|^export ", "", source))
    assert page.evaluate("all => all.map(byteSize)", sizes) == list(map(byte_size, sizes))
    assert page.evaluate("all => all.map(duration)", times) == list(map(duration, times))
    page.close()


def test_memory_over_the_step(saved):
    report = transformer_report(2)
    explorer = saved(report)
    memory = open_tab(explorer, "Memory")
    expect(memory).to_contain_text(f"Peak {byte_size(report.memory.peak)} · by the CPU compiler")
    live = sum(buffer.bytes for buffer in report.memory.at_peak)
    expect(memory.locator(".sv-moment")).to_contain_text(f"{byte_size(live)} live at the peak")
    memory.get_by_role("slider").press("Home")
    expect(memory.locator("tbody", has_text="saved")).to_have_count(0)
    expect(memory.locator("tbody", has_text="argument").locator(".sv-name")).to_have_count(4)
    memory.get_by_role("button", name="Go to peak").click()
    memory.get_by_role("button", name="saved for the backward pass").click()
    expect(memory.locator("tbody", has_text="argument")).to_have_count(0)
    memory.locator("tbody").first.click()
    memory.get_by_role("button", name="Show in Source").click()
    expect(explorer.locator(".sv-line.sv-selected").first).to_be_visible()

    arrays = open_arrays(explorer)
    arrays.get_by_label("Filter arrays").fill("params['layers'][*]['up']")
    expect(arrays.locator("tbody .sv-tag")).to_have_text(["×2"])
    tiles = arrays.locator(".treemaplayer .slice")
    tiles.filter(has_text="emb").first.dispatch_event("click")
    expect(tiles).to_have_count(1)
    expect(arrays.locator("g.pathbar", has_text="all arrays")).to_be_visible()


def assert_text_stays_text(explorer):
    expect(explorer.locator(".sv-finding")).to_contain_text(ATTACK)
    expect(explorer.locator(".sv-inspector svg").first).to_contain_text("</scr")
    drawn = {
        "Graph": ".sv-node",
        "Memory": ".sv-name",
        "Collectives": ".ytick text",
        "Passes": ".sv-code",
        "Source": ".sv-line",
    }
    for tab, selector in drawn.items():
        expect(open_tab(explorer, tab).locator(selector, has_text="</script>").first).to_be_attached()
    expect(open_arrays(explorer).locator(".treemaplayer text", has_text="</script>").first).to_be_attached()
    expect(explorer.locator("img, b, script, i:not(:empty)")).to_have_count(0)


def test_hostile_text_in_the_page(saved, tmp_path):
    (tmp_path / "hostile.py").write_text(HOSTILE)
    spec = importlib.util.spec_from_file_location("hostile", tmp_path / "hostile.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert_text_stays_text(saved(module.report))


def test_hostile_text_in_the_widget(notebook):
    assert_text_stays_text(notebook([HOSTILE]).run(0).locator(".sv-root"))
