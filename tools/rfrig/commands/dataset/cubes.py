from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import echo_json
from rfrig.commands.raw_radar import capture_options, echo_outputs


@click.command("cubes")
@capture_options("cubes")
@click.option("--max-range", "max_range_m", type=float, help="Keep ranges up to this, in metres.")
@click.option("--per-antenna", is_flag=True, help="A cube for each antenna, not their mean power.")
@click.option("--remove-static", is_flag=True, help="Remove what does not move within a frame.")
def command(
    path: Path,
    config: Path | None,
    board: str | None,
    iq_order: str | None,
    lanes: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Turn raw radar files into a time-range-Doppler cube.

    CAPTURE is a cascade capture folder or a DCA1000 .bin file. The cube is in dB, and a positive
    velocity recedes. Its three projections and the micro-Doppler spectrogram come with it.

    \b
    rfdataset cubes adc_data.bin --config radar.cfg -o cubes.npz -o cubes.png
    """
    import rfradar

    capture = rfradar.open_capture(path, config, board=board, iq_order=iq_order, lanes=lanes)
    report = rfradar.export_cubes(capture, **settings)
    if as_json:
        echo_json(report)
        return
    click.echo(
        f"Cube: {' x '.join(map(str, report['shape']))}, in bins of {report['range_bin_m']:.4f} m "
        f"and {report['velocity_bin_m_per_s']:.3f} m/s. "
        f"Speeds over {report['max_velocity_m_per_s']:.1f} m/s alias."
    )
    if mover := report["strongest_mover"]:
        click.echo("Strongest mover: {range_m:.2f} m, {velocity_m_per_s:+.2f} m/s.".format(**mover))
    echo_outputs(report)
