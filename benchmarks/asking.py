"""Asks an explorer as the browser does."""

import json
from queue import SimpleQueue
from time import perf_counter
from typing import Any

import shardviz as sv
from shardviz._views.channel import Channel


def answer(report: sv.Report, request: str, **params: Any) -> tuple[Any, float]:
    """The result, and the `perf_counter` at which it was JSON, ready to be sent."""
    sent: SimpleQueue[tuple[str, float]] = SimpleQueue()
    channel = Channel(report.explorer._handle, lambda reply: sent.put((json.dumps(reply), perf_counter())))
    channel.receive({"id": "0", "request": request, "params": params})
    text, moment = sent.get()
    reply = json.loads(text)
    assert "result" in reply, reply
    return reply["result"], moment
