"""The .cfg file of the mmWave SDK's demo firmware."""

from pathlib import Path
from typing import Any

from rfcore.text import read_text
from rfradar.config.values import (
    UnusableError,
    as_number,
    as_whole,
    chirp_span,
    common,
    firing_order,
    mask_bits,
    refuse_variation,
    sample_format,
    single_chip,
    unsupported,
)


class _Commands:
    """The lines of a .cfg file by command, with their arguments as text."""

    def __init__(self, text: str) -> None:
        self.lines: dict[str, list[list[str]]] = {}
        for line in text.splitlines():
            if words := line.partition("%")[0].partition("#")[0].split():
                self.lines.setdefault(words[0].casefold(), []).append(words[1:])

    def all(self, command: str, count: int) -> list[list[float]]:
        lines = self.lines.get(command.casefold(), [])
        for words in lines:
            if len(words) < count:
                raise UnusableError(f"{command} has {len(words)} arguments and needs {count}.")
        return [[as_number(word, f"an argument of {command}") for word in words] for words in lines]

    def last(self, command: str, count: int, default: list[float] | None = None) -> list[float]:
        if found := self.all(command, count):
            return found[-1]
        if default is None:
            raise UnusableError(f"there is no {command} line. Give the file sent to the radar.")
        return default


def _refuse_unsupported_modes(commands: _Commands) -> None:
    if commands.all("chirpComnCfg", 0):
        raise unsupported("the xWRL grammar (chirpComnCfg)", "Give a file with profileCfg.")
    if (mode := commands.last("dfeDataOutputMode", 1, [1])[0]) != 1:
        feature = "continuous chirping" if mode == 2 else "the advanced frame mode"
        raise unsupported(f"{feature} (dfeDataOutputMode {mode:g})", "Use mode 1.")
    if commands.last("bpmCfg", 3, [0, 0, 0])[-3]:
        raise unsupported("binary phase modulation (bpmCfg)", "Fire one transmitter per chirp.")
    _, header, data_format, software, *_ = commands.last("lvdsStreamCfg", 4, [-1, 0, 1, 0])
    if header or software or data_format > 1:
        feature = "the LVDS header" if header else "LVDS data other than ADC samples"
        raise unsupported(f"{feature} (lvdsStreamCfg)", "Record with: lvdsStreamCfg -1 0 1 0")


def read_sdk_cfg(path: Path, board: str | None) -> dict[str, Any]:
    text = read_text(path)
    commands = _Commands(text)
    _refuse_unsupported_modes(commands)
    frame = commands.last("frameCfg", 7)
    slots = chirp_span(as_whole(frame[0], "frameCfg"), as_whole(frame[1], "frameCfg"))
    chirps = {
        slot: line
        for line in commands.all("chirpCfg", 8)
        for slot in chirp_span(int(line[0]), int(line[1]))
        if slot in slots
    }
    transmitters = firing_order(slots, {k: mask_bits(int(line[7])) for k, line in chirps.items()})
    refuse_variation(value for line in chirps.values() for value in line[3:7])
    profile_id = common((line[2] for line in chirps.values()), "profile")
    chirp = {line[0]: line for line in commands.all("profileCfg", 14)}.get(profile_id)
    if chirp is None:
        raise UnusableError(f"there is no profileCfg {profile_id:g}, which the chirps use.")
    # Counted from the end, since xWR14xx files have no subframe argument.
    buffer = commands.last("adcbufCfg", 4, [])
    bias_m, *gains = commands.last("compRangeBiasAndRxChanPhase", 1, [0.0])
    bits_code, format_code, *_ = commands.last("adcCfg", 2, [2, 1])
    headers = [line for line in text.casefold().splitlines() if "platform:" in line]
    hints = " ".join([path.stem, *headers])
    values = single_chip(board, hints, chirp[1] * 1e9, transmitters)
    if buffer:  # interleaving puts each receiver on a lane of its own
        values["lanes"] = 2 if buffer[-2] else 4
    return values | {
        "start_hz": chirp[1] * 1e9,
        "slope_hz_per_s": chirp[7] * 1e12,
        "sample_rate_hz": chirp[10] * 1e3,
        "samples": as_whole(chirp[9], "the sample count of profileCfg"),
        "adc_start_s": chirp[3] / 1e6,
        "idle_s": chirp[2] / 1e6,
        "ramp_end_s": chirp[4] / 1e6,
        "loops": as_whole(frame[2], "the loop count of frameCfg"),
        "frame_period_s": frame[-3] / 1e3,  # an AWR294x has one more argument before it
        "transmitters": transmitters,
        "enabled_rx": mask_bits(int(commands.last("channelCfg", 2)[0])),
        **sample_format(int(bits_code), int(format_code)),
        "word_order": "qqii" if buffer and buffer[-3] and values["lanes"] == 2 else "iiqq",
        "range_bias_m": bias_m,
        # Plain ones and minus ones are TI's placeholders, often copied from another board.
        "measured_gain": () if set(gains) <= {0, 1, -1} else tuple(gains),
    }
