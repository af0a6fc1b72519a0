"""Heatmaps and cubes beside OpenRadar and xwr, and whole recordings through the commands."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tools.benchmarks.harness import DATA, Figure, benchmark, best_seconds, run_command


def openradar() -> Any:
    import numpy as np

    vars(np).update(
        complex=complex, complex_=complex
    )  # aliases that numpy has dropped and OpenRadar still uses
    from mmwave import dsp

    return dsp


def _openradar_imager(imager: Any) -> Callable[[Any], Any]:
    """Its range FFT and Bartlett beamformer, then OpenCV's remap to the same grid."""
    import cv2
    import numpy as np

    dsp, profile = openradar(), imager.profile
    _, steering = dsp.gen_steering_vec(90, 1, len(imager.channels[0]))
    depth_m, across_m = np.meshgrid(imager.depth_m, imager.across_m, indexing="ij")
    range_m = np.hypot(depth_m, across_m)
    # Its steering vectors assume antennas half a wavelength apart.
    pitch_m = np.diff(profile.rx_position_m[:2, 0])[0]
    sine = (across_m / range_m * 2 * pitch_m / profile.wavelength_m).clip(-1, 1)
    rows = (90 + np.degrees(np.arcsin(sine))).astype(np.float32)
    columns = (range_m / profile.range_bin_m).astype(np.float32)

    def image(frames: Any) -> Any:
        heatmaps = []
        for frame in frames:
            by_range = dsp.range_processing(frame[0][imager.channels], dsp.Window.HANNING)
            power = dsp.aoa_bartlett(steering, by_range, axis=0)
            polar = np.sqrt(power).astype(np.float32)
            heatmaps.append(cv2.remap(polar, columns, rows, cv2.INTER_LINEAR))
        return np.stack(heatmaps)

    return image


@benchmark
def heatmaps(scratch: Path) -> Iterator[Figure]:
    import numpy as np

    import rfradar
    from tests.radar.scenes import direct_sum, echo, random_targets, shipped

    profile, rng = shipped("cascade-one-loop-77.toml"), np.random.default_rng(5)
    (setup_s,) = best_seconds(lambda: rfradar.Imager(profile), repeats=3)
    yield Figure("Imager set-up, 160 x 200 cells", setup_s, "s", at_most=1)
    imager = rfradar.Imager(profile)
    peer = _openradar_imager(imager)

    scenes = np.array([echo(profile, random_targets(rng, 20)) for _ in range(4)], np.complex64)
    range_m = np.hypot(imager.depth_m[:, None], imager.across_m)
    cells = rng.permutation(np.argwhere((range_m > 0.5) & (range_m < 8)))[:1000].T
    points = imager.depth_m[cells[0]], imager.across_m[cells[1]]
    errors_db = []
    for scene, ours, theirs in zip(scenes, imager(scenes), peer(scenes), strict=True):
        exact = direct_sum(profile, scene[0], imager.channels, imager.window, *points)
        magnitude = theirs[*cells] * (theirs[*cells] @ abs(exact)) / np.sum(theirs[*cells] ** 2)
        misses = np.linalg.norm([ours[*cells] - exact, magnitude - abs(exact)], axis=1)
        errors_db.append(20 * np.log10(misses / np.linalg.norm(exact)))
    ours_db, theirs_db = np.max(errors_db, axis=0)
    yield Figure(
        "Heatmap error against the direct sum, worst of 4 simulated scenes",
        ours_db,
        "dB",
        at_most=-40,
        beside=f"OpenRadar {theirs_db:.1f} dB, in magnitude alone and at its best scale",
    )

    frames = np.tile(scenes, (64, 1, 1, 1, 1))
    ours_s, theirs_s = best_seconds(lambda: imager(frames, magnitudes=True), lambda: peer(frames))
    ours_ms, theirs_ms = 1e3 * ours_s / len(frames), 1e3 * theirs_s / len(frames)
    yield Figure(
        "Heatmap speed over OpenRadar's chain, one loop, 256 frames",
        theirs_s / ours_s,
        "x",
        at_least=3,
        beside=f"{ours_ms:.2f} ms a frame; OpenRadar {theirs_ms:.2f} ms",
    )
    (single_s,) = best_seconds(lambda: imager(frames[:1]), repeats=20)
    yield Figure("Heatmap of a single frame", 1e3 * single_s, "ms", at_most=10)


