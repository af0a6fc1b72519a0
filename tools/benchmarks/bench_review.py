"""The review page on a large study, timed in Chromium."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools.benchmarks.bench_pages import logged_take, with_full_rows
from tools.benchmarks.harness import Figure, benchmark

TAKES, SAMPLES, JUMPS = 1000, 590, 20
_SHOWN = """async ([name, at_s]) => {
  const began = performance.now();
  await (name ? openTake(name, at_s) : jump(at_s));
  await new Promise(requestAnimationFrame);
  return [performance.now() - began, tiles.filter((tile) => tile.image).length];
}"""


def _looped(clip: Path, path: Path) -> None:
    """The clip's packets over and over, at 10 Hz."""
    import av

    with av.open(str(clip)) as source, av.open(str(path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        for number in range(SAMPLES):
            original = packets[number % len(packets)]
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base = stream, original.time_base
            packet.pts = packet.dts = round(number / 10 / original.time_base)
            packet.is_keyframe = original.is_keyframe
            target.mux(packet)


def large_study(scratch: Path) -> Any:
    """Every take is a link to the first, whose 13 cameras share one 720p video of noise."""
    import numpy as np

    import rfdataset
    from rfcapture.streamfiles import StreamWriter
    from rfdataset.storage.records import Transform
    from rfrig.sim.people import Body, walker
    from rfrig.sim.script import true_cameras
    from tools.benchmarks.capture_rigs import replay_study

    study, rendering = replay_study(scratch, 13, 2, size=(1280, 720))
    _looped(rendering / "video.mkv", scratch / "long.mkv")
    take = logged_take(study, SAMPLES / 10, {}, origin_ns=0)
    for camera in take.cameras.values():
        os.link(scratch / "long.mkv", camera.folder / "video.mkv")
        StreamWriter(camera.folder).describe(payload="video.mkv")
    for number in range(2, TAKES + 1):
        (folder := take.path.with_name(f"{number:04d}")).mkdir()
        for path in take.path.iterdir():
            (folder / path.name).symlink_to(path)

    rng, radars = np.random.default_rng(0), list(study.rig.radars)

    def noise(*shape: int) -> dict[str, Any]:
        return dict.fromkeys(radars, rng.normal(0, 6, shape).astype(np.float16))

    motion = walker(Body.of("s1"), SAMPLES / 10, rng).motion
    pose_m = np.add(motion.at(np.arange(SAMPLES) / 10)[:, None], [0, 4, 0])
    placed = {name: {"position_m": [0, 0, 1], "axis": [1, 0, 0]} for name in radars}
    about = {"pose_m": pose_m, "scene": "lab", "radars": placed}
    tiny = noise(SAMPLES, 2, 2, 2)
    takes = [
        rfdataset.ArrayTake(
            tiny,
            pose_error_m=rng.lognormal(-3, 0.4, (SAMPLES, 1, 1)),
            subject=f"s{n % 10}",
            **about,
        )
        for n in range(TAKES)
    ]
    rfdataset.write_arrays(study.dataset_path, takes, rfdataset.Grid(cell_m=4))
    donor = rfdataset.ArrayTake(noise(256, 2, 160, 200))
    rfdataset.write_arrays(scratch / "donor", [donor], split=rfdataset.SplitRules("100/0"))
    with_full_rows(study.dataset_path, scratch / "donor")

    metadata = json.loads((study.dataset_path / "zarr.json").read_text())
    cameras = [
        {
            key: np.asarray(getattr(camera, key)).tolist()
            for key in ("name", "size", "matrix", "distortions", "fisheye")
        }
        | {"camera_from_world": Transform.of(camera.camera_from_world).model_dump()}
        for camera in true_cameras(study.rig)
    ]
    metadata["attributes"]["calibrations"] = {"true": cameras}
    moved = {"rotation": np.eye(3).tolist(), "translation_m": [0, 4, 0]}
    for record in metadata["attributes"]["takes"]:
        record |= {"calibration": "true", "radar_from_world": moved}
    (study.dataset_path / "zarr.json").write_text(json.dumps(metadata))
    return study


@benchmark
def review(scratch: Path) -> Iterator[Figure]:
    """1,000 takes of 590 samples, 13 cameras and 2 radars. The files are in the page cache."""
    yield from timed(large_study(scratch).root)


def timed(root: Path) -> Iterator[Figure]:
    import numpy as np
    from playwright.sync_api import sync_playwright

    rng, words = np.random.default_rng(1), [Path(sys.executable).with_name("rfdataset"), "review"]
    pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        tab, began = browser.new_page(viewport={"width": 1300, "height": 900}), time.perf_counter()
        with subprocess.Popen(words, cwd=root, **pipes) as command:
            try:
                assert command.stdout
                tab.goto(command.stdout.readline().split()[-1])
                tab.wait_for_function("() => byId('tiles').dataset.shown")
                work = f"Review of {TAKES:,} takes, from the command to the worst label's pictures"
                yield Figure(work, time.perf_counter() - began, "s", 3)
                for work, names in (
                    ("to another take", [f"lab/{n:04d}" for n in rng.integers(1, TAKES, JUMPS)]),
                    ("within a take", [""] * JUMPS),
                ):
                    jumps = [tab.evaluate(_SHOWN, [name, rng.uniform(1, 58)]) for name in names]
                    seconds, pictures = np.transpose(jumps) / [[1000], [1]]
                    beside = (
                        f"the longest {seconds.max():.2f} s; {pictures.min():.0f} pictures each"
                    )
                    yield Figure(
                        f"A jump {work}, median of {JUMPS}",
                        np.median(seconds),
                        "s",
                        0.5,
                        beside=beside,
                    )
            finally:
                command.terminate()
        browser.close()
