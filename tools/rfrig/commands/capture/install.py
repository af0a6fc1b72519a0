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

    Each host needs a 64-bit system with Python 3.11, an ssh login by key, and sudo. If sudo wants
    a password, you are asked for it once.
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
    if locked := [name for name, why in failed.items() if why.endswith(install.NEEDS_PASSWORD)]:
        password = click.prompt(f"sudo's password on {', '.join(locked)}", hide_input=True)
        failed = {name: why for name, why in failed.items() if name not in locked}
        failed |= install.install_nodes(study, locked, password)
    failed |= install.silent_nodes(study, [name for name in names if name not in failed])
    click.echo(f"Installed {len(names) - len(failed)} of {len(names)} node(s).")
    if failed:
        lines = [f"  - {name}: {reason}" for name, reason in failed.items()]
        step = f"Mend that, then run: rfcapture install {' '.join(failed)}"
        raise RigError("\n".join(["These failed:", *lines, step]))
    click.echo("Next: rfcapture check")
