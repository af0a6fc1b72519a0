"""mmWave Studio's .mmwave.json file, of one chip or of a cascade's four."""

from pathlib import Path
from typing import Any

from rfcore.text import read_json
from rfradar.antennas import CASCADE
from rfradar.config.values import (
    Table,
    UnusableError,
    chirp_span,
    common,
    firing,
    mask_bits,
    refuse_variation,
    require_plain_cascade,
    sample_format,
    single_chip,
    studio_slope_hz_per_s,
    unsupported,
    with_phase_shifts,
)

_OTHER_FILES = {
    "mmWaveDeviceConfig": "Studio's .setup.json",
    "DCA1000Config": "the capture card's own config",
}
_VARIATIONS = (
    "startFreqVar_MHz",
    "freqSlopeVar_KHz_usec",
    "idleTimeVar_usec",
    "adcStartTimeVar_usec",
)


def _json_chirps(devices: list[Table], slots: range, loops: int) -> tuple[dict[str, Any], int]:
    """How the transmitters fire, and the profile that all chirps use."""
    fired: dict[int, list[int]] = {}
    inverted: dict[int, list[int]] = {}
    profile_ids, shifted = [], False
    for device in devices:
        first_tx = 3 * device.whole("mmWaveDeviceId") if len(devices) > 1 else 0
        if not 0 <= first_tx <= 9:
            raise UnusableError(f"mmWaveDeviceId is {first_tx // 3}; a cascade has chips 0 to 3.")
        rf = device.table("rfConfig")
        chirps = _by_slot(rf.tables("rlChirps"), "rlChirpCfg_t", slots)
        for slot, chirp in chirps.items():
            refuse_variation(chirp.number(key, 0) for key in _VARIATIONS)
            profile_ids.append(chirp.whole("profileId", 0))
            fired.setdefault(slot, []).extend(
                first_tx + bit for bit in mask_bits(chirp.whole("txEnable"))
            )
        bpm = _by_slot(rf.tables("rlBpmChirps", optional=True), "rlBpmChirpCfg_t", slots)
        for slot, chirp in bpm.items():
            # Two bits for each transmitter: its phase while it is off, and while it is on.
            phases = chirp.whole("constBpmVal")
            inverted.setdefault(slot, []).extend(
                first_tx + tx for tx in range(3) if phases >> 2 * tx + 1 & 1
            )
        shifts = rf.tables("rlRfPhaseShiftCfgs", optional=True)
        for shift in _by_slot(shifts, "rlRfPhaseShiftCfg_t", slots).values():
            shifted |= any(shift.number(f"tx{tx}PhaseShift", 0) for tx in range(3))
    values = firing(slots, fired, loops, inverted)
    values = with_phase_shifts(values, "rlRfPhaseShiftCfgs") if shifted else values
    return values, common(profile_ids, "profile")


def _by_slot(entries: list[Table], key: str, slots: range) -> dict[int, Table]:
    """The last entry for each of the frame's chirps."""
    tables = (entry.table(key) for entry in entries)
    return {
        slot: table
        for table in tables
        for slot in chirp_span(table.whole("chirpStartIdx"), table.whole("chirpEndIdx"))
        if slot in slots
    }


def read_studio_json(path: Path, board: str | None) -> dict[str, Any]:
    content = Table(read_json(path))
    if "mmWaveDevices" not in content.content:
        for key, kind in _OTHER_FILES.items():
            if key in content.content:
                raise UnusableError(f"this is {kind}, which has no chirps. Give the .mmwave.json.")
    devices = content.tables("mmWaveDevices")
    if len(devices) not in (1, 4):
        raise unsupported(f"a radar of {len(devices)} chips", "Use one chip or all four.")
    rf = devices[0].table("rfConfig")
    waveform = rf.get("waveformType", "legacyFrameChirp")
    if waveform not in ("legacyFrameChirp", "singleFrameChirp"):
        raise unsupported(f"waveform type {waveform}", "Record plain frames.")
    frame = rf.table("rlFrameCfg_t")
    slots = chirp_span(frame.whole("chirpStartIdx"), frame.whole("chirpEndIdx"))
    values, profile_id = _json_chirps(devices, slots, frame.whole("numLoops"))
    profiles = [entry.table("rlProfileCfg_t") for entry in rf.tables("rlProfiles")]
    chirp = next((p for p in profiles if p.whole("profileId", 0) == profile_id), None)
    if chirp is None:
        raise UnusableError(f"the chirps use profile {profile_id}, which rlProfiles lacks.")
    start_hz = chirp.number("startFreqConst_GHz") * 1e9
    adc = rf.table("rlAdcOutCfg_t", {}).table("fmt", {})
    values |= {
        "start_hz": start_hz,
        "slope_hz_per_s": studio_slope_hz_per_s(chirp.number("freqSlopeConst_MHz_usec"), start_hz),
        "sample_rate_hz": chirp.number("digOutSampleRate") * 1e3,
        "samples": chirp.whole("numAdcSamples"),
        "adc_start_s": chirp.number("adcStartTimeConst_usec") / 1e6,
        "idle_s": chirp.number("idleTimeConst_usec") / 1e6,
        "ramp_end_s": chirp.number("rampEndTime_usec") / 1e6,
        "frame_period_s": frame.number("framePeriodicity_msec") / 1e3,
        **sample_format(adc.whole("b2AdcBits", 2), adc.whole("b2AdcOutFmt", 1)),
    }
    rx = mask_bits(rf.table("rlChanCfg_t", {}).whole("rxChannelEn", 15))
    raw = devices[0].table("rawDataCaptureConfig", {})
    data_format = raw.table("rlDevDataFmtCfg_t", {})
    swapped = data_format.whole("iqSwapSel", 0)
    if len(devices) == 4:
        require_plain_cascade(values, len(rx), swapped)
        return values | {"board": CASCADE}
    hints = f"{path.stem} {content.get('mmWaveDevice', '')}"
    values |= single_chip(board, hints, values)
    if "chInterleave" in data_format.content:  # 0 puts each receiver on a lane of its own
        values["lanes"] = 2 if data_format.whole("chInterleave") else 4
    return values | {"enabled_rx": rx, "word_order": "qqii" if swapped else "iiqq"}
