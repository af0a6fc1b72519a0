"""Running this machine's radars, and reading their frames as they arrive."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

import rfradar
from rfcapture import Study
from rfcapture.drivers.interface import Device, DriverFactory
from rfcapture.streamfiles import StreamInfo, StreamWriter, read_frames
from rfcore.arrays import Bools, Ints
from rfcore.errors import InputError, RigError, raise_problems
from rfcore.rigid import is_upright
from rfcore.scratch import scratch_folder
from rfcore.text import read_text
from rfdataset.preprocessing import RadarFrames
from rfdataset.products.product import Radar
from rfdataset.reference.pose.stored import TrainedModel
from rfdataset.reference.predicting.prediction import check_radars, product_of
from rfdataset.reference.predicting.recording import Recording
from rfdataset.storage.chunks import Array
from rfradar.raw.dca1000 import dca1000_frames
from rfsync import Clock, nearest

ROUND_S = 300.0  # the radars then start again, and the frames on the disk are deleted
_FIRST_FRAMES = 12  # which tell whether another radar interferes
_BEHIND_NS = 1_500_000_000  # a machine that falls further behind skips samples


class _GrowingFile:
    """An `rfradar` frame reader of the file that a DCA1000's driver is writing."""

    def __init__(self, stream: StreamWriter, profile: rfradar.Profile) -> None:
        self._stream, self.profile, self.notes = stream, profile, list[str]()
        self.path = stream.folder / stream.info.payload
        self.frame_number: Ints = np.arange(round(2 * ROUND_S / profile.frame_period_s))
        self.device_time_ns: Ints | None = None
        self.stamped = self.first_in_file = np.zeros(len(self.frame_number), bool)
        self.valid = self.stamped.copy()

    def read(self, frame: int, loops: range, out: Ints) -> None:
        """An arrived frame stands in for one that has not, when interference is looked for."""
        words = self.profile.frame_bytes // self.profile.loops // 2
        first = frame % self._stream.frames * self.profile.loops + loops.start
        found = np.fromfile(self.path, "<i2", words * len(loops), offset=2 * words * first)
        out[...] = dca1000_frames(found, self.profile)

    def find_valid(self) -> Bools:
        return self.valid


class _Running:
    """One radar's stream in one round."""

    def __init__(self, name: str, stream: StreamWriter, profile: rfradar.Profile) -> None:
        self.stream, self._period_ns = stream, stream.info.period_ns
        self._raw = None if stream.info.kind == "points" else _GrowingFile(stream, profile)
        self._capture = self._raw and rfradar.Capture(self._raw)
        self.time_ns: Ints = np.zeros(0, np.int64)
        frames = RadarFrames(self.time_ns, self.time_ns, self.time_ns > 0, self._period_ns)
        self.radar = Radar(name, self._open, profile if self._raw else None, frames)

    def catch_up(self) -> None:
        """Frames are timed by their number, from the stamp of the first."""
        if self.stream.frames > len(self.time_ns):
            log = read_frames(self.stream.folder)[: self.stream.frames]
            self.time_ns = (
                log["stamp_ns"][0] + (log["counter"] - log["counter"][0]) * self._period_ns
            )
            if self._raw:
                self._raw.valid[: len(log)] = log["missing_bytes"] == 0

    def frame_at(self, time_ns: int) -> int | None:
        frame = int(nearest(self.time_ns, np.array(time_ns), self._period_ns // 2))
        return frame if frame >= 0 and (not self._raw or self._raw.valid[frame]) else None

    def _open(self) -> Any:
        path = self.stream.folder / self.stream.info.payload
        return self._capture or rfradar.Clouds.load(path, len(self.time_ns))


def live_samples(
    study: Study, trained: TrainedModel, make_driver: DriverFactory
) -> Iterator[tuple[int, Array]]:
    """Each sample's rows [radar, ...], after its first chirp's time on the monotonic clock."""
    clock = Clock()
    with ExitStack() as stack:
        work = stack.enter_context(scratch_folder(study.root, "live"))
        devices = [_device(study, name, clock, work) for name in trained.config.radars]
        drivers = [stack.enter_context(closing(make_driver(device))) for device in devices]
        problems = [problem for driver in drivers for problem in driver.prepare(ROUND_S).problems]
        raise_problems("The radars are not ready:", problems)
        while True:
            stop, running, recording = threading.Event(), [], []
            with scratch_folder(work, "round") as folder, ThreadPoolExecutor(len(drivers)) as pool:
                try:
                    for driver, device in zip(drivers, devices, strict=True):
                        stream = StreamWriter(
                            folder / device.name, StreamInfo("radar"), clock.now_ns
                        )
                        driver.arm(stream, ROUND_S)
                        assert device.profile
                        running.append(_Running(device.name, stream, device.profile))
                        recording.append(pool.submit(driver.record, stream, clock.now_ns(), stop))
                    yield from _round(study, trained, running, recording)
                finally:
                    stop.set()


def _device(study: Study, name: str, clock: Clock, work: Path) -> Device:
    entry = study.rig.radars.get(name)
    if not entry or entry.driver == "cascade" or study.rig.nodes[entry.node].host is not None:
        raise InputError(
            f"--live needs the radar '{name}' on this machine, with the driver dca1000 or uart. "
            "A cascade gives its frames only after a take: name a take to replay it."
        )
    profile = rfradar.load_profile(entry.config, entry.board)
    return Device(name, entry, clock, work, profile, read_text(entry.config))


def _round(
    study: Study, trained: TrainedModel, running: Sequence[_Running], recording: Sequence[Any]
) -> Iterator[tuple[int, Array]]:
    config, product = trained.config, product_of(trained)
    axes = {name: entry.axis for name, entry in study.rig.radars.items() if entry.axis}
    down = [name for name, axis in axes.items() if is_upright(axis) and axis[2] < 0]
    rig = Recording("the rig", {one.radar.name: one.radar for one in running}, upside_down=down)
    radars = rig.for_model(config.radars, config.shape.mountings)
    check_radars(trained, radars, rig.name)
    since_ns = 0
    while since_ns < 1e9 * ROUND_S:
        for one, future in zip(running, recording, strict=True):
            if future.done() or one.stream.faults:
                cause = one.stream.faults[0].fault if one.stream.faults else future.exception()
                raise RigError(f"{one.radar.name}: {cause}")
            one.catch_up()
        if any(len(one.time_ns) < _FIRST_FRAMES for one in running):
            time.sleep(0.01)
            continue
        first_ns = int(running[0].time_ns[0])
        reached_ns = min(int(one.time_ns[-1]) + one.stream.info.period_ns // 2 for one in running)
        if (late_ns := reached_ns - first_ns - since_ns) <= 0:
            time.sleep(0.002)
            continue
        since_ns += late_ns // config.period_ns * config.period_ns if late_ns > _BEHIND_NS else 0
        frames = [one.frame_at(first_ns + since_ns) for one in running]
        if None not in frames:
            each = zip(radars, frames, strict=True)
            rows = [row for radar, frame in each for row in product.rows(radar, np.array([frame]))]
            yield first_ns + since_ns, np.stack(rows).astype(product.dtype, copy=False)
        since_ns += config.period_ns
