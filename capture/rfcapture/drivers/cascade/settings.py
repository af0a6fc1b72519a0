"""The complete settings that `mmwcas` demands, from a profile and its config file."""

from collections.abc import Mapping
from typing import Any

from rfradar import Profile

_START_STEP_HZ = 3.6e9 / 2**26
_SLOPE_STEP_HZ_PER_S = _START_STEP_HZ * 900e6

# What the profile leaves open, at the values of TI's MIMO example. The config file may change them.
_STANDARD: dict[str, dict[str, Any]] = {
    "profile": {
        "txStartTime": 0.0,
        "rxGain": 48,
        "hpfCornerFreq1": 0,
        "hpfCornerFreq2": 0,
        "pfVcoSelect": 2,  # the one that spans 76 to 81 GHz
        "pfCalLutUpdate": 0,
        "txOutPowerBackoffCode": 0,
        "txPhaseShifter": 0,
    },
    "frame": {"frameTriggerDelay": 0.0, "triggerSelectMaster": 1, "triggerSelectSlave": 2},
    "rfInit": {"calibEnMask": 0x1FF0},
    "lowPower": {"lpAdcMode": 0},
    "misc": {"miscCtl": 1},
    "adcOut": {"fullScaleReducFctr": 0},
    "ldo": {"ldoBypassEnable": 3, "supplyMonIrDrop": 0, "ioSupplyIndicator": 0},
    "datapath": {
        "transferFmtPkt0": 1,
        "laneClkCfg": 1,
        "dataRate_Mbps": 600,
        "lanePosPolSel": 0x35421,
        **dict.fromkeys(("intfSel", "transferFmtPkt1", "lineStartEndDis", "cqConfig"), 0),
        **dict.fromkeys(("cq0TransSize", "cq1TransSize", "cq2TransSize"), 0),
    },
}


def mmwcas_settings(profile: Profile, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` is the [mimo] table of the config file, if it has one.

    Whatever shapes the data comes from `profile`, so the board does what the readers assume.
    """

    def below(value: float, step: float) -> float:
        return round(value / step) - 0.5  # the extension rounds up to a register value

    def microseconds(time_s: float) -> float:
        return max(0.0, below(time_s, 1e-8) / 100)

    variations = ("startFreqVar_MHz", "freqSlopeVar_KHz_usec", "idleTimeVar_usec")
    fixed: dict[str, dict[str, Any]] = {
        "profile": {
            "startFrequency": below(profile.start_hz, _START_STEP_HZ) * 53.644e-9,
            "frequencySlope": below(profile.slope_hz_per_s, _SLOPE_STEP_HZ_PER_S) * 0.048279,
            "idleTimes": [microseconds(profile.idle_s)] * 3,
            "adcStartTime": microseconds(profile.adc_start_s),
            "rampEndTime": microseconds(profile.ramp_end_s),
            "numAdcSamples": profile.samples,
            "adcSamplingFrequency": round(profile.sample_rate_hz / 1e3),
        },
        "frame": {
            "numFrames": 0,  # until stopped
            "numLoops": profile.loops,
            "framePeriodicity": below(profile.frame_period_s, 5e-9) / 2e5,
            "chirpStartIdx": 0,
            "chirpEndIdx": profile.chirps - 1,
        },
        "channel": {"rxChannelEn": 15, "txChannelEn": 7},
        "chirp": {
            "numChirps": profile.chirps,
            "profileIdPerChirp": [0] * profile.chirps,
            "txAntennaTable": [
                [tx % 3 if tx // 3 == chip else -1 for tx in profile.transmitters]
                for chip in range(4)
            ],
            **dict.fromkeys((*variations, "adcStartTimeVar_usec"), 0.0),
        },
        "adcOut": {"adcBits": 2, "adcOutFmt": 1},
        "datapath": {"iqSwapSel": 0, "chInterleave": 0},
    }
    tables = {}
    for name in {**_STANDARD, **fixed}:
        chosen = given.get(name, {})
        standard = {key: chosen.get(key, value) for key, value in _STANDARD.get(name, {}).items()}
        tables[name] = standard | fixed.get(name, {})
    return {"mimo": tables}
