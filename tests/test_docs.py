"""The commands, configs and Python in the docs, run as written but under a trial limit."""

import inspect
import re
import shlex
import shutil
import textwrap
import tomllib

import pytest
from support import ROOT

import ngauto
from ngauto.config import load_config
from ngauto.delivery.model import Model
from ngauto.delivery.result import Result
from ngauto.utils.usercode import resolve

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.fixture
def files(tmp_path, monkeypatch):
    rows = resolve("fix_my_pipeline/data.py:customers", ROOT / "studies", "example")().head(300)
    rows.assign(customer_id=range(300)).to_csv(tmp_path / "churn.csv", index=False)
    shutil.copy(tmp_path / "churn.csv", tmp_path / "new.csv")
    shutil.copy(ROOT / "studies/extending/own.py", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("block", blocks("toml"), ids=lambda _: "config")
def test_a_config_runs(runner, files, block):
    sections = tomllib.loads(block)
    load_config(sections)
    assert runner.run(None, trials=2, **sections | {"run": {}}).history.finished.test


def test_the_first_commands_run(runner, files):
    (block,) = blocks("sh", [ROOT / "docs/getting-started.md"])
    for line in block.splitlines():
        program, *words = shlex.split(line, comments=True)
        assert program == "ngauto"
        runner.command(*words)
        if words[0] == "init":
            with (runner.folder / "config.toml").open("a") as config:
                config.write("max_trials = 2\n")
    assert (runner.folder / "out.csv").read_text().count("\n") == 301


@pytest.mark.parametrize("block", blocks("python"), ids=lambda _: "python")
def test_python_runs(files, block):
    limited = block.replace('"budget": "20s"', '"max_trials": 2').replace('budget="20s"', "max_trials=2")
    exec(limited, {})
    assert ngauto.audit("runs/first").outcome == "out_of_budget"


def test_the_extending_page_quotes_its_example():
    for block in blocks("py", [ROOT / "docs/extending.md"]):
        assert textwrap.dedent(block) in (ROOT / "studies/extending/own.py").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_a_notebook_can_show_every_public_signature():
    functions = [getattr(ngauto, name) for name in ngauto.__all__ if name.islower()]
    functions += [it for kind in (Model, Result) for it in vars(kind).values() if inspect.isfunction(it)]
    assert all("(" in str(inspect.signature(function)) for function in functions)
