"""Rigs of replaying nodes, for the capture benchmarks and tests."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
import tomli_w

import rfradar
from rfcapture import Study, Take, create_study
from rfcore.text import read_toml
from rfrig.emulators.faults import CascadeTimings

RFCAPTURE = str(Path(sys.executable).with_name("rfcapture"))
SMALL = (64, 48)


def edit_rig(study: Study, change: Callable[[dict[str, Any]], object]) -> Study:
    content = read_toml(study.root / "rig.toml")
    change(content)
    (study.root / "rig.toml").write_text(tomli_w.dumps(content), encoding="utf-8")
    return Study(study.root)


QUICK = CascadeTimings(start_s=0.1, stop_s=0.0)


def replay_study(
    folder: Path,
    cameras: int,
    radars: int,
    profile: str = "one-loop",
    size: tuple[int, int] = SMALL,
) -> tuple[Study, Path]:
    """A simulated study and a rendering of two seconds, which the devices loop."""

    def shrink(rig: dict[str, Any]) -> None:
        for name in list(rig["radars"])[radars:]:
            del rig["radars"][name], rig["nodes"][name]
        for camera in rig.get("cameras", {}).values():
            camera["width"], camera["height"] = size

    study = create_study(folder / "study", simulated=True, cameras=cameras, profile=profile)
    study, rendering = edit_rig(study, shrink), folder / "rendering"
    rendering.mkdir()
    QUICK.save(rendering)
    rng = np.random.default_rng(3)
    _film(rendering / "video.mkv", size, rng)
    for name in study.rig.devices:
        period_s = 0.1
        if radar := study.rig.radars.get(name):
            chirps = rfradar.load_profile(radar.config)
            period_s, shape = chirps.frame_period_s, (40, *chirps.raw_shape)
            np.save(rendering / f"{name}.npy", rng.integers(-99, 99, shape, dtype=np.int16))
        else:
            os.link(rendering / "video.mkv", rendering / f"{name}.mkv")
        beats = rng.random() + np.arange(round(2 / period_s)) * (1 + rng.uniform(-5e-5, 5e-5))
        np.save(rendering / f"{name}.time.npy", np.rint(beats * period_s * 1e9).astype(np.int64))
    return study, rendering


def _film(path: Path, size: tuple[int, int], rng: np.random.Generator) -> None:
    """Twenty frames of noise, at 2 bits per pixel and second: 1.8 Mbit/s at 720p."""
    with av.open(str(path), "w") as container:
        rate = str(max(2 * size[0] * size[1], 100_000))
        options = {"preset": "ultrafast", "tune": "zerolatency", "maxrate": rate, "bufsize": rate}
        stream = container.add_stream("libx264", 10, options)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.gop_size, stream.codec_context.bit_rate = 10, int(rate)
        for _ in range(20):
            image = rng.integers(100, 140, (size[1] * 3 // 2, size[0]), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="yuv420p")))
        container.mux(stream.encode())


class Daemon:
    """`rfcapture node` as on a host of its own. It comes back on the same port."""

    def __init__(
        self,
        study: Study,
        name: str,
        rendering: Path,
        host: str = "127.0.0.1",
        program: Sequence[str] = (RFCAPTURE,),
        key: Path | None = None,
    ) -> None:
        self.folder, self.host, self.port = rendering.parent / "hosts" / name, host, 0
        self._command = [*program, "node", "--key", str(key or study.root / "rig.key")]
        self._command += ["--replay", str(rendering), "--listen", host]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(
            [*self._command, "--folder", str(self.folder), "--port", str(self.port)],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )

    def ready(self) -> "Daemon":
        assert self.process.stdout
        with self.process.stdout as output:
            self.port = int(output.readline().rpartition(":")[2])
        return self

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()


def with_hosts(study: Study, addresses: dict[str, tuple[str, int]]) -> Study:
    nodes = {name: {"host": host, "port": port} for name, (host, port) in addresses.items()}
    return edit_rig(study, lambda rig: rig["nodes"].update(nodes))


@contextmanager
def running(study: Study, daemons: dict[str, Daemon]) -> Iterator[Study]:
    """The study with these daemons as its nodes."""
    try:
        yield with_hosts(study, {name: (d.host, d.ready().port) for name, d in daemons.items()})
    finally:
        for daemon in daemons.values():
            daemon.process.terminate()
        for daemon in daemons.values():
            daemon.close()


def truth(rendering: Path, name: str) -> dict[str, Any]:
    """What the emulator delivered in the last take."""
    with np.load(rendering / f"{name}.truth.npz") as log:
        return dict(log)


def decoded_frames(take: Take) -> dict[str, int]:
    """Read every frame of every stream, and count them."""
    counts = {}
    for name, camera in take.cameras.items():
        with av.open(str(camera.video_path)) as video:
            counts[name] = sum(1 for _ in video.decode(video=0))
    for name, radar in take.radars.items():
        capture = radar.open()
        counts[name] = sum(bool(capture.raw(frame).any()) for frame in range(len(capture)))
    return counts
