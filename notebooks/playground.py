"""Menus for a mesh and a `PartitionSpec`, above the picture of the array that they give."""

import ipywidgets as widgets
import jax
from IPython.display import HTML, display
from jax.sharding import NamedSharding, PartitionSpec

import shardviz as sv

_MESH_SHAPES = [(1, 8), (2, 4), (4, 2), (8, 1)]
_SPLITS = {
    "not split": None,
    "data": "data",
    "model": "model",
    "data, then model": ("data", "model"),
    "model, then data": ("model", "data"),
}
# A reopened notebook has lost its menus. This then shows in place of JupyterLab's error, and is hidden otherwise.
_NOTE = """<style>.jp-OutputArea-child:has(> .jupyter-widgets.jp-OutputArea-output):has(+ * .menus-note),
.jp-OutputArea-child:has(.widget-vbox) + :has(.menus-note) { display: none }</style>
<p class="menus-note"><em>Run this cell again for the menus.</em></p>"""


def _draw(shape: tuple[int, int], sizes: tuple[int, int], rows: str, columns: str) -> None:
    shared = [axis for axis in ("data", "model") if axis in rows and axis in columns]
    if shared:
        print(f"A mesh axis can split only one dimension, and `{shared[0]}` is on both. Change one menu.")
        return
    mesh = jax.make_mesh(sizes, ("data", "model"))
    display(sv.show(NamedSharding(mesh, PartitionSpec(_SPLITS[rows], _SPLITS[columns])), shape))


def playground(shape: tuple[int, int] = (16, 32)) -> None:
    meshes = {f"data={data} × model={model}": (data, model) for data, model in _MESH_SHAPES}
    menus = {
        "sizes": widgets.Dropdown(description="Mesh", options=meshes, value=(2, 4)),
        "rows": widgets.Dropdown(description="Rows", options=list(_SPLITS), value="data"),
        "columns": widgets.Dropdown(description="Columns", options=list(_SPLITS), value="model"),
    }
    picture = widgets.interactive_output(lambda **chosen: _draw(shape, **chosen), menus)
    row = widgets.HBox(list(menus.values()), layout={"flex_flow": "row wrap"})
    display(widgets.VBox([row, picture]), HTML(_NOTE))
