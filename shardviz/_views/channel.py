"""Requests from the browser, and their answers. widgets/channel.js is the other end.

Answers are worked out and sent on background threads, so that the kernel stays free. Some hosts, such as
Colab, lose what such a thread sends. So a view that is waiting also polls, and a poll is answered at once, on
the thread that received it. The reply names the requests that have finished. A view that has missed one of
those asks for answers to come in the replies to its polls from then on.
"""

import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from .._errors import ShardvizError
from .._model.source import with_cell_names

Message = dict[str, Any]
# Answers a request, given its name and its parameters.
Handle = Callable[[str, dict[str, Any]], Any]

# Several requests may be waiting for a compile, and the one that cancels it must still get a thread.
_THREADS = ThreadPoolExecutor(32, thread_name_prefix="shardviz-request")
_MOST_EVENTS = 200


@dataclass
class _Client:
    """What is kept for one view of a widget."""

    # The number of the last event before the view first spoke.
    last_event: int
    # A request can arrive twice: a view repeats it on a subshell when the kernel is busy.
    started: set[str] = field(default_factory=set)
    # Answers are kept until the view stops waiting for them.
    answers: dict[str, Message] = field(default_factory=dict)


class Channel:
    """Runs `handle(request, params)` for the views of one widget, and gives `send` what they should get."""

    def __init__(self, handle: Handle, send: Callable[[Message], None]) -> None:
        self._handle, self._send = handle, send
        self._lock = threading.Lock()
        self._views: dict[str, _Client] = {}
        self._events: deque[Message] = deque(maxlen=_MOST_EVENTS)
        self._last_event = 0

    def notify(self, event: str, data: Any) -> None:
        """Sends an event to every view."""
        with self._lock:
            self._last_event += 1
            self._events.append({"event": event, "data": data, "number": self._last_event})
            self._send(self._events[-1])

    def receive(self, message: Message) -> None:
        """Starts a request, or answers a poll. It never waits."""
        with self._lock:
            view = self._views.setdefault(message.get("view", ""), _Client(self._last_event))
            if "poll" in message:
                self._send(self._reply(view, message))
            elif message["id"] not in view.started:
                view.started.add(message["id"])
                _THREADS.submit(self._answer, view, message)

    def _reply(self, view: _Client, poll: Message) -> Message:
        """The reply to a poll: which requests have finished, or for a view that collects, their answers and the events."""
        # A poll that waited for a busy kernel is out of date, so only answers that the view names are dropped.
        for id in poll["received"]:
            view.answers.pop(id, None)
        finished = [id for id in poll["waiting"] if id in view.answers]
        if not poll["collect"]:
            return {"poll": poll["poll"], "finished": finished, "messages": []}
        events = [event for event in self._events if event["number"] > view.last_event]
        view.last_event = self._last_event
        answers = [view.answers[id] for id in finished]
        return {"poll": poll["poll"], "finished": [], "messages": events + answers}

    def _answer(self, view: _Client, message: Message) -> None:
        """Works out one request on a background thread, and sends and keeps its result or its error."""
        answer = {"id": message["id"]}
        try:
            answer["result"] = self._handle(message["request"], message["params"])
            if not message.get("collect"):
                self._send(answer)
        except Exception as error:
            bug = f"shardviz has a bug here.\n{traceback.format_exc(-4)}"
            text = str(error) if isinstance(error, ShardvizError) else bug
            answer = {"id": message["id"], "error": with_cell_names(text)}
            self._send(answer)
        # Only now may a poll call it finished. Earlier, the view would take the answer for lost.
        with self._lock:
            view.answers[message["id"]] = answer
