"""Reading text, TOML and JSON files that people edit."""

import json
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from rfcore.errors import InputError

MAX_TEXT_BYTES = 64 << 20
MAX_DATA_BYTES = 1 << 30  # of a text file that a program wrote: points, poses or keypoints


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    try:
        if (size := path.stat().st_size) > most_bytes:
            raise InputError(
                f"{path} has {size:,} bytes; such a file may have {most_bytes:,}. "
                "Check that it is the right file."
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:  # also a number of thousands of digits
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def read_any_json(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> Any:
    try:
        return json.loads(read_text(path, most_bytes))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def read_json(path: Path) -> dict[str, Any]:
    content = read_any_json(path)
    if not isinstance(content, dict):
        raise InputError(f"{path} holds a JSON {type(content).__name__}; an object is needed.")
    return content


def name_key(name: str) -> str:
    """What two spellings of one name share: `Cam_01`, `cam-01` and `cam01` give `cam01`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))
