"""The widgets' side of the kernel: what they keep alive, their threads, and how their modules depend on each other."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from graphlib import TopologicalSorter
from queue import SimpleQueue

import ipywidgets
import numpy as np
import pytest

import shardviz as sv
from shardviz._model.source import with_cell_names
from shardviz._report.core import core_of
from shardviz._views import report_view
from shardviz._views.channel import Channel
from tests.internals import Session
from tests.programs import nested_report


def shown_report():
    batch = np.ones((8, 8), np.float32)
    report = sv.explore(lambda x: x + 1, batch)
    assert report.findings == []
    report._repr_mimebundle_()
    return report, [weakref.ref(core_of(report)), weakref.ref(batch)]


def alive(references):
    gc.collect()
    return [reference() is not None for reference in references]


def test_a_report_that_no_front_end_shows_is_freed():
    assert alive(shown_report()[1]) == [False, False]


def test_a_report_on_screen_lives_until_its_explorer_is_closed():
    report, references = shown_report()
    report.explorer.receive({"shown": True})
    del report
    assert alive(references)[0]
    explorer = references[0]().explorer
    explorer.selected = "x"
    explorer.close()
    assert alive(references) == [False, False]


def test_a_reloaded_page_can_restore_a_widget_that_left_the_screen():
    explorer = nested_report().explorer
    explorer.receive({"shown": False})
    assert explorer.model_id in ipywidgets.Widget.get_manager_state()["state"]


def test_a_closed_explorer_is_replaced():
    report = nested_report()
    closed = report.explorer
    closed.close()
    assert report._repr_mimebundle_()[0] and report.explorer is not closed
    with pytest.raises(sv.ShardvizError, match="closed"):
        closed.selected = report.program.ops[0]


def test_reports_adopted_at_once_get_numbers_of_their_own(monkeypatch):
    session, reports = Session(nested_report()), [object() for _ in range(4)]
    make = report_view.ReportView

    def slowly(*args):
        threading.Event().wait(0.01)
        return make(*args)

    monkeypatch.setattr(report_view, "ReportView", slowly)
    with ThreadPoolExecutor(8) as threads:
        numbers = list(threads.map(session.adopt, reports * 2))
    assert [session.views[number].report for number in numbers] == reports * 2
    assert len(session.views) == 5


def test_polls_bring_what_a_background_thread_could_not_send():
    sent, calls = SimpleQueue(), []

    def handle(request, params):
        calls.append(request)
        channel.notify("progress", 0.5)
        raise sv.ShardvizError("No.")

    channel = Channel(handle, lambda m: threading.current_thread() is threading.main_thread() and sent.put(m))

    def poll(collect, received=()):
        channel.receive(
            {"poll": "p", "view": "v", "waiting": ["1"], "received": received, "collect": collect}
        )
        return sent.get_nowait()

    for _ in range(2):
        channel.receive({"id": "1", "view": "v", "request": "work", "params": {}})
    while not poll(False)["finished"]:
        threading.Event().wait(0.005)
    assert poll(True)["messages"] == [
        {"event": "progress", "data": 0.5, "number": 1},
        {"id": "1", "error": "No."},
    ]
    assert poll(True, received=["1"])["messages"] == []
    assert calls == ["work"]


def test_messages_do_not_show_the_folder_of_the_kernel():
    message = 'at /tmp/ipykernel_41/2218.py:3 and loc("/var/T/ipykernel_7/99.py":4), from /src/model.py:9'
    assert with_cell_names(message) == 'at 2218.py:3 and loc("99.py":4), from /src/model.py:9'


@pytest.mark.parametrize("package", ["_views", "_run", "_report", "_ifrt"])
def test_the_modules_of_a_package_import_no_cycle(package):
    grimp = pytest.importorskip("grimp", reason="it comes with import-linter")
    graph = grimp.build_graph("shardviz", cache_dir=None)
    modules = graph.find_descendants(f"shardviz.{package}")
    imports = {module: graph.find_modules_directly_imported_by(module) & modules for module in modules}
    assert set(TopologicalSorter(imports).static_order()) == modules
