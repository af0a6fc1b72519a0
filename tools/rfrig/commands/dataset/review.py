from pathlib import Path

import click

from rfrig.commands.common import EXISTING_FOLDER, study_option, take_ids
from rfrig.commands.watching import listen_option


@click.command("review")
@click.argument("take", required=False, shell_complete=take_ids)
@click.option(
    "--at",
    "at_s",
    type=click.FloatRange(0, 1e6),
    metavar="SECONDS",
    help="Begin at this time of TAKE.",
)
@click.option("--sample", type=click.IntRange(0), help="Begin at this sample of the dataset.")
@click.option("--run", type=EXISTING_FOLDER, help="Show this run's poses beside the labels.")
@listen_option
@study_option
def command(
    take: str | None,
    at_s: float | None,
    sample: int | None,
    run: Path | None,
    listen: str | None,
    study_dir: Path | None,
) -> None:
    """Look at any sample in a browser, with every camera and radar, and mark what is wrong.

    It begins at the study's worst label, or at a TAKE such as lab1/2. Marks go to takes.csv, and
    the next `rfdataset build` applies them. It runs until Ctrl-C.
    """
    import time
    from contextlib import suppress
    from urllib.parse import urlencode

    from rfcapture import Study
    from rfrig.review.page import Review, serve_review

    if (at_s is not None and not take) or (take and sample is not None):
        raise click.UsageError("Give a TAKE, perhaps with --at, or else --sample.")
    study = Study.find(study_dir)
    review, start = Review(study), {}
    if take:
        start = {"take": review.named("/".join(Path(take).parts[-2:])).id, "at_s": at_s or 0}
    elif sample is not None:
        start = review.find({"sample": sample})
    if run:
        review.predict(run.resolve())
    with serve_review(review, study, listen) as url, suppress(KeyboardInterrupt):
        link = f"{url}#{urlencode(start, safe='/')}" if start else url
        click.echo(f"Review page, for whoever has this link: {link}")
        click.echo("It can change takes.csv. End it with Ctrl-C.", err=True)
        while True:
            time.sleep(1)  # on Windows, Ctrl-C would not end a wait on a lock
