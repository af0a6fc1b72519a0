"""The four console scripts. Each module under `commands/<group>/` defines one `command`."""

import importlib
import pkgutil
from typing import Any

import click

from rfcore.errors import RigError


class CommandFolder(click.Group):
    """Finds its commands in a package, and turns expected failures into a message."""

    def __init__(self, name: str, folder: str) -> None:
        self.package = importlib.import_module(f"rfrig.commands.{folder}")
        super().__init__(
            name,
            help=self.package.__doc__,
            context_settings={"help_option_names": ["-h", "--help"]},
        )
        click.version_option(package_name="rfrig")(self)
        for module in pkgutil.iter_modules(self.package.__path__):
            self.add_command(
                importlib.import_module(f".{module.name}", self.package.__name__).command
            )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (RigError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_code if isinstance(error, RigError) else 1)


rfcapture = CommandFolder("rfcapture", "capture")
rfcalib = CommandFolder("rfcalib", "calib")
rfdataset = CommandFolder("rfdataset", "dataset")
rfrig = CommandFolder("rfrig", "rig")
PROGRAMS = rfcapture, rfcalib, rfdataset, rfrig
