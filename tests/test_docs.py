import re
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent


def read(page):
    """The anchors that GitHub gives its headings, and the addresses of its links and images."""
    anchors, addresses = set(), []
    tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    for before, token in pairwise(tokens):
        parts = token.children or []
        if before.type == "heading_open":
            title = "".join(part.content for part in parts)
            anchors.add(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"))
        addresses += [part.attrs[key] for part in parts for key in ("href", "src") if key in part.attrs]
    return anchors, addresses


def test_every_relative_link_and_anchor_resolves():
    pages = {page.resolve(): read(page) for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}
    linked, broken = set(), []
    for page, (_, addresses) in pages.items():
        for address in map(urlsplit, addresses):
            if address.scheme:
                continue
            target = (page.parent / address.path).resolve() if address.path else page
            linked.add(target)
            if not target.exists() or (address.fragment and address.fragment not in pages[target][0]):
                broken.append(f"{page.name}: {address.geturl()}")
    assert broken == []
    assert [page.name for page in pages.keys() - linked] == ["README.md"]
