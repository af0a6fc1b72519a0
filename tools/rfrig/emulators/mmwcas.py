"""Stands in for the `mmwcas` extension, in the driver's worker process.

Like the extension it has global state, rounds settings up to register values, demands every
setting and ends the process when set-up fails. `SETUP` in the environment says which board it is.
"""

import json
import math
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

from rfradar import CascadeWriter, Profile
from rfradar.raw.writers import FILE_BYTES
from rfrig.emulators.board import BoardClocks, LocalShell
from rfrig.emulators.faults import CascadeTimings, Faults
from rfrig.emulators.replay import Replay, sleep_until

SETUP = "RFRIG_EMULATED_CASCADE"
_REQUIRED = {
    "profile": "txStartTime rxGain hpfCornerFreq1 hpfCornerFreq2 pfVcoSelect pfCalLutUpdate "
    "txOutPowerBackoffCode txPhaseShifter",
    "frame": "numFrames frameTriggerDelay triggerSelectMaster triggerSelectSlave",
    "channel": "rxChannelEn txChannelEn",
    "chirp": "numChirps profileIdPerChirp startFreqVar_MHz freqSlopeVar_KHz_usec "
    "idleTimeVar_usec adcStartTimeVar_usec",
    "adcOut": "adcBits fullScaleReducFctr adcOutFmt",
    "lowPower": "lpAdcMode",
    "misc": "miscCtl",
    "ldo": "ldoBypassEnable supplyMonIrDrop ioSupplyIndicator",
    "datapath": "iqSwapSel chInterleave intfSel transferFmtPkt0 transferFmtPkt1 cqConfig "
    "cq0TransSize cq1TransSize cq2TransSize lineStartEndDis lanePosPolSel laneClkCfg dataRate_Mbps",
}
_STAMP_DELAY_NS = 400_000


def programmed(settings: dict[str, Any]) -> Profile:
    """What the chips do with these settings."""
    mimo = settings["mimo"]
    for table, keys in _REQUIRED.items():
        if missing := [key for key in keys.split() if key not in mimo.get(table, {})]:
            raise ValueError(f"the settings lack mimo.{table}.{missing[0]}")
    chirp, frame, table = mimo["profile"], mimo["frame"], mimo["chirp"]["txAntennaTable"]
    start_step_hz = 3.6e9 / 2**26
    return Profile(
        start_hz=math.ceil(chirp["startFrequency"] * 1e9 / 53.644) * start_step_hz,
        slope_hz_per_s=math.ceil(chirp["frequencySlope"] * 1e3 / 48.279) * (start_step_hz * 900e6),
        sample_rate_hz=chirp["adcSamplingFrequency"] * 1e3,
        samples=chirp["numAdcSamples"],
        adc_start_s=math.ceil(chirp["adcStartTime"] * 100) / 1e8,
        idle_s=math.ceil(chirp["idleTimes"][0] * 100) / 1e8,
        ramp_end_s=math.ceil(chirp["rampEndTime"] * 100) / 1e8,
        loops=frame["numLoops"],
        frame_period_s=math.ceil(frame["framePeriodicity"] * 2e5) / 2e8,
        transmitters=tuple(
            3 * chip + row[slot]
            for slot in range(frame["chirpStartIdx"], frame["chirpEndIdx"] + 1)
            for chip, row in enumerate(table)
            if row[slot] >= 0
        ),
    )


