"""Chirp profiles from mmwave-cli TOML files, mmWave Studio JSON files and SDK .cfg files."""

import os
from pathlib import Path

from rfcore.errors import InputError
from rfradar.antennas import CASCADE, board_name
from rfradar.config.cascade import read_cli_toml
from rfradar.config.sdk import read_sdk_cfg
from rfradar.config.studio import read_studio_json
from rfradar.config.values import UnusableError
from rfradar.profile import Profile

PROFILES_DIR = Path(__file__).parents[1] / "profiles"


def load_profile(path: str | os.PathLike[str], board: str | None = None) -> Profile:
    """Read a config file. `board` names the antenna layout where the file leaves it open."""
    path = Path(path)
    readers = {".toml": read_cli_toml, ".json": read_studio_json, ".cfg": read_sdk_cfg}
    if path.suffix.lower() not in readers:
        raise InputError(
            f"{path} is not a radar config. Give an mmwave-cli .toml, an mmWave Studio "
            ".mmwave.json or an SDK .cfg file."
        )
    board = board_name(board) if board else None
    try:
        values = readers[path.suffix.lower()](path, board)
    except UnusableError as error:
        raise InputError(f"{path}: {error}") from error
    if board and (board == CASCADE) != (values["board"] == CASCADE):
        raise InputError(f"{path} does not configure a {board}. Check the file and the board.")
    try:
        return Profile(**values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
