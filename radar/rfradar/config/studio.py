"""mmWave Studio's .mmwave.json file, of one chip or of a cascade's four."""

from pathlib import Path
from typing import Any

from rfcore.text import read_json
from rfradar.antennas import CASCADE
from rfradar.config.values import (
    SLOPE_STEP_HZ_PER_S,
    Table,
    UnusableError,
    chirp_span,
    common,
    firing_order,
    mask_bits,
    refuse_variation,
    sample_format,
    single_chip,
    unsupported,
)

_VARIATIONS = (
    "startFreqVar_MHz",
    "freqSlopeVar_KHz_usec",
    "idleTimeVar_usec",
    "adcStartTimeVar_usec",
)


def _json_chirps(devices: list[Table], slots: range) -> tuple[tuple[int, ...], int]:
    """The transmitter of each chirp, and the profile that they all use."""
    fired: dict[int, list[int]] = {}
    profile_ids = []
    for device in devices:
        first_tx = 3 * device.whole("mmWaveDeviceId") if len(devices) > 1 else 0
        masks = {}
        for entry in device.table("rfConfig").tables("rlChirps"):
            chirp = entry.table("rlChirpCfg_t")
            for slot in chirp_span(chirp.whole("chirpStartIdx"), chirp.whole("chirpEndIdx")):
                if slot in slots:
                    refuse_variation(chirp.number(key, 0) for key in _VARIATIONS)
                    profile_ids.append(chirp.whole("profileId", 0))
                    masks[slot] = chirp.whole("txEnable")
        for slot, mask in masks.items():
            fired.setdefault(slot, []).extend(first_tx + bit for bit in mask_bits(mask))
    return firing_order(slots, fired), common(profile_ids, "profile")


def read_studio_json(path: Path, board: str | None) -> dict[str, Any]:
    content = Table(read_json(path))
    devices = content.tables("mmWaveDevices")
    if len(devices) not in (1, 4):
        raise unsupported(f"a radar of {len(devices)} chips", "Use one chip or all four.")
    rf = devices[0].table("rfConfig")
    waveform = rf.get("waveformType", "legacyFrameChirp")
    if waveform not in ("legacyFrameChirp", "singleFrameChirp"):
        raise unsupported(f"waveform type {waveform}", "Record plain frames.")
    frame = rf.table("rlFrameCfg_t")
    slots = chirp_span(frame.whole("chirpStartIdx"), frame.whole("chirpEndIdx"))
    transmitters, profile_id = _json_chirps(devices, slots)
    profiles = [entry.table("rlProfileCfg_t") for entry in rf.tables("rlProfiles")]
    chirp = next((p for p in profiles if p.whole("profileId", 0) == profile_id), None)
    if chirp is None:
        raise UnusableError(f"the chirps use profile {profile_id}, which rlProfiles lacks.")
    start_hz = chirp.number("startFreqConst_GHz") * 1e9
    slope_step = SLOPE_STEP_HZ_PER_S * (1 if start_hz > 70e9 else 0.75)
    slope_code = round(chirp.number("freqSlopeConst_MHz_usec") * 1e12 / slope_step)
    adc = rf.table("rlAdcOutCfg_t", {}).table("fmt", {})
    values = {
        "start_hz": start_hz,
        "slope_hz_per_s": slope_code * slope_step,
        "sample_rate_hz": chirp.number("digOutSampleRate") * 1e3,
        "samples": chirp.whole("numAdcSamples"),
        "adc_start_s": chirp.number("adcStartTimeConst_usec") / 1e6,
        "idle_s": chirp.number("idleTimeConst_usec") / 1e6,
        "ramp_end_s": chirp.number("rampEndTime_usec") / 1e6,
        "loops": frame.whole("numLoops"),
        "frame_period_s": frame.number("framePeriodicity_msec") / 1e3,
        "transmitters": transmitters,
        **sample_format(adc.whole("b2AdcBits", 2), adc.whole("b2AdcOutFmt", 1)),
    }
    rx = mask_bits(rf.table("rlChanCfg_t", {}).whole("rxChannelEn", 15))
    raw = devices[0].table("rawDataCaptureConfig", {})
    data_format = raw.table("rlDevDataFmtCfg_t", {})
    swapped = data_format.whole("iqSwapSel", 0)
    if len(devices) == 4:
        if len(rx) != 4 or values["real"] or values["bits"] != 16 or swapped:
            raise unsupported(
                "a cascade with receivers off, or real, 12-bit, 14-bit or I/Q-swapped samples,",
                "Record all 16 receivers as complex 16-bit samples.",
            )
        return values | {"board": CASCADE}
    hints = f"{path.stem} {content.get('mmWaveDevice', '')}"
    values |= single_chip(board, hints, start_hz, transmitters)
    if "chInterleave" in data_format.content:  # 0 puts each receiver on a lane of its own
        values["lanes"] = 2 if data_format.whole("chInterleave") else 4
    return values | {"enabled_rx": rx, "word_order": "qqii" if swapped else "iiqq"}
