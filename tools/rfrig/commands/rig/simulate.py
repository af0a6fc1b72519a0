from pathlib import Path

import click

from rfrig.commands.common import EXISTING_FOLDER, echo_json, echo_table, json_option, study_option

_MOST_NAMES = 1000
_OF_TAKES = ("scenes", "subjects", "takes", "seconds", "corridor", "baffle", "labels", "tags")


def _refuse_other_options(names: tuple[str, ...], like: bool) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if (
            option.name in names
            and context.get_parameter_source(option.name) is not click.core.ParameterSource.DEFAULT
        ):
            raise click.UsageError(f"{option.opts[-1]} is {'not' if like else 'only'} for --like.")


def _names(text: str, pattern: str) -> list[str]:
    """`3` gives three numbered names; `a,b` gives those two."""
    if not text.isdecimal():
        return [name.strip() for name in text.split(",") if name.strip()]
    if int(text) > _MOST_NAMES:
        raise click.BadParameter(f"{text} is more than {_MOST_NAMES} scenes or subjects.")
    return [pattern.format(number + 1) for number in range(int(text))]


@click.command("simulate", context_settings={"show_default": True})
@click.option("--scenes", default="1", help="How many rooms and radar placements, or their names.")
@click.option("--subjects", default="1", help="How many bodies, or their names: s01,s02.")
@click.option("--takes", default=1, type=click.IntRange(1), help="Per subject in each scene.")
@click.option("--seconds", default=30.0, help="The length of each take.")
@click.option(
    "--activity",
    "activities",
    multiple=True,
    help="walk, fast, slow, pockets, limping, bottle, swinging, sit, stand, breathe, wave, "
    "exercise, or an activity of --clips. Repeat it to take several in turn.",
)
@click.option("--clips", type=EXISTING_FOLDER, help="A folder of .npz keypoint clips to perform.")
@click.option("--corridor", is_flag=True, help="Walk towards the first radar and away from it.")
@click.option("--people", default=1, type=click.IntRange(1, 8), help="People in each take.")
@click.option(
    "--effect",
    "effects",
    multiple=True,
    help="fan, curtain, near-wall, interference, drift, operator, stale-channels, uncalibrated, "
    "noise, blur, rolling-shutter, dim or none. Repeat it for several. Without it, a scene's "
    "name draws some.",
)
@click.option("--baffle", is_flag=True, help="Put a board before the radars and tag the takes.")
@click.option(
    "--labels",
    type=click.Choice(["video", "truth"]),
    default="video",
    help="Film the takes, or write the true poses as labels, which is much faster.",
)
@click.option("--tag", "tags", multiple=True, help="Tag the takes.")
@click.option("--seed", default=0, help="Another seed gives other walks.")
@click.option(
    "--like",
    type=EXISTING_FOLDER,
    metavar="STUDY_OR_DATASET",
    help="Write a dataset to pretrain on, with these radars and a new body and room every 7 s.",
)
@click.option("--samples", default=20_000, type=click.IntRange(1, 10**7), help="With --like.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="simulated.zarr",
    help="With --like.",
)
@study_option
@json_option
def command(
    scenes: str,
    subjects: str,
    takes: int,
    seconds: float,
    activities: tuple[str, ...],
    clips: Path | None,
    corridor: bool,
    people: int,
    effects: tuple[str, ...],
    baffle: bool,
    labels: str,
    tags: tuple[str, ...],
    seed: int,
    like: Path | None,
    samples: int,
    output: Path,
    study_dir: Path | None,
    as_json: bool,
) -> None:
    """Add takes to a simulated study in bulk, faster than recording them.

    A scene's name decides its room and where the radars stand, and a subject's name their body.
    """
    _refuse_other_options(_OF_TAKES if like else ("samples", "output"), bool(like))
    if like:
        from rfrig.commands.datasets import echo_report
        from rfrig.sim.bulk import load_clips
        from rfrig.sim.teaching.lessons import Lessons, simulate_like
        from rfrig.sim.teaching.likeness import Likeness

        found = [clip for own in (load_clips(clips) if clips else {}).values() for clip in own]
        lessons = Lessons(samples, found, activities, people, effects or None, seed)
        echo_report(simulate_like(Likeness.of(like), output, lessons), as_json)
        return
    from rfcapture import Study
    from rfrig.sim.bulk import Plan, simulate

    plan = Plan(
        scenes=_names(scenes, "room{}"),
        subjects=_names(subjects, "s{:02d}"),
        takes=takes,
        seconds=seconds,
        activities=activities,
        clips=clips,
        corridor=corridor,
        people=people,
        baffle=baffle,
        true_labels=labels == "truth",
        tags=tags,
        seed=seed,
        effects=effects or None,
    )
    made = [
        {"take": t.id, "subject": t.subject, "activity": t.manifest.activity, "board": t.is_board}
        for t in simulate(Study.find(study_dir), plan)
    ]
    if as_json:
        echo_json({"takes": made})
        return
    rows = [(t["take"], t["subject"] or "", "board" if t["board"] else t["activity"]) for t in made]
    echo_table(("take", "subject", "activity"), rows)
    click.echo("All simulated. Next: rfdataset build --split 80/20")
