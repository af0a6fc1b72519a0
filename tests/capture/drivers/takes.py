"""Small renderings, and the node's side of the driver interface, for the drivers' tests."""

import subprocess
import sys
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

import av
import numpy as np
import psutil

import rfradar
import rfsync
from rfcapture.devices import CameraConfig, RadarConfig
from rfcapture.drivers.interface import Device
from rfcapture.streamfiles import StreamInfo, StreamWriter, read_frames, read_info
from tools.benchmarks.capture_rigs import QUICK

SIZE = (64, 48)
FPS = 25


@dataclass(frozen=True)
class SkewedClock(rfsync.Clock):
    def from_monotonic(self, monotonic_ns):
        return monotonic_ns + 3_000_000_000 + monotonic_ns // 10_000


CLOCK = SkewedClock()


def film(path, frames=50, codec="libx264", fps=FPS, size=SIZE, options=None):
    """Frame k is all grey, of level 20 + 4 k."""
    x264 = {"preset": "ultrafast", "tune": "zerolatency", "qp": "8", "x264-params": "scenecut=0"}
    with av.open(str(path), "w") as container:
        options = options or (x264 if codec == "libx264" else {})
        stream = container.add_stream(codec, rate=fps, options=options)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.gop_size = 5
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for k in range(frames):
            image = np.full((size[1], size[0], 3), 20 + 4 * k, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
    return path


def frames_shown(path):
    """The number in each decoded frame of a video made from `film`."""
    with av.open(str(path)) as container:
        greys = [f.to_ndarray(format="rgb24").mean() for f in container.decode(video=0)]
    return np.rint((np.array(greys) - 19.5) / 4).astype(int)


def _beat(folder, name, frames, period_s):
    time_ns = np.rint((0.3 + np.arange(frames)) * period_s * 1.00004e9).astype(np.int64)
    (folder / "rendering").mkdir(exist_ok=True)
    (folder / "work").mkdir(exist_ok=True)
    np.save(folder / "rendering" / f"{name}.time.npy", time_ns)
    return folder / "rendering"


def camera(folder, codec="libx264", **settings):
    """A device and its rendering."""
    rendering = _beat(folder, "cam", 50, 1 / FPS)
    film(rendering / "cam.mkv", codec=codec)
    settings = {"width": SIZE[0], "height": SIZE[1], "fps": FPS, **settings}
    return Device("cam", CameraConfig(node="n", **settings), CLOCK, folder / "work"), rendering


def noise(profile, frames):
    """int16 [frame, loop, chirp, sample, rx, iq]: one near target, and noise."""
    phase = 2 * np.pi * 0.2 * np.arange(profile.samples)
    tone = 300 * np.stack([np.cos(phase), np.sin(phase)], axis=-1)[:, None]
    shape = (frames, *profile.raw_shape)
    return (np.random.default_rng(1).integers(-50, 50, shape) + tone).astype(np.int16)


def radar(folder, config, driver, **changes):
    path = rfradar.PROFILES_DIR / config
    profile = replace(rfradar.load_profile(path), **changes)
    rendering = _beat(folder, "radar", 30, profile.frame_period_s)
    np.save(rendering / "radar.npy", noise(profile, 30))
    entry = RadarConfig(node="n", driver=driver, config=path)
    return Device("radar", entry, CLOCK, folder / "work", profile, path.read_text()), rendering


def cascade(folder):
    made = radar(folder, "cascade-light-77.toml", "cascade", loops=1, frame_period_s=0.02)
    QUICK.save(made[1])
    return made


def single_chip(folder):
    return radar(folder, "iwr6843isk.cfg", "dca1000", loops=4, frame_period_s=0.02)


def begin(driver, folder: Path):
    folder.mkdir()
    kind = "radar" if driver.device.profile else "camera"
    stream = StreamWriter(folder, StreamInfo(kind, clock="node"), CLOCK.now_ns)
    driver.arm(stream, None)
    return stream


def record(driver, folder, seconds, finish=True):
    """One take, as a node runs it. Returns its stream, reopened."""
    stream, stop = begin(driver, folder), threading.Event()
    timer = threading.Timer(0.2 + seconds, stop.set)
    timer.start()
    try:
        driver.record(stream, CLOCK.now_ns() + 200_000_000, stop)
    finally:
        timer.cancel()
    stream.mark_stopped()
    if finish:
        driver.finish(StreamWriter(folder))
    return StreamWriter(folder)


def truth(rendering, name):
    with np.load(rendering / f"{name}.truth.npz") as log:
        return dict(log)


def errors_ms(folder, true_ns):
    """Fitted frame times against the truth, with a perfect clock fit."""
    log = read_frames(folder)
    counter = log["counter"].copy() if (log["counter"] >= 0).all() else None
    fit = rfsync.fit_frame_times(log["stamp_ns"].copy(), read_info(folder).period_ns, counter)
    ahead_ns = rfsync.SteadyUnixClock().from_monotonic(0)
    return (fit.time_ns - CLOCK.from_monotonic(true_ns - ahead_ns)) / 1e6


def wait_for(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def killed(kind, folder, under_way, family=False):
    """Kill a recording process once `under_way()`. Returns its device and rendering."""
    words = [sys.executable, "-m", "tests.capture.drivers.crash", kind, folder]
    with psutil.Popen(words, stdout=subprocess.PIPE, cwd=Path(__file__).parents[3]) as node:
        try:
            assert node.stdout.readline()
            wait_for(under_way)
        finally:
            for process in [*(node.children() if family else []), node]:
                process.kill()
    return globals()[kind](folder)
