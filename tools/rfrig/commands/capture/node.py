from pathlib import Path

import click

from rfrig.commands.common import EXISTING_FILE, EXISTING_FOLDER


@click.command("node")
@click.option(
    "--key",
    "key_file",
    type=EXISTING_FILE,
    help="The node.key of `rfcapture install`, or a study's rig.key. Default: this study's.",
)
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path("~/rfrig-node"),
    show_default=True,
    help="Where takes are kept until they are fetched.",
)
@click.option("--listen", default="0.0.0.0", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=7460, show_default=True)
@click.option(
    "--replay",
    type=EXISTING_FOLDER,
    help="Be a simulated node: emulated devices replay this rendering, on a skewed clock.",
)
def command(
    key_file: Path | None, folder: Path, listen: str, port: int, replay: Path | None
) -> None:
    """Run this host's cameras and radars for the coordinator that has the rig's key."""
    import logging

    from rfcapture import Study
    from rfcapture.keys import KEY_FILE, load_keys
    from rfcapture.node.daemon import quit_on_signals, serve
    from rfrig.wiring import make_node

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    keys = load_keys(key_file or Study.find().root / KEY_FILE)
    node = make_node(folder.name, folder.expanduser().absolute(), replay)

    def announce(bound_port: int) -> None:
        click.echo(f"Keeping takes in {node.folder}, listening on {listen}:{bound_port}")

    serve(node, keys, listen, port, announce, quit_on_signals())
