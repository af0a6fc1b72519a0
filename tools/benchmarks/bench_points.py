"""Points from raw frames, beside OpenRadar's CFAR and angle chain."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tools.benchmarks.bench_radar import openradar
from tools.benchmarks.harness import DATA, Figure, benchmark, best_seconds

ON_BODY_M = 0.3  # from the nearest point of the skin


def _openradar_points(profile: Any, bound: float, peaks_only: bool, frame: Any) -> Any:
    """The steps of its own demo, with its convolution applied to whole axes for speed."""
    import numpy as np

    dsp = openradar()
    by_range = dsp.range_processing(frame.reshape(-1, *frame.shape[2:]), dsp.Window.BLACKMAN)
    level, channels = dsp.doppler_processing(
        by_range, 3, clutter_removal_enabled=True, window_type_2d=dsp.Window.HAMMING
    )
    window = {"l_bound": bound, "guard_len": 4, "noise_len": 8}
    found = (level > dsp.ca_(level, **window)[0]) & (level > dsp.ca_(level.T, **window)[0].T)
    if peaks_only:
        found &= (level > np.roll(level, 1, axis=0)) & (level > np.roll(level, -1, axis=0))
    bins, doppler = np.nonzero(found)
    cycles = np.fft.fftfreq(profile.loops)[doppler]
    turns = np.exp(-2j * np.pi * np.outer(np.repeat(np.arange(3), 4) / 3, cycles))
    with np.errstate(invalid="ignore"):
        directions = np.transpose(dsp.naive_xyz(channels[bins, :, doppler].T * turns))
    return directions[np.isfinite(directions[:, 1])] * (
        profile.range_bin_m * bins[np.isfinite(directions[:, 1]), None]
    )


def _walks(profile: Any, seeds: range) -> list[tuple[Any, Any]]:
    """Frames, each with the skin's points [point, xyz] in the array's frame."""
    import numpy as np

    from rfradar.raw.reader import to_complex
    from rfrig.sim import echo, people, scatterers, studio

    mounting, time_s, found = studio.mounting([0, -3, 1], [1, 0, 0]), np.arange(0, 10, 0.25), []
    for seed in seeds:
        person = people.walker(people.Body.of(f"p{seed}"), 10, np.random.default_rng(seed))
        radar = echo.Radar(profile, mounting, echo.Room(seed), seed)
        skin_m = scatterers.on_body(person, time_s, mounting.translation_m, 1).position_m
        frames = (to_complex(raw).swapaxes(2, 3) for raw in radar.frames([person], time_s, seed))
        found += zip(frames, mounting.inverse().apply(skin_m), strict=True)
    return found


def _on_and_off(find: Callable[[Any], Any], walks: Any, signs: Any = 1) -> tuple[float, float]:
    """Points a frame."""
    import numpy as np

    near = np.concatenate(
        [
            np.linalg.norm(signs * find(frame)[:, None, :3] - skin_m, axis=-1).min(axis=1)
            < ON_BODY_M
            for frame, skin_m in walks
        ]
    )
    return near.sum() / len(walks), (~near).sum() / len(walks)


@benchmark
def walker(scratch: Path) -> Iterator[Figure]:
    """OpenRadar's threshold, peak picking and axis signs are tuned on other walks."""
    from itertools import product

    import numpy as np

    import rfradar
    from tests.radar.scenes import shipped

    profile = shipped("iwr6843isk.cfg")
    tuning, scoring = _walks(profile, range(1)), _walks(profile, range(100, 104))

    def peer(bound: float, peaks_only: bool) -> Callable[[Any], Any]:
        return partial(_openradar_points, profile, bound, peaks_only)

    mirrorings = [np.array([x, 1, z]) for x, z in product((1, -1), repeat=2)]
    signs = max(mirrorings, key=lambda signs: _on_and_off(peer(12, True), tuning, signs)[0])
    settings = max(
        product((6, 9, 12, 15, 18, 24), (True, False)),
        key=lambda setting: np.subtract(*_on_and_off(peer(*setting), tuning, signs)),
    )
    ours, theirs = rfradar.PointFinder(profile), peer(*settings)
    (on, off), (their_on, their_off) = (
        _on_and_off(ours, scoring),
        _on_and_off(theirs, scoring, signs),
    )
    beside = f"OpenRadar at {settings}: {their_on:.1f} on, {their_off:.1f} off"
    yield Figure("Points on a simulated walker", on, "a frame", at_least=their_on, beside=beside)
    yield Figure("Points off the walker", off, "a frame", at_most=their_off)
    works = (lambda find=find: [find(frame) for frame, _ in scoring] for find in (ours, theirs))
    ours_ms, theirs_ms = (1e3 * s / len(scoring) for s in best_seconds(*works, repeats=3))
    beside = f"{ours_ms:.2f} ms a frame of 64 x 12 x 128; OpenRadar {theirs_ms:.2f} ms"
    yield Figure("Speed over OpenRadar", theirs_ms / ours_ms, "x", at_least=2, beside=beside)


@benchmark
def real_frame(scratch: Path) -> Iterator[Figure]:
    from tests.radar.scenes import real_point_misses_m

    if DATA.is_dir():
        misses_cm = 100 * real_point_misses_m(DATA, scratch)
        work = "The real cascade frame's 4 reflectors, worst distance to a point"
        yield Figure(work, misses_cm.max(), "cm", at_most=8, beside=f"{misses_cm.round(1)}")
