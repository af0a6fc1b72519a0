"""Running BlazePose only where it pays: on a few views a tick, with crops from the 3D track."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from queue import SimpleQueue

import cv2
import numpy as np

from rfcalib.footage.ticks import Footage
from rfcalib.footage.video import brightened
from rfcalib.poses.data.detections import NOBODY, Detections, Row
from rfcalib.poses.detect.blazepose import BlazePose, Crop
from rfcalib.poses.detect.overlap import clearance, outline
from rfcalib.poses.detect.search import Search
from rfcalib.poses.people.tracking import Sights, Track, Tracker, centre_m
from rfcalib.poses.triangulate.rays import Viewpoints
from rfcore.arrays import Floats, Image
from rfcore.progress import track as with_progress
from rfcore.skeleton import L_HIP, NECK, R_HIP
from rfcore.workers import cores, thread_pool

_BODY_MARGIN_M = 0.17  # from the outermost keypoint to the crown, fingertips or toes
_TIGHTNESS = 0.87  # a tighter crop than the network asks for gives it more pixels, and less error


@dataclass
class _Looks:
    """What to do with one camera's frame."""

    people: list[int] = field(default_factory=list)  # whom to locate
    window: Crop | None = None  # to search for people who are not followed yet
    # Of everyone expected in the picture:
    crops: dict[int, Crop] = field(default_factory=dict)
    outlines: dict[int, Floats] = field(default_factory=dict)
    mirrored: bool = False

    def knows(self, crop: Crop) -> bool:
        return any(map(crop.overlaps, self.crops.values()))

    def others(self, person: int | None = None) -> list[Floats]:
        return [strokes for other, strokes in self.outlines.items() if other != person]


def detect_steered(footage: Footage, weights: Mapping[str, bytes], views: int) -> Detections:
    """Follow everyone, each through `views` cameras a tick."""
    networks: SimpleQueue[BlazePose] = SimpleQueue()
    for _ in range(min(cores(), len(footage.cameras))):
        networks.put(BlazePose(weights))
    cv2.setNumThreads(1)
    director, rows = _Director(footage, views), []
    with ExitStack() as stack:
        readers = [stack.enter_context(source.reader()) for source in footage.sources]
        pool = stack.enter_context(thread_pool())
        for tick in with_progress(range(len(footage.time_ns)), "Poses", len(footage.time_ns)):
            frames = footage.frame_at[:, tick].tolist()
            jobs = [
                pool.submit(_look, networks, readers[camera], camera, frames[camera], looks)
                for camera, looks in director.plan(tick).items()
            ]
            found = [row for job in jobs for row in job.result()]
            director.take_in(tick, Detections.of(found))
            rows += found
    return Detections.of(rows)


def _look(
    networks: SimpleQueue[BlazePose],
    read: Callable[[int], Image | None],
    camera: int,
    frame: int,
    looks: _Looks,
) -> list[Row]:
    if (image := read(frame)) is None:
        return []
    image, network = brightened(image), networks.get()
    try:
        bodies = [
            network.locate(
                image, looks.crops[p], looks.mirrored, looks.others(p), looks.outlines[p]
            )
            for p in looks.people
        ]
        for crop in network.find(image, looks.window, looks.others()) if looks.window else ():
            # The finder's crops are rough: a second look gives labels as good as the rest.
            rough = None if looks.knows(crop) else network.locate(image, crop)
            if rough and not looks.knows(rough.crop):
                bodies.append(network.locate(image, rough.crop))
    finally:
        networks.put(network)
    rows = [(camera, frame, body.pixels, body.confidence) for body in bodies if body]
    return rows or ([(camera, frame, *NOBODY)] if looks.people else [])


