from pathlib import Path

import click

from rfrig.commands.common import study_option


@click.command("install")
@click.argument("nodes", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Contact no host: write one archive per node here, to unpack and `sudo sh install.sh`.",
)
@study_option
def command(nodes: tuple[str, ...], output: Path | None, study_dir: Path | None) -> None:
    """Put the software, the key and a systemd unit on the NODES' hosts (default: all), over ssh.

    Each host needs Python 3.11, a login without a password prompt, and sudo.
    """
    from rfcapture import Study
    from rfcore.errors import RigError
    from rfrig import install

    study = Study.find(study_dir)
    names = install.remote_nodes(study.rig, nodes)
    if output:
        click.echo(
            "\n".join(f"Wrote {path}" for path in install.save_archives(study, names, output))
        )
        return
    failed = install.install_nodes(study, names)
    click.echo(f"Installed {len(names) - len(failed)} of {len(names)} node(s).")
    if failed:
        lines = [f"  - {name}: {reason}" for name, reason in failed.items()]
        step = f"Check `ssh HOST sudo -n true`, then run: rfcapture install {' '.join(failed)}"
        raise RigError("\n".join(["These failed:", *lines, step]))
    click.echo("Next: rfcapture check")
