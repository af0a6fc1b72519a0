"""`rfcalib cameras`."""

from pathlib import Path
from typing import Any

import click

from rfrig.commands import common


@click.command("cameras")
@click.argument("folder", type=common.EXISTING_FOLDER, required=False)
@click.option("--charuco", metavar="8x11", help="A ChArUco board's squares, columns first.")
@click.option("--chessboard", metavar="9x6", help="A chessboard's inner corners.")
@click.option("--square", metavar="24mm", help="The side of a square, measured on the print.")
@click.option("--marker", metavar="18mm", help="The side of a marker. Default: 3/4 of a square.")
@click.option("--dictionary", metavar="4X4_1000", help="The markers' ArUco dictionary.")
@click.option("--fisheye/--pinhole", default=None, help="Default: recognised for each camera.")
@click.option("--lenses-only", is_flag=True, help="Measure lenses from close-ups; no positions.")
@click.option(
    "--lenses", type=common.EXISTING_FILE, multiple=True, help="Reuse this calibration's lenses."
)
@click.option(
    "--update",
    "previous",
    type=common.EXISTING_FILE,
    help="Keep this calibration, and place only the cameras that moved.",
)
@click.option(
    "-o", "--output", type=common.OUTPUT_FILE, help="Default: cameras.toml, or lenses.toml."
)
@click.option(
    "--relocate", metavar="CAMERA", multiple=True, help="Place this moved camera from --take."
)
@click.option(
    "--take",
    metavar="ID",
    help="A take of one person, as lab2/0005: no board is needed.",
    shell_complete=common.take_ids,
)
@common.study_option
@common.json_option
def command(
    folder: Path | None,
    output: Path | None,
    relocate: tuple[str, ...],
    take: str | None,
    study_dir: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Calibrate the cameras from a waved board.

    Without FOLDER, from the study's --board takes and the board in its rig.toml. FOLDER holds one
    video, or one folder of images, per camera. Inverted, legacy and mirrored ChArUco boards are
    recognised. End with the board lying on the floor: it sets the origin.
    """
    import rfcalib
    from rfcalib.cameras.boards.board import parse_board

    if output and output.suffix.lower() != ".toml":
        raise click.BadParameter("a calibration is a .toml file.", param_hint="-o")
    if bool(relocate) != bool(take) or (take and folder):
        raise click.UsageError("--relocate and --take go together, in a study.")
    if folder is None:
        import rfcapture

        if any(options.values()) or options["fisheye"] is not None:
            raise click.UsageError("These options need a FOLDER; a study's board is in rig.toml.")
        study = rfcapture.Study.find(study_dir)
        if take:
            calibration = rfcalib.relocate_in_study(study, study.take(take), relocate)
        else:
            calibration = rfcalib.calibrate_study(study)
        if output:
            calibration.save(output)
        output = output or study.calibration_dir / "cameras.toml"
    else:
        words = [
            options.pop(k) for k in ("charuco", "chessboard", "square", "marker", "dictionary")
        ]
        board = parse_board(*words) if any(words) else None
        calibration = rfcalib.calibrate_folder(folder, board, **options)
        output = output or Path("lenses.toml" if calibration.world == "none" else "cameras.toml")
        calibration.save(output)
    if as_json:
        common.echo_json({**calibration.report(), "output": output})
    else:
        _echo(calibration.report(), output)


def _echo(report: dict[str, Any], output: Path) -> None:
    click.echo(f"{report['source']}: {report['board'] or 'a person, no board'}")
    common.echo_table(
        ["camera", "views", "RMS px", "coverage", "tilt", "focal length px", "position m"],
        map(_row, report["cameras"]),
    )
    for note in report["notes"]:
        click.echo(note)
    click.echo(f"Wrote {output}")


def _row(camera: dict[str, Any]) -> list[str]:
    def deviation(key: str, digits: int) -> str:
        return f" ± {max(camera[key], 10**-digits):.{digits}f}" if camera.get(key) else ""

    seen = "views" in camera
    position = " ".join(f"{value:6.3f}" for value in camera.get("centre_m", ()))
    return [
        camera["name"] + " (fisheye)" * camera["fisheye"],
        str(camera.get("views", 0)),
        f"{camera['rms_px']:.2f}" if seen else "-",
        f"{camera['coverage']:.0%}" if seen else "-",
        f"{camera['tilt_deg']:.0f}°" if seen else "-",
        f"{camera['focal_px']:.1f}{deviation('focal_sigma_px', 1)}",
        position + deviation("position_sigma_m", 4) or "-",
    ]
