"""Turning what the nodes send into pictures, in a process of its own and of low priority.

In the coordinator's process it would delay the time server, and compete with local nodes.
"""

import os
import signal
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

import av
import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import rfradar
from rfcalib.cameras.boards.board import Board
from rfcalib.cameras.boards.corners import corner_finder
from rfcalib.cameras.boards.sightings import coverage
from rfcapture import Study
from rfcore.arrays import Floats, Image
from rfcore.errors import RigError
from rfradar.dsp.scales import ACROSS_M, DEPTH_M
from rfradar.points.clouds import FEATURES
from rfradar.raw.reader import to_complex
from rfrig.web.pictures import LARGE_PX, THUMBNAIL_PX, heat_picture, jpeg, thumbnail

Tile = dict[str, Any]

LAST_TAKE = "last take"
_SEEN_COLOUR = (60, 255, 90)
_AXES = "8 m deep, 10 m across"


def paint_forever(study: Study, board: bool, niceness: int, pipe: Connection) -> None:
    """Answer each (device, form, bytes, large) with its tile, until the coordinator ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(niceness)
    threadpool_limits(1)
    cv2.setNumThreads(1)
    painter = Painter(study, board)
    try:
        while True:
            pipe.send(painter.tile(*pipe.recv()))
    except (EOFError, ConnectionError):
        return


class Painter:
    def __init__(self, study: Study, board: bool) -> None:
        self._study = study
        described = Board(**study.rig.board.model_dump()) if board else None
        self._finders = {name: corner_finder(described) for name in study.rig.cameras if described}
        self._corners = {name: np.empty((0, 2)) for name in self._finders}

    def tile(self, name: str, form: str, data: bytes, large: bool = False) -> Tile:
        try:
            if form == LAST_TAKE:
                return self._last_take(name)
            if form == "dca1000":
                return self._radar(name, data)
            if form == "points":
                return _points_tile(np.frombuffer(data, np.float32).reshape(-1, len(FEATURES)))
            return self._camera(name, form, data, LARGE_PX if large else THUMBNAIL_PX)
        except (RigError, OSError, ValueError, av.FFmpegError) as error:
            return {"caption": f"No picture: {error}"}

    def _camera(self, name: str, codec: str, data: bytes, side_px: int) -> Tile:
        decoder: Any = av.CodecContext.create(codec, "r")
        decoder.thread_count = 1
        if not (frames := decoder.decode(av.Packet(data)) + decoder.decode()):
            raise RigError("its key frame cannot be decoded.")
        frame = frames[0]
        image = frame.to_ndarray(format="rgb24")
        small = thumbnail(image, side_px)
        if name not in self._finders:
            return {"picture": jpeg(small), "caption": f"{frame.width} × {frame.height}"}
        return self._with_board(name, image, small)

    def _with_board(self, name: str, image: Image, small: Image) -> Tile:
        found = self._finders[name].find(np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)))
        if found is not None:
            seen = np.vstack([self._corners[name], found[np.isfinite(found[:, 0])].round()])
            self._corners[name] = np.unique(seen, axis=0)
        for corner in self._corners[name] * len(small) / len(image):
            cv2.circle(small, corner.astype(int).tolist(), 2, _SEEN_COLOUR, -1)
        share = coverage(self._corners[name], (image.shape[1], image.shape[0]))
        caption = f"board covered {share:.0%}" + ", in view" * (found is not None)
        return {"picture": jpeg(small), "caption": caption, "coverage": share}

    def _radar(self, name: str, data: bytes) -> Tile:
        radar = self._study.rig.radars[name]
        profile = rfradar.load_profile(radar.config, radar.board)
        loops = to_complex(rfradar.dca1000_frames(np.frombuffer(data, "<i2"), profile))
        change = np.diff(loops.swapaxes(2, 3), axis=0)
        return _heat_tile(np.abs(_imager(profile)(change)), f"live; {_AXES}")

    def _last_take(self, name: str) -> Tile:
        for take in reversed(self._study.takes(board=False)):
            if stream := take.raw_radars.get(name):
                capture = stream.open()
                if len(frames := rfradar.differenceable_frames(capture)):
                    middle = frames[len(frames) // 2 :][:2]
                    batches = rfradar.heatmap_batches(capture, _imager(capture.profile), middle)
                    caption = f"not live: the middle of {take.id}; {_AXES}"
                    return _heat_tile(next(batches)[1].max(axis=0), caption)
        return {"caption": "A cascade cannot stream. Its heatmap appears after the first take."}


@cache
def _imager(profile: rfradar.Profile) -> rfradar.Imager:
    return rfradar.Imager(profile)


def _heat_tile(magnitude: Floats, caption: str) -> Tile:
    return {"picture": heat_picture(20 * np.log10(magnitude + 1e-5)), "caption": caption}


def _points_tile(points: Floats) -> Tile:
    count, *_ = np.histogram2d(points[:, 1], points[:, 0], (80, 100), (DEPTH_M, ACROSS_M))
    return _heat_tile(count.repeat(2, axis=0).repeat(2, axis=1), f"{len(points)} points; {_AXES}")
