from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import EXISTING_FILE, echo_json
from rfrig.commands.raw_radar import Span, capture_options, echo_outputs


@click.command("heatmaps")
@capture_options("heatmaps")
@click.option("--calibration", type=EXISTING_FILE, help="TI's channel calibration (.mat).")
@click.option("--keep-static", is_flag=True, help="Subtract nothing: show walls and furniture too.")
@click.option(
    "--background",
    type=click.Path(exists=True, path_type=Path),
    help="Subtract this capture of the empty room, which keeps a person who lies still.",
)
@click.option("--depth", "depth_m", type=Span(), help="Metres. Default: 0:8.")
@click.option("--across", "across_m", type=Span(), help="Metres. Default: -5:5.")
@click.option("--cell", "cell_m", type=float, help="Metres. Default: 0.05.")
@click.option("--loops", default=1, show_default=True, help="Average this many loops in power.")
@click.option("--complex", "complex_values", is_flag=True, help="Store phase as well as magnitude.")
def command(
    path: Path,
    config: Path | None,
    calibration: Path | None,
    background: Path | None,
    board: str | None,
    iq_order: str | None,
    lanes: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Focus raw radar files into near-field heatmaps.

    CAPTURE is a cascade capture folder or a DCA1000 .bin file. By default each heatmap is the
    difference of two adjacent frames, so only what moves is seen. The origin is the centre of
    the array: across runs along it, and depth is the distance from its line.

    \b
    rfdataset heatmaps capture/ --config radar.toml --calibration board.mat -o heatmaps.mp4
    """
    import rfradar

    reading: dict[str, Any] = {"board": board, "iq_order": iq_order, "lanes": lanes}
    capture = rfradar.open_capture(path, config, calibration, **reading)
    room = None
    if background:
        room = rfradar.open_capture(background, capture.profile, calibration, **reading)
    given = {name: value for name, value in settings.items() if value is not None}
    report = rfradar.export_heatmaps(capture, background=room, **given)
    if as_json:
        echo_json(report)
        return
    count, depth, across = report["shape"]
    click.echo(f"Heatmaps: {count} of {depth} x {across} cells. Frames: {report['frames']}.")
    if strongest := report["strongest"]:
        line = "Strongest echo: depth {depth_m:.2f} m, across {across_m:.2f} m, at {time_s:.2f} s."
        click.echo(line.format(**strongest))
    echo_outputs(report)
