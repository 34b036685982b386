"""The docs agree with the code. Each topic's own tests run the commands on its pages."""

import re
import shlex
from pathlib import Path

import pytest

from ct_adapt import cli
from docs.settings_tables import filled

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages
def test_the_tables_of_settings_are_current(page):
    assert page.read_text() == filled(page), "run `make docs`"


@pages
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"


def test_another_page_links_to_each_page():
    linked = {
        (page.parent / target).resolve()
        for page in PAGES
        for target in re.findall(r"\]\(([^)#\s]+)", prose(page))
    }
    assert set(PAGES[1:]) <= linked


def test_every_command_shown_has_valid_options_and_every_benchmark_exists():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    commands = re.findall(r"^(?:\.venv/bin/)?ct-adapt ([^|#\n]*)", text, re.MULTILINE)
    assert {command.split()[0] for command in commands} == set(cli.VERBS)
    for command in commands:
        if "[--" not in command:  # a synopsis
            cli.parse(shlex.split(command))
    for module in re.findall(r"-m (benchmarks[\w.]*\w)", text):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module
