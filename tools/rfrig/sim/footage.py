"""Video files of what a simulated camera sees."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np

from rfcalib import Camera
from rfcore.arrays import Floats, Image
from rfrig.sim import board, mannequin
from rfrig.sim.lens import Lens
from rfrig.sim.people import Person, seeded
from rfrig.sim.room import Room

_FRAMES_PER_BLOCK = 200
# Like a camera's own encoder: no frame is held back or reordered.
_X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "20", "threads": "1"}


def of_people(
    camera: Camera, people: Sequence[Person], time_s: Floats, room: Room | None = None
) -> Iterator[Image]:
    """An RGB frame for each scene time [frame], which is the middle row's mid-exposure."""
    lens, room = Lens(camera), room or Room()
    pictures = _sharp(lens, people, time_s, room.readout_s)
    if room.exposure_s:
        moments = (time_s + room.exposure_s * share for share in (-1 / 3, 1 / 3))
        early, late = (_sharp(lens, people, each_s, room.readout_s) for each_s in moments)
        pictures = map(_mean, early, pictures, late)
    if room.brightness != 1 or room.noise_levels:
        pictures = _through_sensor(pictures, room, seeded("sensor", camera.name))
    return pictures


def _sharp(
    lens: Lens, people: Sequence[Person], time_s: Floats, readout_s: float
) -> Iterator[Image]:
    if not people:
        yield from (lens.room for _ in time_s)
        return
    for first in range(0, len(time_s), _FRAMES_PER_BLOCK):
        block_s = time_s[first : first + _FRAMES_PER_BLOCK]
        spheres = mannequin.spheres(people, block_s)
        if readout_s:
            moved_m = mannequin.spheres(people, block_s + readout_s).centre_m - spheres.centre_m
            rows = lens.project(spheres.centre_m.reshape(-1, 3))[0][:, 1] / lens.camera.size[1]
            late = np.nan_to_num(rows - 0.5).reshape(len(block_s), -1, 1)
            spheres = replace(spheres, centre_m=spheres.centre_m + late * moved_m)
        for frame in range(len(block_s)):
            yield mannequin.draw(lens, spheres, frame)


def _mean(early: Image, middle: Image, late: Image) -> Image:
    ends = cv2.addWeighted(early, 0.5, late, 0.5, 0)
    return np.asarray(cv2.addWeighted(ends, 2 / 3, middle, 1 / 3, 0), np.uint8)


def _through_sensor(
    pictures: Iterable[Image], room: Room, rng: np.random.Generator
) -> Iterator[Image]:
    noise = np.empty(0, np.uint8)
    for picture in pictures:
        if not len(noise):  # a random window on one long draw is far cheaper than a fresh one
            draw = 128 + room.noise_levels * rng.standard_normal(2 * picture.size, np.float32)
            noise = draw.round().clip(0, 255).astype(np.uint8)
        grain = noise[rng.integers(picture.size) :][: picture.size].reshape(picture.shape)
        yield np.asarray(cv2.addWeighted(picture, room.brightness, grain, 1, -128), np.uint8)


def of_board(camera: Camera, paper: board.Print, seconds: float, time_s: Floats) -> Iterator[Image]:
    """An RGB frame for each scene time [frame] of a board take that lasts `seconds`."""
    lens = Lens(camera)
    for moment_s in time_s:
        yield board.draw(lens, paper, board.waved(moment_s, seconds))


def write_video(path: Path, frames: Iterable[Image], size: tuple[int, int], fps: float) -> None:
    """Encode RGB frames of (width, height) as H.264."""
    cv2.setNumThreads(1)  # on images this small its threads cost more than they save
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=round(fps), options=_X264)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.gop_size = 2 * round(fps)
        for image in frames:
            planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")))
        container.mux(stream.encode())
