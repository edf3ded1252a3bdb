"""The manual's links lead somewhere, and its index has every page."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INDEX = ROOT / "docs/README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    """Each relative link's file, and its anchor or an empty string."""
    without_code = re.sub(r"`[^`]*`", "", prose_of(page))
    for link in re.findall(r"\]\(([^)]+)\)", without_code):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *MANUAL], ids=lambda page: str(page.relative_to(ROOT))
)
def test_every_link_and_anchor_resolves(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_index_has_every_page():
    listed = {target for target, _ in links_of(INDEX)}
    assert [page.name for page in MANUAL if page != INDEX and page not in listed] == []
