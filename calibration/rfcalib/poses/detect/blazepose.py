"""MediaPipe's BlazePose networks, run directly so that the caller chooses every crop."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from rfcalib.poses.detect.native_log import without_native_log
from rfcalib.poses.detect.overlap import paint_out
from rfcalib.poses.detect.weights import FINDER, LANDMARKER
from rfcapture.importing.keypoints.layouts import BLAZEPOSE, to_keypoints
from rfcore.arrays import Floats, Image

FINDER_PX, CROP_PX, HEAT_PX = 224, 256, 64
CROP_PER_RADIUS = 2.5
MIN_SCORE = 0.5
_LANDMARKS, _PRESENCE, _HEAT = "Identity", "Identity_1", "Identity_3"
_HIP_ROW, _TOP_ROW = 33, 34
_WINDOW = np.arange(-3, 4)


@dataclass(frozen=True, eq=False)
class Crop:
    """Where the network looks: a circle round the body, and which way is up."""

    hip_px: Floats  # [xy], the centre
    up_px: Floats  # [xy], from the centre to the circle, along the spine

    @property
    def radius_px(self) -> float:
        return float(np.hypot(*self.up_px))

    def overlaps(self, other: "Crop") -> bool:
        """Whether both are most likely of one person."""
        apart_px = np.hypot(*(self.hip_px - other.hip_px))
        ratio = self.radius_px / other.radius_px
        return bool(apart_px < 0.3 * other.radius_px and 0.7 < ratio < 1.5)

    @classmethod
    def square(cls, centre_px: Floats, side_px: float, up: tuple[float, float] = (0, -1)) -> "Crop":
        return cls(centre_px, np.multiply(up, side_px / CROP_PER_RADIUS))

    def cut(self, image: Image, size_px: int, mirrored: bool = False) -> tuple[Image, Floats]:
        """The square of `size_px`, and the affine map [2, 3] from its pixels to the image's."""
        down = -self.up_px * (CROP_PER_RADIUS / size_px)
        right = np.array([down[1], -down[0]]) * (-1 if mirrored else 1)
        affine = np.column_stack([right, down, self.hip_px - (right + down) * (size_px - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(image, affine, (size_px, size_px), flags=flags)), affine


@dataclass(frozen=True, eq=False)
class Body:
    pixels: Floats  # [keypoint, xy]
    confidence: Floats  # [keypoint], 0 to 1
    crop: Crop  # the network's own choice for the next look


class BlazePose:
    """One copy of both networks. Each thread needs its own."""

    def __init__(self, weights: Mapping[str, bytes]) -> None:
        with without_native_log():
            self._finder = _Network(weights[FINDER])
            self._landmarker = _Network(_without_segmentation(weights[LANDMARKER]))

    def find(self, image: Image, window: Crop, known: Sequence[Floats] = ()) -> list[Crop]:
        """A crop for each person in a window of an RGB image, but for the `known` outlines."""
        double, affine = window.cut(image, 2 * FINDER_PX)  # halving it averages the pixels
        paint_out(double, affine, known)  # the finder has eyes for the most striking person only
        square = cv2.resize(double, (FINDER_PX, FINDER_PX)).astype(np.float32)
        output = self._finder(square / 127.5 - 1)

        score = _sigmoid(output["Identity_1"][:, 0])
        hits = np.flatnonzero(score > MIN_SCORE)
        hits = hits[np.argsort(-score[hits], kind="stable")]
        boxes, anchors = output["Identity"][hits], _anchors()[hits]
        face, face_px = boxes[:, :2] + anchors, boxes[:, 2]
        points = 2 * (boxes[:, 4:8].reshape(-1, 2, 2) + anchors[:, None])
        points = points @ affine[:, :2].T + affine[:, 2]
        crops, left_over = [], np.ones(len(hits), bool)
        for hit in range(len(hits)):
            if left_over[hit]:
                same = left_over & (np.hypot(*(face - face[hit]).T) <= 0.6 * abs(face_px[hit]))
                hip, crown = np.average(points[same], axis=0, weights=score[hits[same]])
                crops.append(Crop(hip, crown - hip))
                left_over &= ~same
        return crops

    def locate(
        self,
        image: Image,
        crop: Crop,
        mirrored: bool = False,
        others: Sequence[Floats] = (),
        own: Floats | None = None,
    ) -> Body | None:
        """The person in a crop of an RGB image, if there is one.

        The outlines of `others` are painted over, except where they overlap the person's `own`.
        """
        patch, affine = crop.cut(image, CROP_PX, mirrored)
        paint_out(patch, affine, others, own)
        output = self._landmarker(np.multiply(patch, 1 / 255, dtype=np.float32))
        if output[_PRESENCE][0] < MIN_SCORE:
            return None
        points, peak = _refine(output[_LANDMARKS].reshape(-1, 5)[:, :2], output[_HEAT])
        pixels = points @ affine[:, :2].T + affine[:, 2]
        inside = ((pixels >= 0) & (pixels < image.shape[1::-1])).all(axis=1)
        # The error goes with 1 / peak², far more closely than with the network's own visibility.
        keypoints, confidence = to_keypoints(BLAZEPOSE, pixels, inside * peak**2, mirrored)
        hip_px, top_px = pixels[_HIP_ROW], pixels[_TOP_ROW]
        return Body(keypoints, confidence, Crop(hip_px, top_px - hip_px))


def _refine(points: Floats, heat: Floats) -> tuple[Floats, Floats]:
    """Move points [landmark, xy] to the centroid of their heatmap nearby; give its peak too."""
    cell = (points * (HEAT_PX / CROP_PX)).astype(int)
    x = cell[:, 0, None, None] + _WINDOW
    y = cell[:, 1, None, None] + _WINDOW[:, None]
    inside = (x >= 0) & (x < HEAT_PX) & (y >= 0) & (y < HEAT_PX)
    landmark = np.arange(len(points))[:, None, None]
    mass = inside * _sigmoid(heat[y % HEAT_PX, x % HEAT_PX, landmark])
    peak = mass.max(axis=(1, 2))
    moment = np.column_stack([(mass * x).sum(axis=(1, 2)), (mass * y).sum(axis=(1, 2))])
    centroid = moment / (mass.sum(axis=(1, 2))[:, None] + 1e-9) * (CROP_PX / HEAT_PX)
    return np.where(peak[:, None] >= MIN_SCORE, centroid, points), peak


def _sigmoid(logit: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logit / 2)


@functools.cache
def _anchors() -> Floats:
    """The finder's cell centres [anchor, xy] in its input's pixels."""
    grids = []
    for cells, per_cell in ((28, 2), (14, 2), (7, 6)):
        centres = (np.arange(cells) + 0.5) * FINDER_PX / cells
        grid = np.stack(np.meshgrid(centres, centres), axis=-1).reshape(-1, 2)
        grids.append(np.repeat(grid, per_cell, axis=0))
    return np.concatenate(grids)


class _Network:
    def __init__(self, model: bytes) -> None:
        self._interpreter = Interpreter(model_content=model, num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = {o["name"]: o["index"] for o in self._interpreter.get_output_details()}

    def __call__(self, image: Floats) -> dict[str, Floats]:
        self._interpreter.set_tensor(self._input, image[None])
        self._interpreter.invoke()
        return {name: self._interpreter.get_tensor(i)[0] for name, i in self._outputs.items()}


@functools.cache
def _without_segmentation(model: bytes) -> bytes:
    """The landmark network without the layers that only its mask needs: a third of its time."""
    tree = schema.ModelT.InitFromPackedBuf(model)
    graph = tree.subgraphs[0]
    by_name = {graph.tensors[index].name.decode(): int(index) for index in graph.outputs}
    graph.outputs = [by_name[name] for name in (_LANDMARKS, _PRESENCE, _HEAT)]
    producer = {int(t): step for step, layer in enumerate(graph.operators) for t in layer.outputs}
    used, wanted = set(), list(graph.outputs)
    while wanted:
        step = producer.get(int(wanted.pop()))
        if step is not None and step not in used:
            used.add(step)
            wanted.extend(graph.operators[step].inputs)
    graph.operators = [graph.operators[step] for step in sorted(used)]
    tree.signatureDefs = None
    builder = flatbuffers.Builder(len(model))
    builder.Finish(tree.Pack(builder), b"TFL3")
    return bytes(builder.Output())
