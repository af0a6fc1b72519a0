"""The options of the commands that can serve the live page."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from rfcore.errors import RigError

if TYPE_CHECKING:
    from rfcapture import Study
    from rfrig.web.live.page import LivePage


listen_option = click.option(
    "--listen",
    metavar="HOST[:PORT]",
    help="Serve the page at this address, unencrypted. Default: this machine only.",
)


def refuse_windows(what: str) -> None:
    """Call this before importing what a terminal and local nodes need, which Windows lacks."""
    if sys.platform == "win32":
        raise RigError(
            f"{what} needs Linux, and this is Windows. Record on a Linux machine, or bring "
            "recordings in with `rfcapture import`."
        )


def live_options(command: Callable[..., None]) -> Callable[..., None]:
    live = click.option("--live", is_flag=True, help="Serve a page of every stream, for a browser.")
    return live(listen_option(command))


@contextmanager
def live_page(
    study: Study, board: bool, live: bool, listen: str | None
) -> Iterator[LivePage | None]:
    if not (live or listen):
        yield None
        return
    refuse_windows("The live page")
    from rfrig.web.live.page import open_page

    with open_page(study, board, listen) as page:
        click.echo(f"Live page, for whoever has this link: {page.url}", err=True)
        yield page
