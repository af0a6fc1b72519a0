"""The .cfg file of the mmWave SDK's demo firmware."""

from pathlib import Path
from typing import Any

from rfcore.text import read_text
from rfradar.config.commands import Commands
from rfradar.config.low_power import low_power_values
from rfradar.config.values import (
    UnusableError,
    as_whole,
    chirp_span,
    common,
    firing,
    mask_bits,
    refuse_variation,
    sample_format,
    single_chip,
    unsupported,
    with_phase_shifts,
)

_PLAIN_LVDS = [-1.0, 0, 1, 0]


def _refuse_unsupported_modes(commands: Commands) -> None:
    if (mode := commands.last("dfeDataOutputMode", 1, [1])[0]) != 1:
        feature = "continuous chirping" if mode == 2 else "the advanced frame mode"
        raise unsupported(f"{feature} (dfeDataOutputMode {mode:g})", "Use mode 1.")
    _, header, data_format, software, *_ = commands.last("lvdsStreamCfg", 4, _PLAIN_LVDS)
    if data_format > 1 or (software and not header):
        raise unsupported(
            "LVDS data other than ADC samples (lvdsStreamCfg)",
            "Record with: lvdsStreamCfg -1 0 1 0",
        )


def _firing(commands: Commands, slots: range, masks: dict[int, int], loops: int) -> dict[str, Any]:
    fired = {slot: mask_bits(mask) for slot, mask in masks.items()}
    # The demo inverts the second transmitter in the second chirp that bpmCfg names.
    enabled, _, second = commands.last("bpmCfg", 3, [0, 0, 0])[-3:]
    inverted = {int(second): fired.get(int(second), ())[-1:]} if enabled else {}
    values = firing(slots, fired, loops, inverted)
    if enabled and "bpm_chirps" not in values:
        raise unsupported(
            "binary phase modulation (bpmCfg) of chirps that do not both fire two transmitters",
            "Give the file that the radar really ran.",
        )
    ddm = [name for name in commands.lines if "ddm" in name]
    # An AWR294x's TDM demo accepts that line too, and ignores it.
    return with_phase_shifts(values, ddm[0]) if ddm and "together" in values else values


def read_sdk_cfg(path: Path, board: str | None) -> dict[str, Any]:
    text = read_text(path)
    commands = Commands(text)
    if commands.has("chirpComnCfg"):
        return low_power_values(commands, board)
    _refuse_unsupported_modes(commands)
    frame = commands.last("frameCfg", 7)
    slots = chirp_span(as_whole(frame[0], "frameCfg"), as_whole(frame[1], "frameCfg"))
    chirps = {
        slot: line
        for line in commands.all("chirpCfg", 8)
        for slot in chirp_span(int(line[0]), int(line[1]))
        if slot in slots
    }
    masks = {slot: int(line[7]) for slot, line in chirps.items()}
    values = _firing(commands, slots, masks, as_whole(frame[2], "the loop count of frameCfg"))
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
    values["start_hz"] = chirp[1] * 1e9
    values |= single_chip(board, hints, values)
    if buffer:  # interleaving puts each receiver on a lane of its own
        values["lanes"] = 2 if buffer[-2] else 4
    return values | {
        "slope_hz_per_s": chirp[7] * 1e12,
        "sample_rate_hz": chirp[10] * 1e3,
        "samples": as_whole(chirp[9], "the sample count of profileCfg"),
        "adc_start_s": chirp[3] / 1e6,
        "idle_s": chirp[2] / 1e6,
        "ramp_end_s": chirp[4] / 1e6,
        "frame_period_s": frame[-3] / 1e3,  # an AWR294x has one more argument before it
        "lvds_header": bool(commands.last("lvdsStreamCfg", 4, _PLAIN_LVDS)[1]),
        "enabled_rx": mask_bits(int(commands.last("channelCfg", 2)[0])),
        **sample_format(int(bits_code), int(format_code)),
        "word_order": "qqii" if buffer and buffer[-3] and values["lanes"] == 2 else "iiqq",
        "range_bias_m": bias_m,
        # Plain ones and minus ones are TI's placeholders, often copied from another board.
        "measured_gain": () if set(gains) <= {0, 1, -1} else tuple(gains),
    }
