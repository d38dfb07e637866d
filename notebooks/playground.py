"""Menus for a mesh and a `PartitionSpec`, above the picture of the array that they give."""

import ipywidgets as widgets
import jax
from IPython.display import display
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


def _draw(shape: tuple[int, int], sizes: tuple[int, int], rows: str, columns: str) -> None:
    shared = [axis for axis in ("data", "model") if axis in rows and axis in columns]
    if shared:
        print(f"A mesh axis can split only one dimension, and `{shared[0]}` is on both. Change one menu.")
        return
    mesh = jax.make_mesh(sizes, ("data", "model"))
    display(sv.show(NamedSharding(mesh, PartitionSpec(_SPLITS[rows], _SPLITS[columns])), shape))


def playground(shape: tuple[int, int] = (16, 32)) -> widgets.VBox:
    meshes = {f"data={data} × model={model}": (data, model) for data, model in _MESH_SHAPES}
    menus = {
        "sizes": widgets.Dropdown(description="Mesh", options=meshes, value=(2, 4)),
        "rows": widgets.Dropdown(description="Rows", options=list(_SPLITS), value="data"),
        "columns": widgets.Dropdown(description="Columns", options=list(_SPLITS), value="model"),
    }
    picture = widgets.interactive_output(lambda **chosen: _draw(shape, **chosen), menus)
    return widgets.VBox([widgets.HBox(list(menus.values()), layout={"flex_flow": "row wrap"}), picture])
