"""BlazePose following people in each camera by itself, with no help from the others."""

from collections.abc import Mapping

import numpy as np

from rfcalib.footage.ticks import Footage
from rfcalib.footage.video import brightened
from rfcalib.poses.data.detections import Detections, Row
from rfcalib.poses.detect.blazepose import BlazePose, Crop
from rfcore.workers import in_threads

_SECONDS, _STEP_NS = 30, 66_000_000
_MOST_PEOPLE, _SEARCH_EVERY = 3, 8


def detect_unsteered(footage: Footage, weights: Mapping[str, bytes]) -> Detections:
    """Over the middle of the footage."""

    def follow(camera: int) -> list[Row]:
        source, size = footage.sources[camera], footage.cameras[camera].size
        since_ns = source.time_ns - footage.time_ns[len(footage.time_ns) // 2]
        frames = np.unique(since_ns // _STEP_NS, return_index=True)[1]
        frames = frames[np.abs(since_ns[frames]) < _SECONDS * 1e9 / 2]
        network, whole = BlazePose(weights), Crop.square(np.divide(size, 2), max(size))
        crops, rows = list[Crop](), list[Row]()
        for count, (frame, image) in enumerate(source.frames(frames)):
            image = brightened(image)
            if not crops or count % _SEARCH_EVERY == 0:
                crops += network.find(image, whole)
            bodies, crops = [network.locate(image, crop) for crop in crops[:_MOST_PEOPLE]], []
            for body in bodies:
                if body and not any(map(body.crop.overlaps, crops)):
                    crops.append(body.crop)
                    rows.append((camera, frame, body.pixels, body.confidence))
        return rows

    return Detections.of(
        row for rows in in_threads(follow, range(len(footage.cameras))) for row in rows
    )
