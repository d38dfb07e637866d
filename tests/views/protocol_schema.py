"""Prints the front end's requests as an OpenAPI document, which `make lint` turns into TypeScript for `tsc`."""

import ast
import inspect
import json
import operator
import sys
from functools import cache, reduce
from types import UnionType
from typing import Union, get_args, get_origin

import msgspec

from shardviz._views.page import PageSource
from shardviz._views.protocol import Answer, Hyperlink, endpoints_of, parameters_of
from shardviz._views.run.view import ComparisonView
from shardviz._views.search.view import RankingView
from shardviz._views.session import PANELS


def attributes(answer):
    """The attributes that an `Answer` and its bases declare in `__init__`, with their types."""
    found = {}
    for cls in reversed(answer.__mro__[:-2]):
        for node in ast.walk(ast.parse(inspect.getsource(cls))):
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Attribute):
                found[node.target.attr] = eval(
                    ast.unparse(node.annotation), vars(sys.modules[cls.__module__])
                )
    return found


@cache
def declared(kind):
    """The same type in the terms that msgspec knows: with a strict `Struct` for each `Answer` in it."""
    if origin := get_origin(kind):
        parts = tuple(map(declared, get_args(kind)))
        return reduce(operator.or_, parts) if origin in (Union, UnionType) else origin[parts]
    if isinstance(kind, type) and issubclass(kind, Answer):
        fields, tags = attributes(kind), {}
    elif isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        fields = {field.name: field.type for field in msgspec.structs.fields(kind)}
        tags = {"tag": kind.__struct_config__.tag, "tag_field": kind.__struct_config__.tag_field}
    else:
        return kind
    fields = [(name, declared(one)) for name, one in fields.items()]
    return msgspec.defstruct(kind.__name__, fields, forbid_unknown_fields=True, **tags)


ANSWERERS = {**PANELS, "comparison": ComparisonView, "ranking": RankingView}
ANSWERERS |= {"page": PageSource, "ranking_page": PageSource}
# The type of each request's parameters, and that of its answer.
REQUESTS = {
    f"{prefix}.{name}": (parameters_of(method), declared(inspect.signature(method).return_annotation))
    for prefix, kind in ANSWERERS.items()
    for name, method in endpoints_of(kind).items()
}


def document():
    requests = {
        name: msgspec.defstruct(name.replace(".", "_"), [("params", params), ("answer", answer)])
        for name, (params, answer) in REQUESTS.items()
    }
    schemas, components = msgspec.json.schema_components(
        requests.values(),
        ref_template="#/components/schemas/{name}",
        schema_hook=lambda kind: {Hyperlink: {"type": "string"}}[kind],
    )
    components["Requests"] = {
        "type": "object",
        "properties": dict(zip(requests, schemas)),
        "required": list(requests),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "shardviz", "version": ""},
        "components": {"schemas": components},
    }


if __name__ == "__main__":
    print(json.dumps(document()))
