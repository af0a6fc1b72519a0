"""What `rfcapture check` prints."""

import click

from rfcapture.coordinator.diagnosis import Diagnosis
from rfcapture.coordinator.readiness import RigCheck
from rfrig.commands.common import echo_table


def echo_check(check: RigCheck) -> None:
    rows = []
    for name, device in check.devices.items():
        node = check.nodes[device["node"]]
        clock = "none" if node["clock_error_ns"] is None else f"{node['clock_error_ns'] / 1e6:.2f}"
        rate, free = device["bytes_per_s"] * 60 / 1e9, node["free_bytes"] / 1e9
        rows.append((name, device["node"], f"{rate:.2f}", f"{free:.1f}", clock))
    if rows:
        echo_table(("device", "node", "GB per minute", "GB free", "clock error, ms"), rows)
        click.echo(f"Together: {check.gb_per_minute:.2f} GB per minute")
    for name, radar in check.radars.items():
        velocity = "no velocity with one loop"
        if radar["loops"] > 1:
            velocity = "velocity to ±{max_velocity_m_per_s:.2f} m/s in steps of "
            velocity += "{velocity_bin_m_per_s:.2f}"
        limits = "range to {max_range_m:.1f} m in steps of {range_bin_m:.3f}, " + velocity
        band = f"{radar['start_hz'] / 1e9:.2f} to {radar['end_hz'] / 1e9:.2f} GHz"
        click.echo(
            f"{name}: {band}, {limits.format(**radar)}, {radar['gb_per_minute']:.2f} GB per minute"
        )
    if not check.problems:
        click.secho(f"Ready for a take of {check.seconds:g} s.", fg="green")
        return
    click.secho(f"Not ready: {len(check.problems)} problem(s)", fg="red")
    for problem in check.problems:
        click.echo(f"  - {problem}")


def echo_diagnosis(diagnosis: Diagnosis) -> None:
    for line in diagnosis.lines():
        click.echo(line)
    click.echo(f"The log, which holds no key or password: {diagnosis.log}")
