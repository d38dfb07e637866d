"""The inspector's What if."""

from ..._model import Mesh, Program, Sharding, Value
from ..graph.layers import in_every_layer
from ..protocol import endpoint
from .panel import Panel


def mesh_for(value: Value, program: Program) -> Mesh | None:
    """The mesh whose axes may split a value: its own, unless that is one device."""
    return value.sharding.mesh if value.sharding and value.sharding.mesh.axes else program.mesh


class WhatIfPanel(Panel):
    @endpoint
    def recompile(self, selection: str, dims: list[list[str]], layers: bool = False) -> int:
        """The number of the new report."""
        value = self._view.selections.resolve(selection)
        program = self._report.program
        assert isinstance(value, Value)
        mesh = mesh_for(value, program)
        assert mesh
        sharding = Sharding.over(mesh, ([mesh.axis(name) for name in names] for names in dims))
        changes = dict.fromkeys(in_every_layer(value, program) if layers else [value], sharding)
        return self._view.session.adopt(self._report.what_if(changes))
