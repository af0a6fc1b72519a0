"""rfcalib radars"""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import (
    EXISTING_FILE,
    OUTPUT_FILE,
    echo_json,
    echo_table,
    json_option,
    scene_names,
    study_option,
)

_MEASURED = {"taped": "measured position", "walk and tape": "walk and measured position"}


@click.command("radars")
@click.option(
    "--scene",
    "scenes",
    multiple=True,
    help="Only this scene. Default: all of them.",
    shell_complete=scene_names,
)
@click.option(
    "--reflector",
    metavar="TAKE",
    help="Calibrate one radar's channels instead, from this take of a corner reflector on its "
    "boresight, such as reflector/0001. With --config it is a capture folder or a DCA1000 .bin.",
)
@click.option("--radar", metavar="NAME", help="With --reflector: the radar that faces it.")
@click.option(
    "--range",
    "range_m",
    type=click.FloatRange(0.5, 100),
    metavar="METRES",
    help="With --reflector: its measured distance from the radar.",
)
@click.option("--config", type=EXISTING_FILE, help="With --reflector: the capture's chirp profile.")
@click.option("-o", "--output", type=OUTPUT_FILE, help="With --reflector: the .mat file to write.")
@study_option
@json_option
def command(
    scenes: tuple[str, ...],
    reflector: str | None,
    radar: str | None,
    range_m: float | None,
    config: Path | None,
    output: Path | None,
    study_dir: Path | None,
    as_json: bool,
) -> None:
    """Find each radar's position, axis and time offset.

    It needs a take of one person walking irregularly over the area for about 30 s, and no target.
    A mounting taped into rig.toml is used as a prior. Every other take's echoes are then checked
    against its labels. Each ± is the bound that holds 95 % of cases.
    """
    import rfcalib
    from rfcapture import Study

    if reflector is None:
        if radar or range_m or config or output:
            raise click.UsageError("--radar, --range, --config and -o need --reflector.")
        _echo_study(rfcalib.place_study(Study.find(study_dir), scenes), as_json)
        return
    if range_m is None or output is None or output.suffix.lower() != ".mat" or scenes:
        raise click.UsageError("--reflector needs --range METRES and -o FILE.mat, and no --scene.")
    if config:
        from rfradar import open_capture

        report = rfcalib.calibrate_channels(open_capture(reflector, config), range_m, output)
    else:
        take = Study.find(study_dir).take(reflector)
        report = rfcalib.calibrate_take_channels(take, radar, range_m, output)
    if as_json:
        echo_json(asdict(report))
        return
    click.echo(
        f"Reflector at {report.range_m:.2f} m "
        f"({100 * report.range_bias_m:+.0f} cm from the measured distance), "
        f"{report.prominence_db:.0f} dB above the rest, in {report.frames} frames.\n"
        f"The channels' phases differed by {report.phase_spread_deg:.0f} degrees."
    )
    for note in report.notes:
        click.echo(note)
    click.echo(f"Wrote {output}. Name it as this radar's `calibration` in rig.toml, then record.")


def _echo_study(report: dict[str, Any], as_json: bool) -> None:
    from rfcore.errors import InputError

    if as_json:
        echo_json(report)
    elif takes := report["takes"]:
        rows = [(id_, name, r) for id_, take in takes.items() for name, r in take["radars"].items()]
        mountings = {(takes[id_]["scene"], name, r["placed_by"]): r for id_, name, r in rows}
        echo_table(
            ["scene", "radar", "from", "position, m", "on floor, up", "axis", "tilt", "in heatmap"],
            ([scene, name, *_mounting(r)] for (scene, name, _), r in mountings.items()),
        )
        click.echo()
        echo_table(
            ["take", "radar", "placed by", "time offset", "echo on labels"],
            (
                [id_, name, r["placed_by"] or _MEASURED.get(r["source"], r["source"]), *_checks(r)]
                for id_, name, r in rows
            ),
        )
        notes = [f"{id_}: {note}" for id_, take in takes.items() for note in take["notes"]]
        for note in [*notes, *report["notes"]]:
            click.echo(note)
    if report["refused"]:
        lines = [line for reason in report["refused"].values() for line in reason.splitlines()]
        # Advice that several takes share is given once, after the last of them.
        kept = [x for n, x in enumerate(lines) if x.startswith(" ") or x not in lines[n + 1 :]]
        raise InputError("\n".join(kept))


def _mounting(radar: dict[str, Any]) -> list[str]:
    return [
        radar["source"].replace("walk", radar["placed_by"] or ""),
        " ".join(f"{value:+.3f}" for value in radar["position_m"]),
        f"±{100 * radar['floor_error_m']:.0f}, ±{100 * radar['height_error_m']:.0f} cm",
        " ".join(f"{value:+.3f}" for value in radar["axis"]),
        f"±{math.degrees(radar['axis_error_rad']):.1f}°",
        f"±{100 * radar['mapping_error_m']:.1f} cm",
    ]


def _checks(radar: dict[str, Any]) -> list[str]:
    offset_ms, error_ms = (round(radar[key] / 1e6) for key in ("time_offset_ns", "time_error_ns"))
    return [
        f"{offset_ms:+d} ±{error_ms} ms" if radar["time_error_ns"] else "as recorded",
        "not checked" if radar["on_body"] is None else f"{100 * radar['on_body']:.0f} %",
    ]