class _Director:
    """Decides, tick by tick, where to look."""

    def __init__(self, footage: Footage, views: int) -> None:
        self.footage, self.views = footage, views
        self.viewpoints = Viewpoints(footage.cameras)
        self.tracker = Tracker()
        cameras = len(footage.cameras)
        self.last_look: dict[Track, Floats] = defaultdict(lambda: np.full(cameras, -3.0))
        self.looks_taken = np.zeros(cameras, int)
        self.search = Search(footage)

    def plan(self, tick: int) -> dict[int, _Looks]:
        time_s, filming = tick * self.footage.period_s, self.footage.frame_at[:, tick] >= 0
        plan: dict[int, _Looks] = defaultdict(_Looks)
        for camera, window in self.search.windows(time_s, filming, self.tracker).items():
            plan[camera].window = window
        if not (people := self.tracker.present):
            return plan
        exposure_s = [
            (source.time_ns[frame] - self.footage.time_ns[0]) / 1e9
            for source, frame in zip(
                self.footage.sources, self.footage.frame_at[:, tick], strict=True
            )
        ]
        poses_m = np.stack([person.expected_m(np.array(exposure_s)) for person in people], axis=1)
        cameras = self.footage.cameras
        pixels = np.array([c.project(pose) for c, pose in zip(cameras, poses_m, strict=True)])
        size = np.array([camera.size for camera in cameras])[:, None, None]
        ray_m = centre_m(poses_m) - self.viewpoints.centre_m[:, None]  # [camera, person, xyz]
        px_per_m = self.viewpoints.focal_px[:, None] / np.linalg.norm(ray_m, axis=-1)
        hip_px, up_px = _crops(pixels, px_per_m)
        quality = ((pixels >= 0) & (pixels < size)).all(axis=-1).mean(axis=-1) ** 2
        quality *= filming[:, None] & (quality > 0.15) & np.isfinite(up_px).all(axis=-1)
        quality *= clearance(ray_m, poses_m[:, :, NECK] - centre_m(poses_m))
        for index, person in enumerate(people):
            for camera in self._choose(tick, person, quality[:, index], ray_m[:, index]):
                plan[camera].people.append(index)
        for camera, looks in plan.items():
            for index in np.flatnonzero(quality[camera]).tolist():
                looks.crops[index] = Crop(hip_px[camera, index], up_px[camera, index])
                looks.outlines[index] = outline(pixels[camera, index], px_per_m[camera, index])
            # The network's errors differ between a picture and its mirror image, so they cancel.
            self.looks_taken[camera] += 1
            looks.mirrored = bool((self.looks_taken[camera] + camera) % 2)
        return dict(sorted(plan.items(), key=lambda job: -len(job[1].people) - bool(job[1].window)))

    def _choose(self, tick: int, person: Track, quality: Floats, ray_m: Floats) -> list[int]:
        """Good views that differ in direction, favouring those that waited longest."""
        last_look, chosen = self.last_look[person], []
        score = quality * (np.minimum(tick - last_look, 6) + 0.5)
        direction = ray_m / np.linalg.norm(ray_m, axis=1, keepdims=True)
        in_doubt = 2 * person.agreeing <= self.views
        for _ in range(self.views * (1 + in_doubt)):
            if score[camera := int(score.argmax())] <= 0:
                break
            chosen.append(camera)
            score = score * (1 - 0.6 * np.maximum(direction @ direction[camera], 0) ** 4)
            score[camera] = 0
        last_look[chosen] = tick
        return chosen

    def take_in(self, tick: int, found: Detections) -> None:
        sights = Sights.of(self.footage.cameras, found, self.footage.seconds(found))
        time_s = tick * self.footage.period_s
        unexplained = self.tracker.update(tick, time_s, sights)
        self.search.take_in(time_s, self.tracker, unexplained)


def _crops(pixels: Floats, px_per_m: Floats) -> tuple[Floats, Floats]:
    """The fields of `Crop` [camera, person, xy] for poses [camera, person, keypoint, xy]."""
    hip_px = (pixels[:, :, R_HIP] + pixels[:, :, L_HIP]) / 2
    radius_px = np.fmax.reduce(np.linalg.norm(pixels - hip_px[:, :, None], axis=-1), axis=-1)
    radius_px += _BODY_MARGIN_M * px_per_m
    spine = pixels[:, :, NECK] - hip_px
    return hip_px, spine * (_TIGHTNESS * radius_px / np.linalg.norm(spine, axis=-1))[..., None]
