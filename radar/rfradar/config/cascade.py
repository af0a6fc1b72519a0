"""mmwave-cli's TOML file, with the chirp table that the mmwcas extension adds."""

import math
from pathlib import Path
from typing import Any

from rfcore.text import read_toml
from rfradar.antennas import CASCADE
from rfradar.config.values import (
    SLOPE_STEP_HZ_PER_S,
    START_STEP_HZ,
    Table,
    UnusableError,
    as_number,
    as_whole,
    chirp_span,
    common,
    firing,
    unsupported,
)


def read_cli_toml(path: Path, board: str | None) -> dict[str, Any]:
    mimo = Table(read_toml(path)).table("mimo")
    chirp, frame = mimo.table("profile"), mimo.table("frame")
    if mimo.table("channel", {}).whole("rxChannelEn", 15) != 15:
        raise unsupported("a cascade with receivers switched off", "Set rxChannelEn = 15.")
    if "idleTime" in chirp.content or "idleTimes" not in chirp.content:
        idle_us = chirp.number("idleTime")
    else:
        idle_us = common((as_number(t, "idleTimes") for t in chirp.items("idleTimes")), "idle time")

    fired = {slot: [11 - slot] for slot in range(12)}
    if "txAntennaTable" in mimo.table("chirp", {}).content:
        fired = {}
        for device, row in enumerate(mimo.table("chirp").items("txAntennaTable")):
            for slot, entry in enumerate(Table({"row": row}, "txAntennaTable").items("row")):
                if (tx := as_whole(entry, "txAntennaTable")) > 2:
                    raise UnusableError(f"txAntennaTable has {tx}; a chip has transmitters 0 to 2.")
                if tx >= 0:
                    fired.setdefault(slot, []).append(3 * device + tx)
    slots = chirp_span(frame.whole("chirpStartIdx", 0), frame.whole("chirpEndIdx", 11))

    def code(value: float) -> int:
        return math.ceil(value - 1e-6)  # mmwave-cli rounds up to the next register value

    return {
        "start_hz": code(chirp.number("startFrequency") * 1e9 / 53.644) * START_STEP_HZ,
        "slope_hz_per_s": code(chirp.number("frequencySlope") / 0.048279) * SLOPE_STEP_HZ_PER_S,
        "sample_rate_hz": chirp.number("adcSamplingFrequency") * 1e3,
        "samples": chirp.whole("numAdcSamples"),
        "adc_start_s": code(chirp.number("adcStartTime") * 100) / 1e8,
        "idle_s": code(idle_us * 100) / 1e8,
        "ramp_end_s": code(chirp.number("rampEndTime") * 100) / 1e8,
        "frame_period_s": code(frame.number("framePeriodicity") * 2e5) / 2e8,
        "board": CASCADE,
        **firing(slots, fired, frame.whole("numLoops")),
    }
