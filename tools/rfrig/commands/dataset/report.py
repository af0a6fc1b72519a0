from functools import partial
from pathlib import Path

import click

from rfrig.commands.common import OUTPUT_FILE, echo_json, json_option, study_option, takes_or_paths

_SHOWN = 3  # findings that share a remedy
_GROUPS = 20  # remedies


@click.command("report")
@click.argument("what", required=False, metavar="[TAKE|DATASET]", shell_complete=takes_or_paths)
@click.option("-o", "--output", type=OUTPUT_FILE, help="The HTML file. Default: in reports/.")
@click.option("--images", is_flag=True, help="Include camera images, which show people.")
@study_option
@json_option
def command(
    what: str | None, output: Path | None, images: bool, study_dir: Path | None, as_json: bool
) -> None:
    """Write one HTML file with a verdict on a TAKE, such as lab1/2, or on a DATASET.

    The default is the study's dataset. A take is calibrated and labelled first, if need be.
    """
    from rfcapture import Study
    from rfrig.report.writing import report_dataset, report_take

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{output} must end in .html.", param_hint="--output")
    if what and (Path(what).suffix == ".zarr" or Path(what, "zarr.json").is_file()):
        report = report_dataset(Path(what), output, images)
    elif what:
        study = Study.find(study_dir)
        take = study.take("/".join(Path(what).parts[-2:]))
        report = report_take(study, take, output, images, partial(click.echo, err=as_json))
    else:
        report = report_dataset(Study.find(study_dir).dataset_path, output, images)
    if as_json:
        echo_json(report)
        return
    if report["record_again"]:
        click.secho(f"Record this again? {report['record_again']}.", bold=True)
    for group in report["findings"][:_GROUPS]:
        for found in group["found"][:_SHOWN]:
            click.echo(f"{group['level'].capitalize()}: {found}")
        more = len(group["found"]) - _SHOWN
        click.echo(f"  {f'And {more} more. ' if more > 0 else ''}{group['advice']}")
    if rest := report["findings"][_GROUPS:]:
        click.echo(f"The report has {len(rest)} more.")
    click.secho(f"Verdict: {report['verdict']}. Open {report['path']}", bold=True)
