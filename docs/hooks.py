"""MkDocs hooks: the lists of public names, and a page for each test that the manual links to."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
_TEST_LINK = re.compile(r"\]\(\.\./((?:\.\./)*)(tests/[\w/]+)\.py\)")


def on_files(files: Files, config: Any) -> Files:
    pages = files.documentation_pages()
    for name in sorted({link[1] for p in pages for link in _TEST_LINK.findall(p.content_string)}):
        source = (ROOT / f"{name}.py").read_text("utf-8")
        text = f"---\nsearch:\n  exclude: true\n---\n# {name}.py\n\n````python\n{source}````\n"
        files.append(File.generated(config, f"{name}.md", content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    markdown = _TEST_LINK.sub(r"](\1\2.md)", markdown)
    return re.sub(r"<!-- interface: ([\w.]+) -->", lambda found: _interface(found[1]), markdown)


def _interface(package: str) -> str:
    """The packages load their names lazily, so only the stubs list them."""
    (stub,) = ROOT.glob(f"*/{package.replace('.', '/')}/__init__.pyi")
    names = re.findall(r"from \.([\w.]*) import (\w+)", stub.read_text("utf-8"))
    return "\n".join(
        f"::: {'.'.join(filter(None, (package, module, name)))}\n"
        f"    options: {{heading: {package}.{name}, toc_label: {name}}}\n"
        for module, name in sorted(names, key=lambda pair: (not pair[1].islower(), pair[1]))
    )
