"""`rfcalib board`."""

from pathlib import Path

import click

from rfrig.commands import common


@click.command("board")
@click.option("--distance", metavar="4m", help="How far the cameras are from the board.")
@click.option(
    "--width", type=click.IntRange(160, 20_000), help="Of the pictures, in pixels. Default: 1280."
)
@click.option(
    "--paper",
    type=click.Choice(["a4", "a3", "letter"], case_sensitive=False),
    help="Tile it on sheets of this size. Default: one sheet, for a print shop.",
)
@click.option("--charuco", metavar="8x11", help="A ChArUco board's squares, columns first.")
@click.option("--chessboard", metavar="9x6", help="A chessboard's inner corners.")
@click.option("--square", metavar="24mm", help="The side of a square.")
@click.option("--marker", metavar="18mm", help="The side of a marker. Default: 3/4 of a square.")
@click.option("--dictionary", metavar="4X4_1000", help="The markers' ArUco dictionary.")
@click.option("-o", "--output", type=common.OUTPUT_FILE, default="board.pdf", show_default=True)
@common.study_option
@common.json_option
def command(
    distance: str | None,
    width: int | None,
    paper: str | None,
    output: Path,
    study_dir: Path | None,
    as_json: bool,
    **words: str | None,
) -> None:
    """Write a calibration board as a PDF at true scale.

    In a study it is the board of rig.toml. Elsewhere it is the one that the options describe, or
    a 6x4 ChArUco board sized for --distance.
    """
    from dataclasses import asdict

    import rfcapture
    from rfcalib.cameras.boards.board import parse_board, parse_length
    from rfcalib.cameras.boards.printing import print_board

    if output.suffix.lower() != ".pdf":
        raise click.BadParameter("a board is a .pdf file.", param_hint="-o")
    here = Path.cwd()
    in_study = study_dir or any((d / "rig.toml").is_file() for d in (here, *here.parents))
    printout = print_board(
        output,
        parse_board(**words) if any(words.values()) else None,
        rig=rfcapture.Study.find(study_dir).rig if in_study else None,
        distance_m=parse_length(distance) if distance else None,
        width_px=width,
        paper=paper,
    )
    if as_json:
        common.echo_json({**asdict(printout), "output": output})
        return
    sheets = f"{printout.pages} sheets" if printout.pages > 1 else "one sheet"
    click.echo(
        f"Wrote {output}: a {printout.board}, "
        f"{printout.sheet_m[0]:.2f} x {printout.sheet_m[1]:.2f} m on {sheets}.\n"
        f"Cameras {printout.width_px} pixels wide find it up to about {printout.reach_m:.1f} m.\n"
        "Print it at 100 %, fix it to something flat and stiff, and calibrate with the square's "
        "side as measured on the print."
    )
