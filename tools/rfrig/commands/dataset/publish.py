from pathlib import Path

import click

from rfrig.commands.common import echo_json, json_option, study_option


@click.command("publish")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="The release's folder, which also names it. Without it, nothing is written.",
)
@click.option("--licence", "--license", "licence", metavar="ID", help="Such as CC-BY-4.0.")
@click.option(
    "--author",
    "authors",
    multiple=True,
    metavar="NAME",
    help="As 'Family, Given', or a group's name. Repeat it for several.",
)
@click.option("--sample", is_flag=True, help="Keep only a few MB, from each split.")
@study_option
@json_option
def command(
    output: Path | None,
    licence: str | None,
    authors: tuple[str, ...],
    sample: bool,
    study_dir: Path | None,
    as_json: bool,
) -> None:
    """Write a release: the people whose consent is yes in subjects.csv, under pseudonyms.

    It holds the dataset, a card, a licence, a citation, Croissant metadata and checksums, and no
    name, note, host, path or date. The command also says which earlier releases and runs hold
    someone whose consent is not yes.
    """
    import rfdataset

    result = rfdataset.publish(study_dir, output, licence, authors=authors, sample=sample)
    if as_json:
        echo_json(vars(result))
        return
    verb = "Published" if result.folder else "Would be published"
    click.echo(f"{verb}: {', '.join(result.published) or 'nobody'}")
    if result.withheld:
        click.echo(f"Without consent, and left out: {', '.join(result.withheld)}")
    for name, places in result.holders.items():
        click.echo(f"{name} does not consent, and is held by:")
        for place in places:
            click.echo(f"  - {place}")
    for note in result.notes:
        click.echo(f"Note: {note}")
    if result.folder:
        click.echo(f"Your own words, published as typed: {', '.join(result.own_words)}")
        click.echo(f"Wrote {result.samples:,} samples to {result.folder}. Read its README.md.")
        click.echo("release-key.json in the study links names to pseudonyms. Keep it private.")
