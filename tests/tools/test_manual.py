"""The manual's links, pictures and docstrings, and its runner. test_demo.py runs the pages."""

import ast
import doctest
import importlib
import inspect
import re

import click
import pytest

from tests.tools import manual


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", manual.PAGES, ids=manual.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.is_file(), link
        assert not anchor or anchor in anchors(target), link


def test_every_picture_is_small_and_shown():
    text = "".join(page.read_text() for page in manual.PAGES)
    for picture in (manual.ROOT / "docs/pictures").iterdir():
        assert picture.stat().st_size < 150_000, picture
        assert f"pictures/{picture.name})" in text, picture


@pytest.mark.parametrize(
    "package", ["rfsync", "rfradar", "rfcapture", "rfcalib", "rfdataset", "rfdataset.reference"]
)
def test_public_functions_document_their_arguments_result_and_an_example(package):
    module = importlib.import_module(package)
    for name in module.__all__:
        function = getattr(module, name)
        if not inspect.isfunction(function) or ".reference.pose." in function.__module__:
            continue
        text, signature = inspect.getdoc(function) or "", inspect.signature(function)
        assert re.findall(r"(?m)^    \**(\w+): ", text) == list(signature.parameters), name
        if signature.return_annotation not in (None, "None"):
            assert re.search(r"(?m)^(Returns|Yields):", text), name
        source = "".join(example.source for example in doctest.DocTestParser().get_examples(text))
        calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
        own = [call for call in calls if ast.unparse(call.func).endswith(f".{name}")]
        assert own, name
        for call in own:
            signature.bind(*call.args, **{word.arg: word for word in call.keywords})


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
