import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import shardviz as sv
from shardviz._analysis import rules as findings
from shardviz._search.fixes import diagnosis
from tests.cases.healthy.more import import_nnx

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def code_in(page):
    return "".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


# The architecture's example is a part of a module. `test_one_cost_model.py` runs it there.
EXAMPLES = [page for page in PAGES if code_in(page) and page.name != "architecture.md"]


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text(code_in(page))
    shutil.copy(REPOSITORY / "notebooks" / "train.py", tmp_path)
    namespace = {"__name__": "example"}
    try:
        exec(compile(code_in(page), str(tmp_path / "example.py"), "exec"), namespace)
    except ImportError:
        # The NNX example comes last, and is skipped where NNX does not import on this JAX.
        if "import nnx" in code_in(page):
            import_nnx()
        raise
    assert namespace["sv"] is sv


@pytest.mark.exhaustive
@pytest.mark.gpu_compiler
def test_the_readme_s_command_prints_the_readme_s_patch_which_cures_the_script(tmp_path):
    readme = PAGES[0].read_text()
    script, patch = (re.search(rf"```{kind}\n(.*?)```", readme, re.DOTALL)[1] for kind in ("py", "diff"))
    assert script == (REPOSITORY / "notebooks" / "train.py").read_text()
    (tmp_path / "train.py").write_text(script)
    _, *words = shlex.split(re.search(r"shardviz dry-run .*--fix.*", readme)[0])

    def run(*words):
        command = [Path(sys.executable).with_name("shardviz"), *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    printed = run(*words).stdout
    assert "does not fit" in printed and patch in printed
    subprocess.run(["git", "apply"], input=printed, text=True, cwd=tmp_path, check=True)
    cured = run(*(word.replace("--fix", "--check") for word in words))
    assert cured.returncode == 0 and "fits" in cured.stdout


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_api_and_every_finding_are_documented():
    api = (REPOSITORY / "docs" / "api.md").read_text()
    assert [name for name in sv.__all__ if not re.search(rf"`(sv\.)?{name}\b", api)] == []
    kinds = {kind for kind, _ in (findings.RULES | findings.CATCH_ALLS | findings.LAST_RESORT).values()} | {
        diagnosis.KIND
    }
    assert kinds == set(
        re.findall(r"^### `(.*)`", (REPOSITORY / "docs" / "findings.md").read_text(), re.MULTILINE)
    )
