"""Config files of each kind, with made-up values."""

import json

LOG = """\
01-Mar-2025 10:00:00: C:\\Utilisateurs\\Zoé\\mmwave_studio_02_01_01_00\\RunTime,0,
01-Mar-2025 10:00:01: API:select_capture_device,DCA1000,0,
01-Mar-2025 10:00:02: API:select_chip_version,AR1642,0,
01-Mar-2025 10:00:03: API:ChannelConfig,7,15,0,
01-Mar-2025 10:00:03: API:AdcOutConfig,2,1,0,
01-Mar-2025 10:00:03: API:DataFmtConfig,15,2,1,0,1,0,
01-Mar-2025 10:00:04: API:ProfileConfig,0,1435384036,700,600,6000,0,0,1243,0,64,4000,0,0,30,0,
01-Mar-2025 10:00:05: API:ChirpConfig,0,0,0,0,0,0,0,1,0,
01-Mar-2025 10:00:05: API:ChirpConfig,1,1,0,0,0,0,0,4,0,
01-Mar-2025 10:00:06: API:FrameConfig,0,1,1,8,10000000,0,128,0,
01-Mar-2025 10:00:06: API:AdvancedFrameConfig,1,0,0,0,2,8,10000000,0,1,1,10000000,0,
01-Mar-2025 10:00:09: API:SensorStart,0,
"""
LOW_POWER = """\
channelCfg 7 3 0
chirpComnCfg 10 0 0 128 4 28 0
chirpTimingCfg 6 32 0 100 58
frameCfg 2 0 250 32 100 0
"""
_FORM = {
    "channel": "tx0En=1 tx1En=1 tx2En=1 rx0En=1 rx1En=1 rx2En=1 rx3En=1",
    "adc": "bitsVal=2 formatVal=1 IQSwap=0",
    "profile": "startFreqConst=77 freqSlopeConst=60,012 digOutSampleRate=4000 numAdcSamples=64 "
    "adcStartTimeConst=6 idleTimeConst=7 rampEndTime=60",
    "chirp": "chirpStartIdx=2 chirpEndIdx=2 tx1Enable=0 tx2Enable=0 tx3Enable=1",
    "frame": "fchirpStartIdx=0 fchirpEndIdx=2 loopCount=8 periodicity=50",
}
XML = "<configuration>\n{}</configuration>".format(
    "".join(
        f"<apiname_{name}_cfg>\n"
        + "".join('<param name="{}" value="{}" />\n'.format(*p.split("=")) for p in params.split())
        + f"</apiname_{name}_cfg>\n"
        for name, params in _FORM.items()
    )
)


def studio(devices):
    """A .mmwave.json with the standard chirp table, listed backwards as Studio may."""

    def chirp(slot, device):
        tx = 11 - slot if devices == 4 else (0, 2)[slot]
        mask = 1 << tx % 3 if tx // 3 == device else 0
        return {
            "rlChirpCfg_t": {
                "chirpStartIdx": slot,
                "chirpEndIdx": slot,
                "profileId": 0,
                "txEnable": hex(mask),
            }
        }

    slots = 12 if devices == 4 else 2
    profile = {
        "profileId": 0,
        "startFreqConst_GHz": 77,
        "freqSlopeConst_MHz_usec": 79,
        "idleTimeConst_usec": 5,
        "adcStartTimeConst_usec": 6,
        "rampEndTime_usec": 40,
        "numAdcSamples": 256,
        "digOutSampleRate": 8000.0,
    }
    frame = {"chirpStartIdx": 0, "chirpEndIdx": slots - 1, "numLoops": 64}
    entries = [
        {
            "mmWaveDeviceId": device,
            "rfConfig": {
                "waveformType": "legacyFrameChirp",
                "rlChanCfg_t": {"rxChannelEn": "0xF"},
                "rlProfiles": [{"rlProfileCfg_t": profile}],
                "rlChirps": [chirp(slot, device) for slot in reversed(range(slots))],
                "rlFrameCfg_t": frame | {"framePeriodicity_msec": 100},
            },
            "rawDataCaptureConfig": {"rlDevDataFmtCfg_t": {"iqSwapSel": 0, "chInterleave": 0}},
        }
        for device in range(devices)
    ]
    return json.dumps({"mmWaveDevices": entries}, indent=0)
