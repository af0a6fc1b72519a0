from pathlib import Path

import click


@click.command("init")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option("--simulated", is_flag=True, help="A rig that needs no hardware.")
@click.option(
    "--preset",
    type=click.Choice(["cascade", "single-chip", "point-cloud", "two-chips"], case_sensitive=False),
    default="cascade",
    show_default=True,
    help="Two cascade radars and 13 cameras; or three webcams and one chip with a DCA1000 "
    "(single-chip), one on USB alone (point-cloud), or two xWR1843 with a DCA1000 each.",
)
@click.option(
    "--radar-board",
    metavar="NAME",
    help="Of a preset with one chip: iwr6843isk (default), iwr6843ods, iwr6843aop, xwr1843boost "
    "or xwr1642boost.",
)
@click.option("--cameras", type=int, help="Another number of cameras.")
@click.option(
    "--profile",
    type=click.Choice(["full", "light", "one-loop", "activity"], case_sensitive=False),
    help="The cascades' chirp profile. Default: full, or light on a simulated rig.",
)
@click.option("--new-key", is_flag=True, help="Only replace the key of the study in FOLDER.")
def command(
    folder: Path,
    simulated: bool,
    preset: str,
    cameras: int | None,
    profile: str | None,
    radar_board: str | None,
    new_key: bool,
) -> None:
    """Start a study in FOLDER (default: here): rig.toml, takes.csv and the rig's key."""
    from rfcapture import Study, create_study
    from rfcapture.keys import KEY_FILE, create_keys

    if new_key:
        path = Study.find(folder).root / KEY_FILE
        path.unlink(missing_ok=True)
        create_keys(path)
        click.echo(f"Wrote {path}. Give it to the nodes with: rfcapture install")
        return
    study = create_study(folder, preset, simulated, cameras, profile, radar_board)
    kind = "simulated " if simulated else ""
    click.echo(
        f"Wrote {study.root / 'rig.toml'}: a {kind}rig of {len(study.rig.radars)} radar(s) "
        f"and {len(study.rig.cameras)} camera(s)."
    )
    if simulated:
        click.echo("Next: rfcapture record --scene lab1 --board")
    else:
        click.echo("Next: fill in its empty hosts and devices, then run: rfcapture check")
        click.echo("For files that you already have, go straight to: rfcapture import")
