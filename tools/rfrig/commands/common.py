"""Options and output that the commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from rfcore.errors import InputError
from rfcore.files import plain

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)

study_option = click.option(
    "--study",
    "study_dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The study's folder. Default: the nearest folder at or above this one with a rig.toml.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")


def take_ids(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """For shell completion."""
    from rfcapture import Study
    from rfcapture.take import take_id

    try:
        folders = Study.find(context.params.get("study_dir")).take_folders()
    except InputError:
        return []
    return [name for name in map(take_id, folders) if name.startswith(typed)]


def scene_names(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return sorted({name.partition("/")[0] for name in take_ids(context, parameter, typed)})


def takes_or_paths(context: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    return take_ids(context, parameter, typed) or click.Path().shell_complete(
        context, parameter, typed
    )


def echo_json(report: Any) -> None:
    click.echo(json.dumps(report, indent=1, default=plain))


def echo_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned plain columns; no cell is wrapped, cut or read as markup."""
    lines = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        click.secho(text.rstrip(), bold=number == 0)
