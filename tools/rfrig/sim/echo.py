"""Raw radar frames of people in a room, summed over true TX to scatterer to RX paths.

Nothing here is shared with the imager, so that a sign error in one cannot cancel in the other.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from rfcore.arrays import Complexes, Floats, Ints
from rfcore.rigid import Rigid
from rfradar import Profile
from rfrig.sim.clutter import moving_things
from rfrig.sim.people import Person, seeded
from rfrig.sim.room import Room
from rfrig.sim.scatterers import on_body
from rfrig.sim.studio import WALL_M
from rfrig.sim.vectors import unit

_LIGHT_M_PER_S = 299_792_458.0
_COUNTS_AT_1_M = 80.0  # ADC amplitude of a scatterer of amplitude 1
_PATHS_PER_PERSON = 140  # the strongest of each frame; the rest lie in the noise
_FRAMES_PER_BLOCK = 64
_WARMING_S = 30.0
_BURST_SAMPLES, _BURST_COUNTS = 6, 3000.0
_BAFFLE_DEPTH_M, _BAFFLE_TRANSMISSION = 0.9, 0.4

Paths = tuple[Floats, Floats, Floats, Floats]
"""The arguments of `Radar._sum`, each with a leading frame axis."""


class Radar:
    def __init__(
        self, profile: Profile, world_from_array: Rigid, room: Room | None = None, seed: int = 0
    ) -> None:
        """`seed` draws the board's channel errors."""
        self.profile, self.room = profile, room or Room()
        self._array_from_world = world_from_array.inverse()
        self._centre_m = world_from_array.translation_m
        self._tx_m = world_from_array.apply(profile.tx_position_m)
        self._rx_m = world_from_array.apply(profile.rx_position_m)
        self._chirp_s = profile.idle_s + profile.ramp_end_s
        self._first_hz = profile.start_hz + profile.slope_hz_per_s * profile.adc_start_s
        self._step_hz = profile.slope_hz_per_s / profile.sample_rate_hz
        error = seeded("channels", seed).normal(size=(2, len(self._tx_m), 1, len(self._rx_m)))
        self.channel_gain = np.exp(self.room.channel_error_rad * (0.5 * error[0] + 1j * error[1]))
        phase, delay, drift = self._by_antenna(seeded("antennas", seed))
        hz = self._step_hz * np.arange(profile.samples)[:, None]
        delay_rad = 2 * np.pi * hz * self.room.antenna_delay_m * delay / _LIGHT_M_PER_S
        self.channel_gain = self.channel_gain * np.exp(
            1j * (self.room.antenna_error_rad * phase + delay_rad)
        )
        self.channel_gain = self.channel_gain.astype(np.complex64)  # [chirp, sample, rx]
        self._drift_rad = self.room.drift_rad * drift
        self._still = self._furniture(world_from_array)

    def _by_antenna(self, rng: np.random.Generator) -> Floats:
        """[3, chirp, 1, rx]: errors that are a transmitter's plus a receiver's."""
        transmitters = rng.normal(size=(3, 16))[:, list(self.profile.transmitters)]
        return transmitters[..., None, None] + rng.normal(size=(3, 1, 1, len(self._rx_m)))

    def frames(self, people: Sequence[Person], time_s: Floats, seed: int = 0) -> Iterator[Ints]:
        """int16 [loop, chirp, sample, rx, iq] of each frame that starts at a time [frame]."""
        rng = seeded("noise", seed)
        size = 2 * self._still.size
        # A random window on one long draw is as white as a fresh draw, and far cheaper.
        noise = self.room.noise_counts * rng.standard_normal(size + (1 << 20), np.float32)
        for first in range(0, len(time_s), _FRAMES_PER_BLOCK):
            block_s = time_s[first : first + _FRAMES_PER_BLOCK]
            paths = [self._body_paths(person, block_s) for person in people]
            paths += self._clutter_paths(block_s)
            for frame in range(len(block_s)):
                signal = self._still.copy()
                for path in paths:
                    signal += self._sum(*(values[frame] for values in path))
                warmed = 1 - np.exp(-block_s[frame] / _WARMING_S)
                drift = np.exp(1j * self._drift_rad * warmed).astype(np.complex64)
                signal *= self.channel_gain * drift
                self._interfere(signal, seeded("bursts", seed, first + frame))
                counts = signal.view(np.float32).reshape(*signal.shape, 2)
                start = rng.integers(len(noise) - size)
                counts += noise[start : start + size].reshape(counts.shape)
                yield np.rint(counts.clip(-32768, 32767, out=counts), out=counts).astype(np.int16)

    def _interfere(self, signal: Complexes, rng: np.random.Generator) -> None:
        """Another radar's sweep crosses ours, and is heard by all receivers for a moment."""
        hit = np.argwhere(rng.random(signal.shape[:2]) < self.room.interfered_share)
        first = rng.integers(self.profile.samples - _BURST_SAMPLES, size=(len(hit), 1))
        turns = rng.random((len(hit), _BURST_SAMPLES, 1)) + rng.random(signal.shape[3])
        where = hit[:, :1], hit[:, 1:], first + np.arange(_BURST_SAMPLES)
        signal[where] += _BURST_COUNTS * np.exp(2j * np.pi * turns)

    @property
    def _frame_s(self) -> float:
        return max(self.profile.loops * len(self._tx_m) * self._chirp_s, 1e-3)

    def _clutter_paths(self, time_s: Floats) -> list[Paths]:
        if not (things := moving_things(self.room, self._centre_m, time_s, self._frame_s)):
            return []
        now_m = things[0].position_m
        before_m, after_m = (np.linalg.norm(t.position_m - self._centre_m, axis=-1) for t in things)
        amplitude = things[0].amplitude * self._reach(now_m, now_m)
        return [(now_m, now_m, 2 * (after_m - before_m) / self._frame_s, amplitude)]

    def _body_paths(self, person: Person, time_s: Floats) -> Paths:
        step_s = self._frame_s
        now, later = (
            on_body(person, time_s + delay_s, self._centre_m, self.room.shine)
            for delay_s in (0, step_s)
        )
        # A bounce on one leg of the trip makes that leg end at the body's mirror image.
        direct_m = np.stack([now.position_m, later.position_m])
        floor_m = direct_m * [1, 1, -1]
        wall_m = direct_m * [-1, 1, 1] + [2 * self.room.wall_m, 0, 0]
        out_m = np.concatenate([direct_m, direct_m, floor_m, direct_m, wall_m], axis=2)
        back_m = np.concatenate([direct_m, floor_m, direct_m, wall_m, direct_m], axis=2)
        bounces = [1, *[-self.room.floor_reflection] * 2, *[-self.room.wall_reflection] * 2]
        amplitude = np.concatenate([bounce * now.amplitude for bounce in bounces], axis=1)
        amplitude *= self._reach(out_m[0], back_m[0])
        if self.room.baffle:
            amplitude *= _BAFFLE_TRANSMISSION
        keep = np.argsort(-np.abs(amplitude), axis=1)[:, :_PATHS_PER_PERSON]
        out_m, back_m = (np.take_along_axis(m, keep[None, ..., None], 2) for m in (out_m, back_m))
        length_m = sum(np.linalg.norm(m - self._centre_m, axis=-1) for m in (out_m, back_m))
        growth_m_per_s = np.diff(length_m, axis=0)[0] / step_s
        return out_m[0], back_m[0], growth_m_per_s, np.take_along_axis(amplitude, keep, 1)

    def _reach(self, out_m: Floats, back_m: Floats) -> Floats:
        """Counts per unit amplitude after spreading, both antenna patterns and the IF filter."""
        gain, length_m = np.array(_COUNTS_AT_1_M), np.array(0.0)
        for point_m in (out_m, back_m):
            local_m = self._array_from_world.apply(point_m)
            range_m = np.linalg.norm(local_m, axis=-1)
            _, ahead, above = np.moveaxis(unit(local_m), -1, 0)
            gain = gain * np.sqrt(np.maximum(ahead, 0)) * np.exp(-1.2 * above**2) / range_m
            length_m = length_m + range_m
        return gain * (length_m * self._step_hz < _LIGHT_M_PER_S)

    def _furniture(self, world_from_array: Rigid) -> Complexes:
        rng, count = seeded("furniture", self.room.seed), self.room.furniture
        points_m = rng.uniform([-WALL_M, -WALL_M, 0], [WALL_M, WALL_M, 2.5], (count, 3))
        things = [*np.c_[points_m, rng.lognormal(1.5, 0.7, count)], *self.room.reflectors]
        things.append((*world_from_array.apply(np.array([0, 0.15, 0])), 0.03))  # antenna leakage
        if self.room.baffle:
            board_m = rng.uniform([-0.6, 0, -0.6], [0.6, 0.01, 0.6], (12, 3))
            board_m[:, 1] += _BAFFLE_DEPTH_M
            things += [(*point_m, 2.0) for point_m in world_from_array.apply(board_m)]
        points_m, amplitude = np.array(things)[:, :3], np.array(things)[:, 3]
        amplitude = amplitude * self._reach(points_m, points_m)
        return np.ascontiguousarray(self._sum(points_m, points_m, 0 * amplitude, amplitude))

    def _sum(
        self, out_m: Floats, back_m: Floats, growth_m_per_s: Floats, amplitude: Floats
    ) -> Complexes:
        """[loop, chirp, sample, rx] of paths from TX to `out_m` [path, xyz] and `back_m` to RX."""
        chirps, loops = len(self._tx_m), self.profile.loops
        chirp_s = self._chirp_s * np.arange(chirps)[:, None]
        loop_s = self._chirp_s * chirps * np.arange(loops)[:, None]
        tx_m = np.linalg.norm(out_m - self._tx_m[:, None], axis=-1) + growth_m_per_s * chirp_s
        rx_m = np.linalg.norm(back_m - self._rx_m[:, None], axis=-1) + 2 * self.room.range_bias_m
        # Path lengths add, so their waves multiply and the sum over paths is a matrix product.
        sent = self._wave(tx_m) * amplitude.astype(np.float32)
        sent = self._wave(growth_m_per_s * loop_s)[:, :, None] * sent[:, None]
        signal = sent.reshape(len(sent), loops * chirps, -1) @ self._wave(rx_m).swapaxes(1, 2)
        return signal.reshape(len(sent), loops, chirps, -1).transpose(1, 2, 0, 3)

    def _wave(self, length_m: Floats) -> Complexes:
        """exp(+j 2 pi f_n length / c), complex64 [sample, ...]."""
        delay_s = length_m / _LIGHT_M_PER_S
        wave = np.empty((self.profile.samples, *length_m.shape), np.complex64)
        wave[0] = np.exp(2j * np.pi * self._first_hz * delay_s)
        turn, done = np.exp(2j * np.pi * self._step_hz * delay_s), 1
        while done < len(wave):  # each pass doubles the samples, with no further exponential
            count = min(done, len(wave) - done)
            np.multiply(wave[:count], turn.astype(np.complex64), out=wave[done : done + count])
            turn, done = turn * turn, done + count
        return wave
