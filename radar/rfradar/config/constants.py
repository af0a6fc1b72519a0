"""A small TOML file for a single chip whose settings are known only from a script."""

from pathlib import Path
from typing import Any

from rfcore.errors import suggestion
from rfcore.text import read_toml
from rfradar.antennas import board_name
from rfradar.config.values import Table, UnusableError, as_whole, firing, single_chip

TEMPLATE = """\
start_ghz = 77
slope_mhz_per_us = 60.012
sample_rate_ksps = 4400
samples = 256            # in a chirp
adc_start_us = 6
idle_us = 7
ramp_end_us = 65
transmitters = [1, 3, 2] # of each chirp in a loop, from 1; [[1, 3]] fires two at once
loops = 64               # in a frame
frame_period_ms = 100
# Optional:
# board = "xwr1843boost"
# receivers = [1, 2, 3, 4]
# iq_order = "iiqq"      # mmWave Studio's; the SDK demo's is "qqii"
# lanes = 2              # 4 on an xWR12xx, xWR14xx or AWR2243
# real = false           # true if the samples have no Q
# bits = 16"""
KEYS = tuple(line.lstrip("# ").split()[0] for line in TEMPLATE.splitlines() if " = " in line)
ADVICE = f"If you have only the settings, put them in a file such as radar.toml:\n\n{TEMPLATE}"


def read_constants(path: Path, board: str | None) -> dict[str, Any]:
    try:
        return _values(Table(read_toml(path)), board, path.stem)
    except UnusableError as error:
        raise UnusableError(f"{error} The file should look like this:\n\n{TEMPLATE}") from error


def _values(table: Table, board: str | None, hints: str) -> dict[str, Any]:
    for key in table.content:
        if key not in KEYS:
            raise UnusableError(f"'{key}' is not a setting. {suggestion(key, KEYS)}")
    if not isinstance(real := table.get("real", False), bool):
        raise UnusableError("real must be true or false, without quotes.")
    chirps = [_antennas(entry, "transmitters") for entry in table.items("transmitters")]
    values: dict[str, Any] = firing(
        range(len(chirps)), dict(enumerate(chirps)), table.whole("loops")
    ) | {
        "start_hz": table.number("start_ghz") * 1e9,
        "slope_hz_per_s": table.number("slope_mhz_per_us") * 1e12,
        "sample_rate_hz": table.number("sample_rate_ksps") * 1e3,
        "samples": table.whole("samples"),
        "adc_start_s": table.number("adc_start_us") / 1e6,
        "idle_s": table.number("idle_us") / 1e6,
        "ramp_end_s": table.number("ramp_end_us") / 1e6,
        "frame_period_s": table.number("frame_period_ms") / 1e3,
        "enabled_rx": _antennas(table.get("receivers", [1, 2, 3, 4]), "receivers"),
        "word_order": str(table.get("iq_order", "iiqq")).lower(),
        "real": real,
        "bits": table.whole("bits", 16),
    }
    named = table.get("board", "")
    values |= single_chip(board or (board_name(str(named)) if named else None), hints, values)
    return values | {"lanes": table.whole("lanes", values["lanes"])}


def _antennas(entry: Any, key: str) -> tuple[int, ...]:
    numbers = {as_whole(number, key) for number in (entry if isinstance(entry, list) else [entry])}
    if not isinstance(entry, list) and key == "receivers":
        raise UnusableError("receivers must be a list, such as [1, 2, 3, 4].")
    if not numbers <= {1, 2, 3, 4}:
        raise UnusableError(f"{key} has {entry!r:.40}; antennas count from 1 to 4.")
    return tuple(number - 1 for number in sorted(numbers))