class _Board:
    def __init__(self, profile: Profile) -> None:
        setup = json.loads(os.environ[SETUP])
        self.profile, self.name, self.rendering = profile, setup["name"], Path(setup["rendering"])
        self.shell = LocalShell(Path(setup["folder"]), BoardClocks(**setup["clocks"]))
        self.shell.ssd.mkdir(parents=True, exist_ok=True)
        self.timings = CascadeTimings.load(self.rendering)
        self.boot_id: str | None = None  # of the boot that it is connected to
        self.writer: CascadeWriter | None = None
        self.preallocated = False
        self.chirping: threading.Thread | None = None
        self.stop_ns: float = 0

    def log(self, message: str) -> None:
        """The journal's lines of the recorder. Each takes its time to get there."""
        clocks, now_ns, lines = self.shell.clocks, time.monotonic_ns(), []
        for delay_ns in np.random.default_rng(now_ns).exponential(1e6, 6):
            uptime_s = (clocks.uptime_ns(now_ns) + clocks.journal_delay_ns + delay_ns) / 1e9
            timer_s = clocks.timer_ns(now_ns) / 1e9
            lines.append(
                f"[{uptime_s:12.6f}] tda apps.out[612]: [IPU2  ] {timer_s:13.6f} s: {message}"
            )
        self.shell.journal_path.write_text("\n".join(lines) + "\n")

    def chirp(self, writer: CascadeWriter, start_ns: int) -> None:
        profile, replay = (
            self.profile,
            Replay(self.rendering, self.name, self.profile.frame_period_s),
        )
        faults, beats = replay.faults, []
        beat = first = replay.beat_after(start_ns, earliest=-(10**6))
        lost_until = first + int(replay.rng.integers(1, 3))
        while not faults.records_nothing:
            end_ns = replay.monotonic_ns(beat) + round(profile.active_s * 1e9)
            sleep_until(end_ns)
            starved = not self.preallocated and end_ns - start_ns > 5e8
            if end_ns > self.stop_ns or starved or faults.unplugged(end_ns - start_ns):
                break
            if beat >= lost_until and replay.rng.random() >= faults.dropped_frames:
                stamp_ns = self.shell.clocks.timer_ns(end_ns + _STAMP_DELAY_NS + replay.late_ns())
                writer.append(replay.radar_frame(beat, profile.raw_shape), stamp_ns // 1000)
                beats.append(beat)
            beat += 1
        replay.save_truth(beats, dropped=beat - first - len(beats))


_board: _Board


def mmw_set_config(configdict: dict[str, Any]) -> int:
    global _board
    _board = _Board(programmed(configdict))
    return 0


def mmw_init(ip_addr: str, port: int) -> int:
    attempts = _board.shell.folder / "setups.txt"
    with attempts.open("a") as file:
        file.write("\n")
    faults = Faults.load(_board.rendering, _board.name)
    if attempts.stat().st_size <= faults.failed_setups:
        print("STATUS   -8 | DEV MAP:  1 | [MASTER] Error: Firmware upload failed!")
        if not faults.old_cython:
            raise SystemExit(-8)
        # Before Cython 3, a `cdef` function cannot pass an exception on.
        print("Exception ignored in: 'mmwcas.check'\nSystemExit: -8", file=sys.stderr)
        return 0
    _board.boot_id = _board.shell.boot_id()
    return 0


def mmw_arming_tda(
    capture_path: str, num_frames: int = -1, num_files: int = 0, data_packing: int = 0
) -> int:
    if _board.boot_id != _board.shell.boot_id():
        return -8  # TI's mmwl_port_ethernet.c notices a lost connection only when it sends
    if _board.writer:
        return -1
    _board.preallocated = num_files > 0
    _board.writer = CascadeWriter(
        _board.shell.ssd / capture_path,
        _board.profile,
        preallocate_bytes=FILE_BYTES * _board.preallocated,  # sparse
    )
    _board.log("CAPTURE: create done")
    return 0


def mmw_start_frame() -> int:
    if _board.chirping or not _board.writer:
        return -1
    time.sleep(_board.timings.start_s)  # the three slaves, then the master
    _board.stop_ns = math.inf
    arguments = _board.writer, time.monotonic_ns()
    _board.chirping = threading.Thread(target=_board.chirp, args=arguments, daemon=True)
    _board.chirping.start()
    return 0


def mmw_stop_frame() -> int:
    _board.stop_ns = time.monotonic_ns()
    if _board.chirping:
        _board.chirping.join()
        time.sleep(_board.timings.stop_s)
    _board.chirping = None
    return 0


def mmw_dearming_tda() -> int:
    if _board.chirping or not _board.writer:
        return -1
    _board.writer.close()
    _board.writer = None
    _board.log("CAPTURE: delete done")
    return 0