@benchmark
def cube(scratch: Path) -> Iterator[Figure]:
    """Each starts from the same two-lane int16 words and ends with float32 dB."""
    import numpy as np
    from xwr import rsp
    from xwr.rsp.numpy import AWR1642Boost

    import rfradar
    from tests.radar.scenes import shipped

    dsp = openradar()
    from mmwave.dataloader import DCA1000

    frames, loops, samples = 400, 128, 512
    words = np.random.default_rng(0).integers(-2000, 2000, (frames, loops * samples * 2), np.int16)
    profile = shipped(
        "iwr6843isk.cfg", loops=loops, samples=samples, transmitters=(0,), enabled_rx=(0,)
    )
    words.tofile(scratch / "adc_data.bin")
    capture = rfradar.open_capture(scratch / "adc_data.bin", profile, iq_order="iiqq")
    cubes = np.empty((4, frames, samples, loops), np.float32)

    def ours() -> None:
        for chosen, part in rfradar.range_doppler_batches(capture):
            cubes[0, chosen[0] : chosen[-1] + 1] = part

    def theirs() -> None:
        for frame, out in zip(words, cubes[1], strict=True):
            signals = DCA1000.organize(frame, loops, 1, samples)
            by_range = dsp.range_processing(signals, dsp.Window.HANNING)
            log2, _ = dsp.doppler_processing(
                by_range, 1, interleaved=False, window_type_2d=dsp.Window.HANNING
            )
            out[...] = np.fft.fftshift(log2, axes=1) * (20 * np.log10(2))

    processor = AWR1642Boost(window=True)

    def xwr(batch: int) -> None:
        for first in range(0, frames, batch):
            chunk = words[first : first + batch].reshape(batch, loops, 1, 1, -1)
            spectrum = processor.doppler_range(rsp.iq_from_iiqq(chunk, sample_swap=True))
            level = 20 * np.log10(np.abs(spectrum[:, :, 0, 0]))
            cubes[2, first : first + batch] = level.swapaxes(1, 2)

    raw = capture.raw(slice(None))
    ours_s, memory_s, openradar_s, *xwr_s = best_seconds(
        ours, lambda: rfradar.trd_cube(raw), theirs, lambda: xwr(1), lambda: xwr(8), repeats=3
    )
    # Up to a constant, all three must have computed the same cube. OpenRadar's window differs.
    for other, least in ((cubes[1], 0.9), (cubes[2], 0.999)):
        assert np.corrcoef(cubes[0, 7].ravel(), other[7].ravel())[0, 1] > least
    times = (
        f"{ours_s:.3f} s from the file, {memory_s:.3f} s from memory; from memory, "
        f"OpenRadar {openradar_s:.2f} s and xwr {min(xwr_s):.2f} s"
    )
    work = "400 x 512 x 128 cube from int16, speed over"
    yield Figure(f"{work} OpenRadar", openradar_s / ours_s, "x", at_least=6, beside=times)
    yield Figure(f"{work} the fastest peer", min(openradar_s, *xwr_s) / ours_s, "x", at_least=2)


