"""Options and output of the commands that read raw radar files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import EXISTING_FILE, OUTPUT_FILE, json_option


class Span(click.ParamType):
    name = "from:to"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[float, float]:
        try:
            start, stop = map(float, value.split(":"))
        except ValueError:
            self.fail(f"{value!r} is not two numbers of metres with a colon, such as -2.5:2.5.")
        return start, stop


class FrameRange(click.ParamType):
    name = "from:to"

    def convert(self, value: Any, param: Any, ctx: Any) -> slice:
        try:
            start, stop = (int(end) if end.strip() else None for end in value.split(":"))
        except ValueError:
            self.fail(f"{value!r} is not a range of frames such as 100:200, :50 or 100:.")
        return slice(start, stop)


def capture_options(stem: str | None) -> Callable[[Any], Any]:
    """The capture, how to read it, and where its results go, if they have a default `stem`."""
    outputs = click.option(
        "-o",
        "--output",
        "outputs",
        type=OUTPUT_FILE,
        multiple=True,
        default=[f"{stem}.npz", f"{stem}.png"],
        show_default=True,
        help="Arrays (.npz), a picture (.png) or a video (.mp4). Repeat it for several.",
    )
    decorators = [
        click.argument("path", metavar="CAPTURE", type=click.Path(exists=True, path_type=Path)),
        click.option(
            "--config",
            type=EXISTING_FILE,
            help="Studio's *_LogFile.txt, .mmwave.json or .xml, a .cfg or a .toml. "
            "Default: the one beside the data.",
        ),
        *[outputs] * bool(stem),
        click.option("--frames", type=FrameRange(), default=":", help="Only these, from 0."),
        click.option("--board", help="A single chip's board, such as iwr6843ods."),
        click.option(
            "--iq-order",
            metavar="ORDER",
            help="A DCA1000 file's word order, where it is not the config's: iiqq, qqii, iqiq or "
            "qiqi; with rx- in front if each sample's receivers are interleaved; or rdif.",
        ),
        click.option(
            "--lanes",
            type=click.Choice([2, 4]),
            help="A DCA1000 file's LVDS lanes, where they are not the config's.",
        ),
        json_option,
    ]

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def echo_outputs(report: dict[str, Any]) -> None:
    for note in report["notes"]:
        click.echo(f"Note: {note}")
    click.echo(f"Wrote {', '.join(map(str, report['outputs']))}")
