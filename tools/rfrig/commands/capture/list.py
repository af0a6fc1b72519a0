from pathlib import Path

import click

from rfrig.commands.common import echo_json, echo_table, json_option, study_option, take_ids


@click.command("list")
@click.argument("take", required=False, shell_complete=take_ids)
@click.option("--verify", is_flag=True, help="Also compare every file with its checksum.")
@click.option("--add-rows", is_flag=True, help="Give each take a row to fill in, in takes.csv.")
@study_option
@json_option
def command(
    take: str | None, verify: bool, add_rows: bool, study_dir: Path | None, as_json: bool
) -> None:
    """List the study's takes, or every gap and fault of one TAKE, such as lab1/0002."""
    from dataclasses import asdict

    from rfcapture import Study, listing
    from rfrig.terminal.takes import echo_health

    study = Study.find(study_dir)
    if add_rows:
        listing.add_table_rows(study)
    entries, notes = listing.list_takes(study, take, verify)
    if as_json:
        echo_json({"takes": [asdict(entry) for entry in entries], "notes": notes})
    elif take:
        echo_health(entries[0].health, all_gaps=True)
    else:
        header = ("take", "scene", "seconds", "subject", "activity", "tags", "streams", "state")
        rows = [
            (
                entry.id,
                entry.scene,
                f"{entry.seconds:.1f}",
                entry.subject or "",
                "(board)"
                if entry.board
                else ", ".join(dict.fromkeys(a[0] for a in entry.activities)),
                ", ".join(entry.tags),
                len(entry.health.streams),
                entry.state + ", simulated" * entry.simulated,
            )
            for entry in entries
        ]
        echo_table(header, rows)
        click.echo("".join(f"{note}\n" for note in notes), nl=False)
    if verify and any(entry.damaged_files for entry in entries):
        raise SystemExit(1)
