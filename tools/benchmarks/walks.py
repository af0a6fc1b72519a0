"""Simulated walks in front of a radar that stands anywhere, for benchmarks and tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import rfradar
from rfcalib.radars.echoes import Echoes, find_echoes
from rfcalib.radars.placement import RadarPlacement
from rfcalib.radars.track import Labels
from rfcore.arrays import Complexes, Floats, Ints
from rfcore.skeleton import L_HIP, R_HIP
from rfradar.dsp.imaging import line_channels
from rfrig.sim import gait, paths
from rfrig.sim.echo import Radar
from rfrig.sim.motion import Motion, chain
from rfrig.sim.people import Body, Person, seeded, walker
from rfrig.sim.room import Room
from rfrig.sim.studio import mounting

CLOCK_ERROR_NS = 10**9  # what the stream claims, so that its clock gives the fit no help
BENCHMARK_SEEDS = range(10_000, 20_000)  # no threshold is set on these rooms, and no test uses them
_RADAR_EFFECTS = ["fan", "curtain", "operator", "near-wall", "interference", "drift"]
_RADAR_EFFECTS += ["stale-channels", "uncalibrated"]
_LABEL_NOISE_M, _LABEL_BIAS_M = 0.02 / np.sqrt(3), 0.01  # on each axis


@dataclass(frozen=True)
class Walk:
    folder: Path
    profile: rfradar.Profile
    time_ns: Ints  # [frame] by the radar's wrong clock
    labels: Labels
    truth: RadarPlacement
    true_m: Floats  # [frame, keypoint, xyz] at the labels' times
    channel_gain: Complexes  # [chirp, sample, rx]

    def echoes(
        self,
        frames: int,
        channels: rfradar.ChannelErrors | None = None,
        expected: RadarPlacement | None = None,
    ) -> Echoes:
        capture = rfradar.open_capture(self.folder, self.profile, channels)
        return find_echoes(capture, self.time_ns, CLOCK_ERROR_NS, self.labels, frames, expected)

    def focus(self, channels: rfradar.ChannelErrors | None = None) -> tuple[float, float]:
        """The coherence of a point on boresight, and the direction cosine at which it appears."""
        profile, cosines = self.profile, np.linspace(-1, 1, 2001)
        gain = self.channel_gain.swapaxes(1, 2) * (channels.correction(profile) if channels else 1)
        line = line_channels(profile)
        along_m = (profile.tx_position_m[:, :1] + profile.rx_position_m[:, 0])[line]
        beams = 0
        for samples in np.array_split(np.arange(profile.samples), 4):
            turns = np.outer(cosines, along_m) * profile.frequency_hz[samples].mean() / 299_792_458
            phasors = np.exp(1j * np.angle(gain[line][:, samples])).mean(axis=1)
            beams += np.abs(np.exp(2j * np.pi * turns) @ phasors) / (4 * len(along_m))
        return float(np.max(beams)), float(cosines[np.argmax(beams)])

    def mapping_error_m(
        self, radar: RadarPlacement, channels: rfradar.ChannelErrors | None = None
    ) -> float:
        """How far from their true places in the heatmap the keypoints land: root mean square."""
        depth_m, across_m = np.moveaxis(self.truth.to_heatmap(self.true_m), -1, 0)
        range_m = np.hypot(depth_m, across_m)
        across_m = across_m + range_m * self.focus(channels)[1]
        true_m = np.stack([np.sqrt(range_m**2 - across_m**2), across_m], axis=-1)
        found_m = radar.to_heatmap(self.true_m)
        return float(np.sqrt(((found_m - true_m) ** 2).sum(axis=-1).mean()))

    def clock_error_s(self, radar: RadarPlacement) -> float:
        return abs(radar.time_offset_ns - self.truth.time_offset_ns) / 1e9


def simulate_walk(
    folder: Path,
    path: str | Motion,
    vertical: bool,
    seed: int,
    seconds: float = 30.0,
    effects: Sequence[str] = (),
    board: rfradar.ChannelCalibration | None = None,
) -> Walk:
    """`path` is "wander", "circle", "line", a posture, or a recorded clip to repeat.

    `board` gives the radar a real one's channel errors.
    """
    rng = seeded("walk", seed, vertical)
    body = replace(Body.of(f"walker {seed} {vertical}"), girth=rng.uniform(0.8, 1.3))
    person = _person(body, path, seconds + 2, rng)
    bearing_rad, distance_m = rng.uniform(0, 2 * np.pi), rng.uniform(3.8, 4.7)
    turn = Rotation.from_euler("z", bearing_rad)
    position_m = turn.apply([0, -distance_m, rng.uniform(0.7, 1.5)])
    tilt = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * [5, 5, 15], degrees=True)
    axis = rng.choice([-1, 1]) * (turn * tilt).apply([0, 0, 1] if vertical else [1, 0, 0])
    room = Room(
        seed=seed,
        floor_reflection=rng.uniform(0.15, 0.35),
        shine=rng.uniform(1, 3),
        range_bias_m=rng.uniform(-0.05, 0.05),
    ).with_effects(effects)
    truth = RadarPlacement(position_m, axis, room.range_bias_m, round(rng.uniform(-5e8, 5e8)))

    profile = replace(rfradar.load_profile(rfradar.PROFILES_DIR / "cascade-light-77.toml"), loops=1)
    time_s = 1 + np.arange(rng.uniform(0, profile.frame_period_s), seconds, profile.frame_period_s)
    radar = Radar(profile, mounting(position_m, axis), room, seed)
    if board:
        radar.channel_gain *= board.correction(profile).conj().swapaxes(1, 2)
    frames = radar.frames([person, *room.operators(seconds + 2, position_m)], time_s, seed)
    rfradar.write_cascade(folder, profile, frames)
    label_ns = 10**9 + np.arange(round(10 * seconds)) * 10**8
    true_m = person.motion.at(label_ns / 1e9)
    labels = Labels(label_ns, detected(true_m, rng)[:, None])
    time_ns = np.rint(time_s * 1e9).astype(np.int64) - truth.time_offset_ns
    return Walk(folder, profile, time_ns, labels, truth, true_m, radar.channel_gain)


def hard_effects(seed: int) -> list[str]:
    """One to three of the effects that a radar sees."""
    rng = seeded("hard room", seed)
    return rng.choice(_RADAR_EFFECTS, rng.integers(1, 4), replace=False).tolist()


def detected(true_m: Floats, rng: np.random.Generator) -> Floats:
    """Poses [frame, keypoint, xyz] with noise, and with a bias that turns with the body."""
    x, y, _ = (true_m[:, R_HIP] - true_m[:, L_HIP]).T
    heading = Rotation.from_euler("z", np.arctan2(y, x)[:, None]).as_matrix()
    bias_m = rng.normal(0, _LABEL_BIAS_M, true_m.shape[1:]) @ heading.swapaxes(1, 2)
    return true_m + bias_m + rng.normal(0, _LABEL_NOISE_M, true_m.shape)


def _person(body: Body, path: str | Motion, seconds: float, rng: np.random.Generator) -> Person:
    if isinstance(path, Motion):
        return Person(body, chain([path], seconds, rng).moved(scale=body.scale))
    if path not in ("circle", "line"):
        return walker(body, seconds, rng, path.replace("wander", "walk"))
    length_m = rng.uniform(2.2, 3.2)
    width_m = length_m if path == "circle" else 0.2
    track_m = paths.oval(seconds, rng.uniform(0.8, 1.2), length_m, width_m)
    motion = gait.walk(track_m, gait.Gait(), body.height_m)
    return Person(body, motion.moved(rng.uniform(0, np.pi)))