def _long_capture(folder: Path, config: Path, seconds: int, source: Path | None = None) -> None:
    """A cascade capture whose parts of 10 s are all hard links to the same four files."""
    import numpy as np

    import rfradar

    profile = rfradar.load_profile(config)
    frames = round(10 / profile.frame_period_s)
    if source is None:
        noise = np.random.default_rng(0).integers(-99, 99, (7, *profile.raw_shape), np.int16)
        rfradar.write_cascade(source := folder, profile, (noise[k % 7] for k in range(frames)))
    folder.mkdir(exist_ok=True)
    for part in range(seconds // 10):
        time_us = (part * frames + np.arange(frames)) * round(profile.frame_period_s * 1e6)
        for device in rfradar.DEVICES:
            if not (path := folder / f"{device}_{part:04d}_data.bin").exists():
                os.link(source / f"{device}_0000_data.bin", path)
            rfradar.write_index(folder / f"{device}_{part:04d}_idx.bin", profile, time_us)


@benchmark
def recordings(scratch: Path) -> Iterator[Figure]:
    """Both commands as typed, start-up included; the files are in the page cache."""
    import rfradar

    def process(capture: Path, ghz: int) -> tuple[float, float]:
        config, usages = rfradar.PROFILES_DIR / f"cascade-{ghz}.toml", []
        for command in ("heatmaps", "cubes"):
            words = ["rfdataset", command, capture, "--config", config, "-o", scratch / "out.npz"]
            usages.append(run_command(words))
            (scratch / "out.npz").unlink()
        return sum(usage.wall_s for usage in usages), max(usage.peak_mb for usage in usages)

    config = rfradar.PROFILES_DIR / "cascade-77.toml"
    _long_capture(scratch / "1", config, 60)
    wall_s, peak_mb = zip(*(process(scratch / "1", ghz) for ghz in (77, 79)), strict=True)
    work = "Two radars at 16 loops, files to heatmaps and cubes"
    yield Figure(f"{work}, 1 minute", 60 / sum(wall_s), "x real time", at_least=4)
    yield Figure("Their peak memory, 1 minute", max(peak_mb), "MB", at_most=1000)
    _long_capture(scratch / "10", config, 600, scratch / "1")
    long_s, long_mb = process(scratch / "10", 77)
    yield Figure(
        f"{work}, 10 minutes",
        600 / (2 * long_s),
        "x real time",
        at_least=4,
        beside="twice one radar's time",
    )
    yield Figure("Their peak memory, 10 minutes", long_mb, "MB", at_most=1000)


@benchmark
def real_frame(scratch: Path) -> Iterator[Figure]:
    from tests.radar.scenes import real_coherence

    if DATA.is_dir():
        coherence, at_peaks = (real_coherence(DATA, scratch, search_m=m) for m in (0, 0.04))
        yield Figure(
            "Coherence of the real cascade frame, worst of 3 off-axis reflectors",
            min(coherence),
            "",
            at_least=0.98,
            beside="at 2.67, 4.51 and 6.52 m: {:.3f}, {:.3f}, {:.3f}; ".format(*coherence)
            + "at each one's own peak in range: {:.3f}, {:.3f}, {:.3f}".format(*at_peaks),
        )


@benchmark
def presence_and_points(scratch: Path) -> Iterator[Figure]:
    """As a build makes them: 10 rows a second, from the files of a simulated walk."""
    import numpy as np

    import rfcapture
    from rfcore.workers import only_cores, thread_pool
    from rfdataset.products.contents import Contents
    from rfdataset.sources.radars import take_radar
    from rfrig.sim.bulk import Plan, simulate

    seconds = 8
    study = rfcapture.create_study(scratch, simulated=True, cameras=0, profile="full")
    (take,) = simulate(study, Plan(seconds=seconds, true_labels=True))
    radars = [take_radar(take, name, None, stream.valid) for name, stream in take.radars.items()]
    for name, product in Contents.of(["presence", "points"]).products.items():

        def rows(radar: Any, product: Any = product) -> int:
            return sum(1 for _ in product.rows(radar, np.flatnonzero(radar.frames.valid)[::2]))

        def both() -> None:
            with thread_pool() as pool, only_cores(1):
                list(pool.map(rows, radars))

        start_s = time.process_time()
        (wall_s,) = best_seconds(both, repeats=3)
        beside = f"{(time.process_time() - start_s) / 3 / seconds:.2f} CPU s for each second"
        work = f"`{name}` of two 16-loop cascades, a core for each"
        yield Figure(work, seconds / wall_s, "x real time", at_least=4, beside=beside)
