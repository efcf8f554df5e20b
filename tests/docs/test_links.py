import pytest

from tests.docs.markdown import PAGES, ROOT, anchors, links, name


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in links(page) if "://" not in link and not resolves(page, link)] == []


def test_the_readme_leads_to_every_page_of_the_docs():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set((ROOT / "docs").glob("*.md")) - linked == set()
