import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from typer.main import get_command

import nprim
from command_line import ENVIRONMENT
from nprim_orchestrator.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
SMALL_SIZES = {
    r"samples=[\d_]+": "samples=500",
    r"episodes=\d+": "episodes=1",
    r"epochs=\d+": "epochs=1, epoch_samples=500",
}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_its_commands_and_their_options_exist(page):
    for line in re.findall(r"(?:^|[`/ ])nprim ([a-z][^`#\n]*)", page.read_text(encoding="utf-8"), re.MULTILINE):
        command, words = get_command(app), line.split()
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
        assert set(re.findall(r"--[a-z0-9-]+", line)) <= known, line


@each_page
def test_its_links_and_example_files_exist(page):
    text = page.read_text(encoding="utf-8")
    for file in re.findall(r"\b(?:examples|\w+/deploy)/[\w/.@-]*", text):
        assert (ROOT / file).exists(), file
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


@pytest.mark.parametrize("name", ["README.md", "docs/api.md"])
def test_its_python_runs(name, tmp_path):
    """A page's blocks make one script, except that a block whose first line is `# NAME.py` is that module."""
    script = ""
    for block in re.findall(r"^```python\n(.*?)^```", (ROOT / name).read_text(encoding="utf-8"), re.M | re.S):
        if module := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / module[1]).write_text(block, encoding="utf-8")
        else:
            script += block
    for size, small in SMALL_SIZES.items():
        script = re.sub(size, small, script)
    (tmp_path / "page.py").write_text(script, encoding="utf-8")
    command = [sys.executable, "page.py"]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("success ")  # each page begins with a flight of the shipped policy


def test_the_api_page_has_every_exported_name_and_no_other():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\bnprim\.(\w+)", page)) == set(nprim.__all__)


def test_the_tables_are_those_of_the_published_figures(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/results")
    for page, text in import_module("tables").written_pages().items():
        assert "<!-- table: " in text and text == page.read_text(encoding="utf-8"), page
