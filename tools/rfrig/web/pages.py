"""What the report and the live page share: templates that escape text."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, scripts: Sequence[Path], connect: bool = False, **values: Any) -> str:
    """One page, in which only these scripts run. With `connect` they may ask its own server."""
    sources = [script.read_text(encoding="utf-8") for script in scripts]
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()) for text in sources)
    policy = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
    policy += "connect-src 'self'; " * connect + "style-src 'unsafe-inline'; script-src "
    policy += " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(template).render(values, policy=policy, scripts=sources)
