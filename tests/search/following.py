"""Does to a source file what the comments of a fix or a plan tell the user to do."""

import ast
import re

_COMMENT = (
    r"# \w+\.py:(\d+): (take the constraint out|give the constraint|constrain the expression at column (\d+))"
)


def with_constraints_as_told(source, text):
    edits = []
    for line, told, column, rest in re.findall(_COMMENT + "(.*)", text):
        rest, _, caller = rest.partition(", where ")
        line = int(re.search(r":(\d+)", caller)[1] if caller else line)
        spec = re.search(r"P\(.*\)", rest)
        nodes = [
            node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.expr) and node.lineno == line
        ]
        if column:
            kinds = ast.Call, ast.BinOp, ast.Subscript
            places = [(n, n) for n in nodes if n.col_offset + 1 == int(column) and isinstance(n, kinds)][:1]
        else:
            calls = (node for node in nodes if isinstance(node, ast.Call))
            places = [(c, c.args[0]) for c in calls if re.search("constraint$|^pin$", ast.unparse(c.func))]
        assert places
        edits += [(*place, None if told.startswith("take") else spec[0]) for place in places]
    lines = source.split("\n")
    # From the right, so that the columns of what is left stay true. Constraints on one line nest.
    insertions = []
    for node, array, spec in edits:
        assert node.lineno == node.end_lineno
        before, after = ("_constrained(", f", jax.{spec})") if spec else ("(", ")")
        insertions += [(node.lineno, node.col_offset, array.col_offset, before)]
        insertions += [(node.lineno, array.end_col_offset, node.end_col_offset, after)]
    for line, start, end, new in sorted(insertions, reverse=True):
        lines[line - 1] = lines[line - 1][:start] + new + lines[line - 1][end:]
    return "\n".join([*lines, _HELPER])


_HELPER = """
def _constrained(x, spec):
    in_use = globals().get("mesh") or jax.typeof(x).sharding.mesh
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(in_use, spec))
"""
