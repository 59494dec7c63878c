import re
from pathlib import Path

import pytest
from typer.main import get_command

from nprim_orchestrator.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_its_commands_and_their_options_exist(page):
    for line in re.findall(r"(?:^|[`/ ])nprim ([a-z][^`#\n]*)", page.read_text(encoding="utf-8"), re.MULTILINE):
        command, words = get_command(app), line.split()
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {option for parameter in command.params for option in parameter.opts}
        assert set(re.findall(r"--[a-z0-9-]+", line)) <= known, line


@each_page
def test_its_links_and_example_files_exist(page):
    text = page.read_text(encoding="utf-8")
    for file in re.findall(r"\b(?:examples|\w+/deploy)/[\w/.@-]*", text):
        assert (ROOT / file).exists(), file
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
