"""Chirp profiles from the files of mmWave Studio, the SDK's demos and mmwave-cli."""

import os
from pathlib import Path

from rfcore.errors import InputError
from rfradar.antennas import CASCADE, board_name
from rfradar.config.formats import format_of
from rfradar.config.values import UnusableError
from rfradar.profile import Profile

PROFILES_DIR = Path(__file__).parents[1] / "profiles"


def load_profile(path: str | os.PathLike[str], board: str | None = None) -> Profile:
    """Read a config file. `board` names the antenna layout where the file leaves it open.

    Args:
        path: A config of mmWave Studio, the SDK or mmwave-cli, or a TOML file of constants.
        board: Such as `iwr6843ods`.

    Returns:
        The chirp profile.

    Examples:
        >>> rfradar.load_profile(rfradar.PROFILES_DIR / "cascade-77.toml").range_bin_m
    """
    path = Path(path)
    board = board_name(board) if board else None
    try:
        values = format_of(path).read(path, board)
    except UnusableError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if board and (board == CASCADE) != (values["board"] == CASCADE):
        raise InputError(f"{path} does not configure a {board}. Check the file and the board.")
    try:
        return Profile(**values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
