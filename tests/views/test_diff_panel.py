"""The row that a diff points at, and the quick diff of a saved page."""

from shardviz._views.session import Session
from shardviz._views.text_diff import Lines, text_diff
from tests.programs import transformer_report


def test_the_diff_of_the_partitioner_opens_at_the_selected_collective():
    report = transformer_report(2)
    session = Session(report)
    step = next(s for s in session.handle("passes.timeline", {})["steps"] if s["name"] == "spmd-partitioning")
    lines = set()
    gathers = [c for c in report.collectives if c.kind == "all-gather"][::4]
    for collective in gathers:
        selection = session.views[0].selections.identify(collective)
        asked = {"left": step["before"], "right": step["after"], "selection": selection}
        [row] = [row for row in session.handle("diff.text", asked)["rows"] if row["target"]]
        shape = ",".join(map(str, collective._op.results[0].shape))
        assert (
            " all-gather(" in row["texts"][1] and f"[{shape}]" in row["texts"][1].partition(" all-gather(")[0]
        )
        lines.add(row["numbers"][1])
    assert len(lines) == len(gathers) > 3


def test_the_quick_diff_ignores_names_order_and_metadata_and_says_what_it_is():
    before = '%a = add(%x, %x)\n%b = tanh(%a), metadata={op_name="old"}\n%c = sine(%b)\n%d = sine(%c)'
    after = '%7 = tanh(%6), metadata={op_name="new"}\n%6 = add(%x, %x)\n%c = sine(%b)\n%g = all-gather(%c)'
    diff = text_diff(Lines(before), Lines(after))
    assert [row["texts"] for row in diff["rows"]] == [["%d = sine(%c)", None], [None, "%g = all-gather(%c)"]]
    assert diff["summary"] == "1 line added, 1 removed" and "needs a kernel" in diff["note"]
    many = Lines("\n".join(f"%a = constant({n})" for n in range(150)))
    assert "first 100 of 150" in text_diff(Lines(""), many)["note"]
