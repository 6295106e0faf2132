"""The manual's links lead somewhere, and its lists are those of the product."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page

        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    assert page.name == "README.md" or f"docs/{page.name}" in README


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    folders = "gpuprobe|tests|benchmarks|scripts|sample_libs|fuzz|nix"
    named = re.findall(rf"`((?:{folders})/[a-z0-9_./-]*)`", page.read_text())

    assert [each for each in named if not (ROOT / each).exists()] == []


def test_the_architecture_lists_every_package():
    packages = {each.parent.name for each in ROOT.glob("gpuprobe/*/__init__.py")}
    table = (ROOT / "docs/architecture.md").read_text().partition("## Glossary")[0]

    assert set(re.findall(r"(?m)^\| `(\w+)` \|", table)) == {*packages, "tables"}
