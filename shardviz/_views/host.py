"""The widget that carries the front end, and passes its requests to Python."""

import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import anywidget
import comm
import traitlets
from ipywidgets.widgets import widget as widget_module

from . import assets
from .channel import Channel, Handle, Message

# ipywidgets keeps every widget here until it is closed, and restores a reloaded page from it.
_KEPT: dict[str, Any] = widget_module._instances
_BY_ADDRESS: "weakref.WeakValueDictionary[str, Host]" = weakref.WeakValueDictionary()


class Host(anywidget.AnyWidget):  # type: ignore[misc]
    """`view` names an entry of `views` in widgets/main.js, which is given `data`.

    A notebook saves a widget's traits, so `data` is small. Bulk goes through `handle`, on request.

    While it may be on screen, the widget stays alive, and so does what it shows. At other times it lives only
    as long as the user's code holds it.
    """

    _view = traitlets.Unicode().tag(sync=True)
    _data = traitlets.Dict().tag(sync=True)
    # The widget's id, which anywidget does not give to the front end.
    _address = traitlets.Unicode().tag(sync=True)
    # The number of the report that a view last showed or picked in, and what is selected in it.
    _selection = traitlets.List([0, None]).tag(sync=True)
    _esm = assets.script() + "export default { render: shardviz.renderWidget };\n"
    _css = assets.styles()

    def __init__(self, view: str, data: Mapping[str, Any], handle: Handle) -> None:
        close_abandoned()
        self._handle = handle
        self._channel = Channel(self._answer, lambda message: self.send(message))
        super().__init__(_view=view, _data=data)
        self._address = address = self.model_id
        _BY_ADDRESS[address] = self
        self.on_msg(lambda _, message, __: self.receive(message))
        # The kernel holds the comm for good, so the comm must not hold the widget.
        self.comm.on_msg(lambda message: (host := _BY_ADDRESS.get(address)) and host._handle_msg(message))
        self._keep(self._has_front_end)
        with suppress(AttributeError):  # Hosts that are not Jupyter may have no comm manager.
            comm.get_comm_manager().register_target("shardviz", _accept_subshell_comm)

    def _keep(self, on_screen: bool) -> None:
        """Holds the widget alive while it is on screen, and otherwise only weakly."""
        # Even off screen it stays listed, so that it can be shown again after the page is reloaded.
        if self.comm:
            _KEPT[self._address] = self if on_screen else weakref.proxy(self)

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        self._keep(self._has_front_end)
        return super()._repr_mimebundle_(**kwargs)

    @property
    def _has_front_end(self) -> bool:
        """Whether there is a kernel, and so perhaps a browser that shows the widget."""
        return getattr(self.comm, "kernel", None) is not None

    def receive(self, message: Message) -> None:
        self._keep(message.get("shown", True))
        if "shown" not in message:
            self._channel.receive(message)

    def _answer(self, request: str, params: dict[str, Any]) -> Any:
        """Answers a request. Every widget can be asked for Plotly's script."""
        return assets.plotly_script() if request == "plotly" else self._handle(request, params)


def close_abandoned() -> None:
    """Closes the widgets whose comm the notebook has closed, as marimo does when the cell that made one runs again."""
    for host in list(_BY_ADDRESS.values()):
        if getattr(host.comm, "_closed", False):
            host.close()


def _accept_subshell_comm(opened: Any, _: Message) -> None:
    """Takes the requests that views send while another cell runs. See widgets/subshell.js."""

    def deliver(message: Message) -> None:
        data = message["content"]["data"]
        if host := _BY_ADDRESS.get(data["address"]):
            host.receive(data["message"])

    opened.on_msg(deliver)
