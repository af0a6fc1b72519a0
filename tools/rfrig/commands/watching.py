"""The options of the commands that can serve the live page."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rfcapture import Study
    from rfrig.web.live.page import LivePage


def live_options(command: Callable[..., None]) -> Callable[..., None]:
    listen = click.option(
        "--listen",
        metavar="HOST[:PORT]",
        help="Serve the live page at this address, unencrypted. Default: this machine only.",
    )
    live = click.option("--live", is_flag=True, help="Serve a page of every stream, for a browser.")
    return live(listen(command))


@contextmanager
def live_page(
    study: Study, board: bool, live: bool, listen: str | None
) -> Iterator[LivePage | None]:
    if not (live or listen):
        yield None
        return
    from rfrig.web.live.page import open_page

    with open_page(study, board, listen) as page:
        click.echo(f"Live page, for whoever has this link: {page.url}", err=True)
        yield page
