"""Where to search for people who are not followed yet. Searching is as dear as following."""

import numpy as np

from rfcalib.cameras.camera import Camera
from rfcalib.footage.ticks import Footage
from rfcalib.poses.detect.blazepose import Crop
from rfcalib.poses.people.tracking import Sights, Tracker, centre_m
from rfcore.arrays import Bools, Floats
from rfcore.skeleton import L_HIP, NECK, R_HIP

_SEARCH_PERIOD_S = 0.2  # between searches of one window, while someone is followed
# Between searches of all cameras, which grow rarer while they find nobody new.
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.3, 6.4
_USUAL_TORSO_M = 0.5
_LEAD_WINDOW_M = 3.2
_STRIDES = np.array([0.618034, 0.754878, 0.569840])  # irrational, so that patrols never repeat
_TURNED = ((1, 0), (0, 1), (-1, 0))


class Search:
    """Patrols one window at a time. Someone seen there is then sought in all cameras at once."""

    def __init__(self, footage: Footage) -> None:
        self.footage = footage
        self.patrols, self.next_patrol_s = 0, 0.0
        self.sweep_due, self.next_sweep_s, self.pause_s = True, 0.0, _SHORTEST_PAUSE_S
        self.lead_m: Floats | None = None  # [keypoint, xyz] of someone worth seeking
        self.tracks = 0

    def windows(self, time_s: float, filming: Bools, tracker: Tracker) -> dict[int, Crop]:
        """The window to search now, by camera."""
        cameras = {int(index): self.footage.cameras[index] for index in np.flatnonzero(filming)}
        if self.sweep_due and time_s >= self.next_sweep_s and len(cameras) > 1:
            lead_m, self.lead_m, self.sweep_due = self.lead_m, None, False
            self.next_sweep_s = time_s + self.pause_s
            self.pause_s = min(2 * self.pause_s, _LONGEST_PAUSE_S)
            if lead_m is None:
                return {index: _whole(camera) for index, camera in cameras.items()}
            middle_m = centre_m(lead_m)
            return {
                index: window
                for index, camera in cameras.items()
                if (window := _around(camera, middle_m, lead_m[NECK] - middle_m))
            }
        if not cameras or (tracker.present and time_s < self.next_patrol_s):
            return {}
        self.next_patrol_s = time_s + 0.99 * _SEARCH_PERIOD_S
        turns = range(1 if tracker.present else min(4, len(cameras)))
        return dict(self._patrol(cameras, tracker) for _ in turns)

    def _patrol(self, cameras: dict[int, Camera], tracker: Tracker) -> tuple[int, Crop]:
        """The finder sees only people who are upright and fill a third of its window's height."""
        self.patrols += 1
        which, *where = self.patrols * _STRIDES % 1
        index, camera = list(cameras.items())[int(which * len(cameras))]
        if self.patrols % 3 == 1:
            return index, _whole(camera)
        if tracker.present:
            return index, _beside(camera, centre_m(tracker.present[0].pose_m), *where)
        if self.patrols % 3 == 2:
            return index, _whole(camera, _TURNED[self.patrols // 3 % 3])
        return index, Crop.square(np.multiply(where, camera.size), 0.6 * min(camera.size))

    def take_in(self, time_s: float, tracker: Tracker, unexplained: Sights) -> None:
        lost = [track for track in tracker.present if track.agreeing < 2]
        if lost or len(tracker.tracks) > self.tracks:  # people come in groups
            self.sweep_due, self.tracks = True, len(tracker.tracks)
            self.pause_s = _SHORTEST_PAUSE_S
            self.next_sweep_s = min(self.next_sweep_s, time_s + self.pause_s)
        whole = unexplained[(unexplained.weight[:, [NECK, R_HIP, L_HIP]] > 0).all(axis=1)]
        if len(whole):
            self.sweep_due, self.lead_m = True, _at_usual_size(whole)
        elif lost:
            self.lead_m = lost[0].expected_m(time_s)


def _whole(camera: Camera, up: tuple[float, float] = (0, -1)) -> Crop:
    return Crop.square(np.divide(camera.size, 2), max(camera.size), up)


def _beside(camera: Camera, middle_m: Floats, across: float, away: float) -> Crop:
    """A window on someone who would stand on the same floor, `across` and `away` (0 to 1)."""
    rotation = camera.camera_from_world.rotation
    sideways = abs(rotation[0, 2]) > abs(rotation[1, 2])
    pixel = np.multiply(camera.size, (0.5, across) if sideways else (across, 0.5))
    level = (np.append(camera.normalize(pixel), 1) @ rotation)[:2]
    range_m = np.linalg.norm(middle_m - camera.centre_m) * (1.1 + away)
    place_m = np.append(camera.centre_m[:2] + range_m * level / np.hypot(*level), middle_m[2])
    return _around(camera, place_m, np.array([0, 0, 0.25])) or _whole(camera)


def _around(camera: Camera, middle_m: Floats, spine_m: Floats) -> Crop | None:
    """A window in which a person is upright, with room for a poor guess of their place."""
    middle_px, neck_px = camera.project(np.array([middle_m, middle_m + 0.1 * spine_m]))
    side_px = _LEAD_WINDOW_M * camera.focal_px / np.linalg.norm(middle_m - camera.centre_m)
    if not (np.abs(middle_px - middle_px.clip(0, camera.size)) < side_px / 4).all():
        return None
    up = np.nan_to_num(neck_px - middle_px) - np.array([0, 1e-6])
    return Crop.square(middle_px, min(side_px, max(camera.size)), up / np.hypot(*up))


def _at_usual_size(sights: Sights) -> Floats:
    """The surest sight's pose [keypoint, xyz], as far away as a torso of usual length would be."""
    best = sights.weight.sum(axis=1).argmax()
    direction = sights.mid_direction[best]
    torso_rad = np.linalg.norm(direction[NECK] - direction[R_HIP]) + 1e-6
    return sights.origin_m[best] + direction * (_USUAL_TORSO_M / torso_rad)
