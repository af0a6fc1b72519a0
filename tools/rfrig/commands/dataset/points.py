from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import EXISTING_FILE, OUTPUT_FILE, echo_json
from rfrig.commands.raw_radar import capture_options, echo_outputs


@click.command("points")
@capture_options(None)
@click.option("-o", "--output", type=OUTPUT_FILE, default="points.csv", show_default=True)
@click.option("--calibration", type=EXISTING_FILE, help="TI's channel calibration (.mat).")
@click.option("--keep-static", is_flag=True, help="Find walls and furniture too.")
def command(
    path: Path,
    config: Path | None,
    calibration: Path | None,
    board: str | None,
    iq_order: str | None,
    lanes: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Find the points that move in raw radar files, and write a row for each.

    CAPTURE is a cascade capture folder or a DCA1000 .bin file. x runs along the array, y ahead and
    z up; z is 0 if all antennas are at one height. A positive velocity recedes.

    \b
    rfdataset points adc_data.bin --config radar.cfg -o points.csv
    """
    import rfradar

    reading: dict[str, Any] = {"board": board, "iq_order": iq_order, "lanes": lanes}
    capture = rfradar.open_capture(path, config, calibration, **reading)
    report = rfradar.export_points(capture, **settings)
    if as_json:
        echo_json(report)
        return
    click.echo(f"Points: {report['points']:,} in {report['frames']:,} frames.")
    echo_outputs(report)
