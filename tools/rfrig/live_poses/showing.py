"""The page of live skeletons, and where their samples come from."""

from __future__ import annotations

import shutil
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from rfcapture import Study
from rfcapture.drivers import make_driver
from rfcore.errors import InputError
from rfdataset.reference.pose.stored import TrainedModel
from rfdataset.reference.predicting.prediction import fitted, samples_of
from rfdataset.reference.predicting.recording import Recording
from rfdataset.reference.predicting.stream import Prediction
from rfdataset.storage.chunks import Array
from rfrig.live_poses.radars import live_samples
from rfrig.web.live.server import serving
from rfrig.web.pages import TEMPLATES, render

_SIMULATED_S = 20.0  # of a walk, which the emulated radars repeat


def require_causal(trained: TrainedModel) -> None:
    if not trained.network.causal:
        raise InputError(
            f"{trained.config.model} needs later frames, so it cannot run live. Train "
            "rfpose-track-causal, or rfpose-points for a radar that gives points."
        )


def replayed(
    trained: TrainedModel, recording: Recording
) -> Generator[tuple[int, Array], None, None]:
    """A recording's samples at the pace at which they were taken, on the monotonic clock."""
    radars, pairing = fitted(trained, recording)
    ahead_ns = time.monotonic_ns() - int(pairing.time_ns[0])
    for time_ns, rows in samples_of(trained, radars, pairing):
        time.sleep(max(0, time_ns + ahead_ns - time.monotonic_ns()) / 1e9)
        yield time_ns + ahead_ns, rows


def from_rig(trained: TrainedModel, study: Study) -> Generator[tuple[int, Array], None, None]:
    if not study.rig.simulated:
        yield from live_samples(study, trained, make_driver)
        return
    from rfrig import emulators
    from rfrig.sim.rendering import render_for_recording

    folder = render_for_recording(study, "live", False, _SIMULATED_S, None, None, False).folder
    try:
        yield from live_samples(study, trained, partial(emulators.make_driver, rendering=folder))
    finally:
        shutil.rmtree(folder)


class PosePage:
    def __init__(self) -> None:
        self.url = ""
        self._latest: dict[str, Any] = {"people": []}
        self._shown_s: deque[float] = deque(maxlen=20)

    def show(self, every: Iterable[Prediction]) -> int:
        """Returns how many samples there were."""
        count = 0
        for count, one in enumerate(every, 1):
            self._shown_s.append(time.monotonic())
            span_s = self._shown_s[-1] - self._shown_s[0]
            self._latest = {
                "sample": count,
                "frame_s": one.time_ns / 1e9,
                "rate_hz": (len(self._shown_s) - 1) / span_s if span_s else 0,
                "people": [
                    {
                        "slot": slot,
                        "pose_m": np.ma.masked_invalid(pose_m.astype(float).round(3)).tolist(),
                    }
                    for slot, pose_m in one.poses_m.items()
                ],
            }
        return count

    def state(self) -> dict[str, Any]:
        return self._latest | {
            "age_s": time.monotonic() - self._shown_s[-1] if self._shown_s else None
        }


@contextmanager
def pose_page(
    trained: TrainedModel, source: str, simulated: bool, listen: str | None
) -> Iterator[PosePage]:
    shape, page = trained.config.shape, PosePage()
    scene = {"bones": shape.skeleton.bones, "bounds_m": shape.bounds_m}
    about = {"model": trained.config.model, "source": source, "simulated": simulated}
    html = render("poses.html", [TEMPLATES / "poses.js"], connect=True, scene=scene, **about)
    with serving(html, page.state, listen) as page.url:
        yield page
