import re

import nbformat
import pytest

from shardviz._api.cli import copy_notebooks
from tests.workshop.expectations import CLAIMS, NEAR_MISSES, REFUSAL
from tests.workshop.notebooks import FOLDER, NAMES, executed, printed, read, solutions

# Notebook 8 names hardware too, but takes over two minutes with that compiler.
WITH_HARDWARE = [name for name in NAMES if name.startswith(("00", "07"))]
# Notebook 4 replays the compiler's passes, and the others compile whole models many times over.
SLOW = ("04", "05", "07", "08", "09")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.exhaustive] * name.startswith(SLOW)) for name in NAMES]
)
def test_a_notebook_runs_and_its_checks_tell_right_from_wrong(name, tmp_path):
    check_notebook(name, tmp_path, gpu_compiler=False)


@pytest.mark.exhaustive
@pytest.mark.gpu_compiler
@pytest.mark.parametrize("name", WITH_HARDWARE)
def test_the_lessons_hold_with_the_gpu_compiler_too(name, tmp_path):
    check_notebook(name, tmp_path, gpu_compiler=True)


def check_notebook(name, tmp_path, gpu_compiler):
    """One test for all of it, since a kernel's start and its compiles are most of the cost."""
    copy_notebooks(tmp_path)
    notebook = read(name)
    answers = solutions(notebook)
    with executed(notebook, tmp_path, gpu_compiler) as run:
        for cell in notebook.cells:
            # A picture that fails to draw is an output, and no exception.
            faults = [
                o for o in cell.get("outputs", []) if o.output_type == "error" or o.get("name") == "stderr"
            ]
            assert not faults, cell.source
            if cell.id in answers:
                assert "✗ Not yet." in printed(cell), cell.id
        run(REFUSAL)
        for claim in CLAIMS[name[:2]]:
            assert run(f"print(bool({claim}))") == "True\n", claim
        for exercise, solution in answers.items():
            right, misses = NEAR_MISSES[exercise]
            assert right in solution
            for wrong, complaint in () if gpu_compiler else misses.items():
                verdict = " ".join(run(solution.replace(right, wrong)).split())
                assert "✗ Not yet." in verdict and complaint in verdict, (exercise, wrong)
            assert "✓ Correct." in run(solution), exercise


def test_what_an_output_widget_captures_is_checked_with_its_cell(tmp_path):
    with executed(nbformat.v4.new_notebook(), tmp_path) as run:
        assert run("import ipywidgets\nwith ipywidgets.Output(): print('inside', flush=True)") == "inside\n"


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_ready_to_hand_out(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    assert "**You will learn**" in notebook.cells[0].source
    assert solutions(notebook) or name == NAMES[0]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            assert not cell.outputs and cell.execution_count is None
            assert ("checks." in cell.source) == (cell.id in solutions(notebook))
        else:
            assert all((FOLDER / link).is_file() for link in re.findall(r"\]\((.+?)\)", cell.source))


def test_every_near_miss_belongs_to_one_exercise():
    assert sorted(exercise for name in NAMES for exercise in solutions(read(name))) == sorted(NEAR_MISSES)
