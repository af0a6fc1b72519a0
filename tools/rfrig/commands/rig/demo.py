import importlib.util
import itertools
import subprocess
import sys
import time
from pathlib import Path

import click

CHAIN = (
    "rfcapture init --simulated",
    "rfcapture record --scene lab1 --board",
    "rfcalib cameras",
    "rfcapture record --scene lab1",
    "rfdataset build --split 80/20",
    "rfdataset train-reference",
)
_QUICK = {CHAIN[1]: "--seconds 8", CHAIN[3]: "--seconds 20", CHAIN[5]: "--minutes 0.1"}


@click.command("demo")
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--quick", is_flag=True, help="Shorter takes and less training, in half the time.")
def command(folder: Path | None, quick: bool) -> None:
    """Record, calibrate, build and train on the simulated rig, in a new FOLDER.

    The default FOLDER is demo, then demo-2 and so on. It takes a few minutes and 2 GB of disk.
    """
    from rfcore.errors import InputError, missing_extra

    for package in ("torch", "safetensors"):  # needed only at the end, minutes from now
        if not importlib.util.find_spec(package):
            raise missing_extra(package, "train")
    if folder is None:
        names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
        folder = next(path for path in map(Path, names) if not path.exists())
    elif folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder for the demo.")
    folder.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    for usual in CHAIN:
        line = f"{usual} {_QUICK[usual]}" if quick and usual in _QUICK else usual
        click.secho(f"\n$ {line}", bold=True)
        program, *words = line.split()
        # Through this interpreter, since its scripts need not be on the PATH.
        entry = f"from rfrig.cli import {program}; {program}(prog_name='{program}')"
        if code := subprocess.call([sys.executable, "-c", entry, *words], cwd=folder):
            sys.exit(code)

    from rfcapture import Study
    from rfrig.overview import draw_overview

    picture = draw_overview(Study.find(folder))
    click.echo(
        f"\nDone in {time.monotonic() - started:.0f} s. Everything in {folder} is simulated."
    )
    click.echo(f"Look at {picture}")
