"""Every relative link and anchor in the Markdown files, and every page that the code or a config names."""

import re
from pathlib import Path

from helpers import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]
SOURCES = [
    file
    for folder in ("scripts", "configs", "package", "benchmarks")
    for file in (REPOSITORY / folder).rglob("*")
    if file.suffix in (".py", ".yaml", ".json", ".html", ".js", ".md")
]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link as a file and an anchor, which may be empty."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if not re.match(r"\w+:", target):
            name, _, anchor = target.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


def broken(targets):
    return [(file, anchor) for file, anchor in targets if not file.exists() or (anchor and anchor not in anchors(file))]


def test_a_missing_page_or_heading_is_found(tmp_path):
    page = tmp_path.resolve() / "a.md"
    page.write_text("# What `check` finds?\n```\n# code\n```\n[a](#what-check-finds) [b](a.md#code) ![c](c.png)\n")
    assert broken(links(page)) == [(page, "code"), (page.with_name("c.png"), "")]


def test_every_link_between_pages_leads_somewhere():
    """The settings' help is among them, as docs/settings.md is written from it."""
    assert {page.name: faults for page in PAGES if (faults := broken(links(page)))} == {}


def test_every_page_that_the_product_names_exists():
    texts = (file.read_text(encoding="utf-8") for file in SOURCES)
    named = [found for text in texts for found in re.findall(r"(docs/[\w-]+\.\w+)(?:#([\w-]+))?", text)]
    assert named and broken((REPOSITORY / name, anchor) for name, anchor in named) == []


def test_the_readme_leads_to_every_page():
    readme = REPOSITORY / "README.md"
    assert set(map(Path.resolve, PAGES)) - {file for file, _ in links(readme)} == {readme.resolve()}
