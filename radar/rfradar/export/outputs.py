"""What the exports of heatmaps and of cubes share: choosing frames and writing in one pass."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.progress import progress
from rfradar.export.npz import streamed_npz
from rfradar.export.pictures import Panel, video
from rfradar.raw.capture import Capture

FORMAT_VERSION = 1
_KINDS = (".npz", ".png", ".mp4")
_SCALE_FRAMES = 16  # looked at beforehand to fix a video's colour scale

# (frames [n], the arrays' rows for them, a function that gives their planes [n, y, x] in dB)
Write = Callable[[Ints, Mapping[str, np.ndarray], Callable[[], Floats]], None]


def by_kind(outputs: Sequence[Path]) -> dict[str, Path]:
    paths = {Path(path).suffix.lower(): Path(path) for path in outputs}
    if len(paths) < len(outputs) or set(paths) - set(_KINDS):
        raise InputError(
            f"Cannot write {', '.join(map(str, outputs))}. "
            f"Name at most one output of each kind: {', '.join(_KINDS)}."
        )
    return paths


def whole_frames(capture: Capture, frames: slice) -> Ints:
    asked = np.arange(len(capture))[frames]
    if not capture.valid[asked].any():
        raise InputError(
            f"There is no whole frame to process: the capture has {len(capture)}, {len(asked)} "
            "were chosen, and none of those is free of lost samples. Check --frames and the files."
        )
    return asked[capture.valid[asked]]


def provenance(capture: Capture, frames: Ints, **settings: Any) -> dict[str, Any]:
    """The small arrays that every .npz has."""
    made_from = {"capture": capture.path.name, "profile": capture.profile.to_dict(), **settings}
    return {
        "format_version": FORMAT_VERSION,
        "frame_number": capture.frame_number[frames],
        "first_in_file": capture.first_in_file[frames],
        "settings": json.dumps(made_from | {"notes": capture.notes}),
    }


@contextmanager
def writing(
    paths: Mapping[str, Path],
    capture: Capture,
    frames: Ints,
    small: Mapping[str, Any],
    video_panel: Callable[[Ints], Panel],
) -> Iterator[Write]:
    """Write the .npz and the .mp4 among `paths`. `small` has the `time_s` of `frames`."""
    with ExitStack() as stack:
        append = show = None
        if ".npz" in paths:
            append = stack.enter_context(streamed_npz(paths[".npz"], len(frames), small))
        if ".mp4" in paths:
            panel = video_panel(frames[:: -(-len(frames) // _SCALE_FRAMES)])
            show = stack.enter_context(video(paths[".mp4"], panel, capture.profile.frame_period_s))
        advance = stack.enter_context(progress(f"Processing {capture.path.name}", len(frames)))
        numbers = capture.frame_number[frames] - capture.frame_number[frames[0]]

        def write(
            batch: Ints, rows: Mapping[str, np.ndarray], planes: Callable[[], Floats]
        ) -> None:
            if append:
                append(rows)
            if show:
                for row, plane in zip(np.searchsorted(frames, batch), planes(), strict=True):
                    show(int(numbers[row]), small["time_s"][row], plane)
            advance(len(batch))

        yield write
