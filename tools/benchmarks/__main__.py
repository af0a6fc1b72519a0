"""Run each benchmark in a process of its own and print its figures."""

import importlib
import multiprocessing
import pkgutil
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import click

from rfcore.files import write_json
from rfcore.text import read_json
from tools.benchmarks.harness import LONG, QUICK, Benchmark, Figure

RESULTS = Path("bench-results")


def show(figure: Figure) -> None:
    notes = "".join(f"  [{note}]" for note in (figure.verdict, figure.beside) if note)
    click.echo(f"  {figure.work}: {figure.value:.4g} {figure.unit}{notes}")


def measure(function: Benchmark, result: Path) -> None:
    start, figures = time.perf_counter(), []
    with tempfile.TemporaryDirectory(prefix="rfrig-bench-") as scratch:
        for figure in function(Path(scratch)):
            show(figure)
            figures.append(asdict(figure))
    write_json(result, {"figures": figures})
    click.echo(f"  ({time.perf_counter() - start:.0f} s)")


@click.command()
@click.argument("names", nargs=-1)
@click.option("--long", is_flag=True, help="Run the soaks, skipping those in bench-results/long.")
def main(names: tuple[str, ...], long: bool) -> None:
    """Run the benchmarks whose name starts with one of NAMES, or all of them.

    Without --long, the long ones only print what they have stored.
    """
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name.startswith("bench_"):
            importlib.import_module(f"tools.benchmarks.{module.name}")
    failed = []
    for name, function in (LONG if long else QUICK | LONG).items():
        if not name.startswith(names or ""):
            continue
        result = RESULTS / ("long" if name in LONG else "quick") / f"{name}.json"
        if name in LONG and result.exists():
            click.echo(f"{name}, as stored by `make bench-long` in {result}")
            for figure in read_json(result)["figures"]:
                show(Figure(**figure))
            continue
        click.echo(name)
        if name in LONG and not long:
            click.echo("  Not measured yet: `make bench-long` does that.")
            continue
        process = multiprocessing.Process(target=measure, args=(function, result))
        process.start()
        process.join()
        if process.exitcode:
            failed.append(name)
    if failed:
        sys.exit(f"Did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
