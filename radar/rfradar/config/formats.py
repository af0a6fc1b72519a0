"""The config formats: how each is recognised and read, and which of them goes with a recording."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rfcore.errors import InputError
from rfradar.config.cascade import read_cli_toml
from rfradar.config.constants import ADVICE, read_constants
from rfradar.config.sdk import read_sdk_cfg
from rfradar.config.studio import read_studio_json
from rfradar.config.studio_log import read_studio_log
from rfradar.config.studio_xml import read_studio_xml

LOG_ENDING = "_logfile.txt"
_HEAD_BYTES = 1 << 18
_SCRIPT = (
    "is a script, whose values are known only when it runs. Give the *_LogFile.txt that mmWave "
    "Studio wrote beside the capture."
)


@dataclass(frozen=True)
class ConfigFormat:
    suffixes: tuple[str, ...]
    mark: str  # a pattern in every such file
    read: Callable[[Path, str | None], dict[str, Any]]  # a profile's fields, given the user's board
    rank: int = 0  # beside a recording, the lowest is used

    def has(self, path: Path) -> bool:
        if path.suffix.lower() not in self.suffixes or not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(re.search(self.mark.encode(), file.read(_HEAD_BYTES), re.I | re.M))


CLI_TOML = ConfigFormat((".toml",), r"\bmimo[.\]]", read_cli_toml)
CONSTANTS = ConfigFormat((".toml",), r"\bslope_mhz_per_us\b", read_constants)
STUDIO_JSON = ConfigFormat((".json",), r'"mmWaveDevices"', read_studio_json)
SDK_CFG = ConfigFormat((".cfg", ".txt"), r"^[ \t]*frameCfg\b", read_sdk_cfg)
STUDIO_LOG = ConfigFormat((".txt", ".log"), r"API:\w+,", read_studio_log, rank=1)
STUDIO_XML = ConfigFormat((".xml",), r"<apiname_profile_cfg>", read_studio_xml, rank=2)
FORMATS = (CLI_TOML, CONSTANTS, STUDIO_JSON, SDK_CFG, STUDIO_LOG, STUDIO_XML)


def format_of(path: Path) -> ConfigFormat:
    """The format whose mark the file has, or else the last for its suffix, to say what it lacks."""
    if fitting := [one for one in FORMATS if path.suffix.lower() in one.suffixes]:
        return next((one for one in fitting if one.has(path)), fitting[-1])
    if path.suffix.lower() == ".lua":
        raise InputError(f"{path} {_SCRIPT} {ADVICE}")
    raise InputError(
        f"{path} is not a radar config. Give mmWave Studio's *_LogFile.txt, .mmwave.json or .xml, "
        f"an SDK .cfg or an mmwave-cli .toml. {ADVICE}"
    )


def config_beside(folder: Path, names: Sequence[str], formats: Sequence[ConfigFormat]) -> Path:
    """The log of the recording that has one of `names`, or else the one config in its folder."""
    files = sorted(folder.iterdir())
    found = {file: one for file in files for one in formats if one.has(file)}
    by_name = {file.name.lower(): file for file in found}
    for name in names:
        if own := by_name.get(name.lower() + LOG_ENDING):
            return own
    # A log that is named after another recording says nothing about this one.
    others = {re.sub(r"(_raw)?_\d+$", "", f.stem.lower()) for f in files if f.suffix == ".bin"}
    others |= {file.stem.lower() for file in files if file.suffix == ".bin"}
    found = {
        f: v for f, v in found.items() if f.name.lower().removesuffix(LOG_ENDING) not in others
    }
    best = [f for f, one in found.items() if one.rank == min(v.rank for v in found.values())]
    if len(best) == 1:
        return best[0]
    lacking = (
        f"Raw files do not hold their chirp profile, and {folder} has {len(best)} config files"
    )
    if best:
        listed = ", ".join(file.name for file in best[:5])
        raise InputError(
            f"{lacking}: {listed}. Name the one that this was recorded with (--config)."
        )
    scripts = [f" {file.name} {_SCRIPT}" for file in files if file.suffix.lower() == ".lua"]
    raise InputError(
        f"{lacking}. Name the one that this was recorded with (--config).{''.join(scripts[:1])} "
        f"{ADVICE}"
    )
