"""Builds on Dask workers, from video."""

import os
import shutil
import signal

import numpy as np

import rfcalib
import rfcapture
import rfdataset
from rfcalib.cameras.calibration import CameraCalibration
from rfrig.sim.bulk import write_take
from rfrig.sim.people import Body, walker
from rfrig.sim.script import Script, true_cameras
from tests.dataset.processes import building, cluster, wait_until
from tests.dataset.studies import contents


def filmed_study(folder):
    """Two short takes. The true cameras stand in for the result of a board take."""
    study = rfcapture.create_study(folder, simulated=True, cameras=4, profile="one-loop")
    with rfcapture.new_take(study, "lab", board=True) as draft:
        stream = draft.stream("cam00", "camera", payload="video.mkv", period_ns=10**8)
        stream.set_frames(10**8 * np.arange(3), np.arange(3))
    for seed in (1, 2):
        person = walker(Body.of("s01"), 1, np.random.default_rng(seed))
        take = write_take(study, "lab", Script(study.rig, 1, (person,), seed=seed))
    calibration = CameraCalibration(
        true_cameras(study.rig), rfcalib.cameras_fingerprint(study, take)
    )
    calibration.save(study.calibration_dir / "cameras" / "lab" / "0001.toml")
    return study


def test_workers_find_the_poses_and_give_the_same_bytes_though_one_is_killed(tmp_path):
    local = filmed_study(tmp_path / "local")
    shutil.copytree(local.root, shared := tmp_path / "shared")
    assert not rfdataset.build(local, "50/50", cell_m=0.1, workers=1).failed
    words = ["--split", "50/50", "--cell", "0.1", "--scheduler"]
    with (
        cluster(2, tmp_path) as (client, pids),
        building(shared, *words, client.scheduler.address) as builder,
    ):
        wait_until(lambda: any(shared.glob("poses/lab/.*.lock")))  # a worker is detecting
        busy = next(worker for worker, tasks in client.processing().items() if tasks)
        os.kill(pids[busy], signal.SIGKILL)
        assert builder.wait(300) == 0
    assert contents(shared / "dataset.zarr") == contents(local.dataset_path)
    data = rfdataset.open(local.dataset_path)
    assert np.isfinite(data.array("pose")).mean() > 0.5
    cameras = data.attrs["calibrations"][data.attrs["takes"][0]["calibration"]]
    assert [camera["name"] for camera in cameras] == list(local.rig.cameras)
