"""What happens during a simulated take, and what each device of a rig makes of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

import rfradar
from rfcalib import Camera
from rfcapture import Rig
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.rigid import Rigid
from rfrig.sim import echo, footage, studio
from rfrig.sim.board import Print
from rfrig.sim.people import Person, seeded
from rfrig.sim.room import Room

MAX_SECONDS = 900.0
_DRIFT = 50e-6  # of a device's own oscillator


def check_seconds(seconds: float) -> None:
    if not 1 <= seconds <= MAX_SECONDS:
        raise InputError(f"A simulated take lasts 1 to {MAX_SECONDS:g} s, not {seconds:g} s.")


def true_cameras(rig: Rig) -> tuple[Camera, ...]:
    return studio.camera_ring({name: (c.width, c.height) for name, c in rig.cameras.items()})


def true_mountings(rig: Rig) -> dict[str, Rigid]:
    """`world_from_array` of each radar."""
    mountings = {}
    for name, radar in rig.radars.items():
        if radar.position_m is None or radar.axis is None:
            raise InputError(
                f"The simulator puts radar '{name}' at its measured position in rig.toml. "
                "Give it a position_m and an axis there."
            )
        mountings[name] = studio.true_mounting(radar.position_m, radar.axis)
    return mountings


@dataclass(frozen=True)
class Script:
    rig: Rig
    seconds: float
    people: tuple[Person, ...] = ()
    board: bool = False  # a board is waved in place of people, and the radars stay off
    room: Room = field(default_factory=Room)
    seed: int = 0

    @cached_property
    def profiles(self) -> dict[str, rfradar.Profile]:
        """Of the radars that run."""
        radars = {} if self.board else self.rig.radars
        return {name: rfradar.load_profile(r.config, r.board) for name, r in radars.items()}

    @cached_property
    def everyone(self) -> tuple[Person, ...]:
        radars_m = [radar.position_m for radar in self.rig.radars.values() if radar.position_m]
        return self.people + self.room.operators(
            self.seconds + 5, np.array([*radars_m, (0, -1)][0])
        )

    def frame_times_ns(self, device: str, seconds: float) -> Ints:
        """Scene times [frame] of a device that runs free, with a phase and a drift of its own."""
        camera = self.rig.cameras.get(device)
        period_s = 1 / camera.fps if camera else self.profiles[device].frame_period_s
        rng = seeded("phase", self.seed, device)
        beats = rng.uniform() + np.arange(round(seconds / period_s))
        return np.rint(1e9 * period_s * (1 + _DRIFT * rng.uniform(-1, 1)) * beats).astype(np.int64)

    def film(self, name: str, time_s: Floats, path: Path) -> None:
        """Write a camera's video, one frame for each scene time [frame]."""
        camera = next(camera for camera in true_cameras(self.rig) if camera.name == name)
        if self.board:
            frames = footage.of_board(camera, self._print(), self.seconds, time_s)
        else:
            frames = footage.of_people(camera, self.everyone, time_s, self.room)
        footage.write_video(path, frames, camera.size, self.rig.cameras[name].fps)

    def echoes(self, name: str, time_s: Floats) -> Iterator[Ints]:
        """A radar's int16 [loop, chirp, sample, rx, iq] for each scene time [frame]."""
        unit = list(self.rig.radars).index(name)
        room, (low_hz, high_hz) = self.room, self.profiles[name].band_hz
        others = (profile.band_hz for other, profile in self.profiles.items() if other != name)
        if any(low < high_hz and low_hz < high for low, high in others):
            room = room.with_effects(["interference"])
        radar = echo.Radar(self.profiles[name], true_mountings(self.rig)[name], room, unit)
        return radar.frames(self.everyone, time_s, seed=self.seed * len(self.rig.radars) + unit)

    def _print(self) -> Print:
        board = self.rig.board
        if board.kind != "charuco" or board.marker_m is None:
            raise InputError('The simulator waves ChArUco boards only: set kind = "charuco".')
        return Print.charuco(
            board.columns, board.rows, board.square_m, board.marker_m, board.dictionary
        )
