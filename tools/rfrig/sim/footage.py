"""Video files of what a simulated camera sees."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import av
import cv2
import numpy as np

from rfcalib import Camera
from rfcore.arrays import Floats, Image
from rfrig.sim import board, mannequin
from rfrig.sim.lens import Lens
from rfrig.sim.people import Person

_FRAMES_PER_BLOCK = 200
# Like a camera's own encoder: no frame is held back or reordered.
_X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "20", "threads": "1"}


def of_people(camera: Camera, people: Sequence[Person], time_s: Floats) -> Iterator[Image]:
    """An RGB frame for each scene time [frame]."""
    lens = Lens(camera)
    if not people:
        yield from (lens.room for _ in time_s)
        return
    for first in range(0, len(time_s), _FRAMES_PER_BLOCK):
        spheres = mannequin.spheres(people, time_s[first : first + _FRAMES_PER_BLOCK])
        for frame in range(len(spheres.centre_m)):
            yield mannequin.draw(lens, spheres, frame)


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
