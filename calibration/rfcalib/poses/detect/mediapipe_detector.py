"""The mediapipe package as the detector: its own tracking, on every frame of every view."""

import functools
import io
import zipfile
from collections.abc import Mapping

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from rfcalib.footage.ticks import Footage
from rfcalib.footage.video import brightened
from rfcalib.poses.data.detections import NOBODY, Detections, Row
from rfcalib.poses.detect.native_log import without_native_log
from rfcalib.poses.detect.weights import FINDER, LANDMARKER
from rfcapture.importing.keypoints.layouts import BLAZEPOSE, to_keypoints
from rfcore.errors import RigError, import_extra
from rfcore.progress import progress
from rfcore.workers import in_threads


def detect_with_mediapipe(
    footage: Footage, weights: Mapping[str, bytes], people: int
) -> Detections:
    """Up to `people` people in each picture."""
    mediapipe = import_extra("mediapipe", "mediapipe")
    vision = mediapipe.tasks.vision
    options = vision.PoseLandmarkerOptions(
        base_options=mediapipe.tasks.BaseOptions(
            model_asset_buffer=_task_bundle(weights[FINDER], weights[LANDMARKER])
        ),
        running_mode=vision.RunningMode.VIDEO,
        num_poses=people,
    )

    def follow(camera: int) -> list[Row]:
        source, frames, rows = footage.sources[camera], footage.frame_at[camera], list[Row]()
        try:
            landmarker = vision.PoseLandmarker.create_from_options(options)
        except OSError as error:
            raise RigError(
                f"mediapipe cannot load its library: {error}. On Debian, run: "
                "sudo apt-get install libegl1 libgles2"
            ) from error
        with landmarker:
            for frame, image in source.frames(frames[frames >= 0]):
                image = brightened(image)
                time_ms = int(source.time_ns[frame] - source.time_ns[0]) // 1_000_000
                picture = mediapipe.Image(mediapipe.ImageFormat.SRGB, image)
                bodies = landmarker.detect_for_video(picture, time_ms).pose_landmarks
                for body in bodies:
                    points = np.array([(point.x, point.y, point.visibility) for point in body])
                    inside = ((points[:, :2] >= 0) & (points[:, :2] < 1)).all(axis=1)
                    pixels = points[:, :2] * image.shape[1::-1] - 0.5
                    confidence = inside * np.sqrt(points[:, 2])
                    rows.append((camera, frame, *to_keypoints(BLAZEPOSE, pixels, confidence)))
                if not bodies:
                    rows.append((camera, frame, *NOBODY))
                advance(1)
        return rows

    with without_native_log(), progress("Poses", (footage.frame_at >= 0).sum()) as advance:
        found = in_threads(follow, range(len(footage.sources)))
    return Detections.of(row for rows in found for row in rows)


@functools.cache
def _task_bundle(finder: bytes, landmarker: bytes) -> bytes:
    """The two networks as the .task archive that the package loads."""
    bundle = io.BytesIO()
    with zipfile.ZipFile(bundle, "w") as archive:
        archive.writestr("pose_detector.tflite", finder)
        archive.writestr("pose_landmarks_detector.tflite", _with_input_range(landmarker))
    return bundle.getvalue()


def _with_input_range(model: bytes) -> bytes:
    """The package needs to be told, in the model's metadata, that its input runs from 0 to 1."""
    meta = import_extra("mediapipe.tasks.metadata.metadata_schema_py_generated", "mediapipe")
    scaling, image, graph, description = (
        meta.ProcessUnitT(),
        meta.TensorMetadataT(),
        meta.SubGraphMetadataT(),
        meta.ModelMetadataT(),
    )
    scaling.optionsType = meta.ProcessUnitOptions.NormalizationOptions
    scaling.options = meta.NormalizationOptionsT()
    scaling.options.mean, scaling.options.std = [0.0], [255.0]
    image.processUnits, graph.inputTensorMetadata = [scaling], [image]
    description.subgraphMetadata = [graph]
    builder = flatbuffers.Builder()
    builder.Finish(description.Pack(builder), b"M001")

    tree = schema.ModelT.InitFromPackedBuf(model)
    content, entry = schema.BufferT(), schema.MetadataT()
    content.data = np.frombuffer(builder.Output(), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(tree.buffers)
    tree.buffers.append(content)
    tree.metadata.append(entry)
    builder = flatbuffers.Builder(len(model))
    builder.Finish(tree.Pack(builder), b"TFL3")
    return bytes(builder.Output())
