"""The manual's links, and that its runner can fail. test_demo.py runs the pages."""

import re

import click
import pytest

from tests.tools import manual


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.is_file(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("sh\nrfcapture record --scen lab1", click.NoSuchOption),
        ("sh\nrfdataset info", AssertionError),
        ("python\nimport rfdataset\nrfdataset.opened", AttributeError),
    ],
)
def test_a_wrong_example_fails(run, tmp_path, block, error):
    (tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(error):
        manual.follow(tmp_path / "page.md", tmp_path, run)
