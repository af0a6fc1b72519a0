"""A lab's own product, detector and model, with no change to the package."""

import json

import h5py
import numpy as np
import pytest
import torch

import rfcalib
import rfdataset
import rfradar
from rfcapture import create_study
from rfdataset.reference import PoseModel
from rfrig.sim.bulk import write_take
from rfrig.sim.footage import write_video
from rfrig.sim.script import Script, true_cameras
from tests.calibration.poses.scenes import project, walker
from tests.calibration.poses.test_takes import calibrate

COLOURS = np.array(
    [(r, g, b) for r in (0, 127, 255) for g in (0, 127, 255) for b in (0, 255)][2:16]
)


class Centre(rfdataset.Product):
    """Where a frame's strongest points are."""

    name, axes = "centre", ("sample", "xyz")

    def shape(self, radar):
        return (3,)

    def rows(self, radar, frames):
        capture, find = radar.open(), rfradar.PointFinder(radar.profile)
        return (np.median(find(capture[frame])[:20, :3], axis=0) for frame in frames)


class Markers(rfcalib.Detector):
    """Each keypoint wears a colour."""

    def people(self, image):
        rows, columns = np.nonzero(image[::2, ::2].max(axis=2) > 90)
        pixels, colours = 2 * np.c_[columns, rows], image[2 * rows, 2 * columns]
        masks = np.abs(colours - COLOURS[:, None]).max(axis=2) < 50
        yield [[*pixels[m].mean(axis=0), 0.9] if m.sum() > 4 else [0, 0, 0] for m in masks]


class Shifted(PoseModel):
    reads = "centre"

    def __init__(self, shape):
        super().__init__(shape)
        self.mean_m = torch.nn.Parameter(torch.tensor(shape.mean_pose_m))
        self.place = torch.nn.Linear(3, 3)

    def forward(self, inputs):
        return self.mean_m + self.place(inputs[:, 0] - inputs.new_tensor([0, 3, 0]))


def film_markers(script, name, time_s, path):
    camera = next(camera for camera in true_cameras(script.rig) if camera.name == name)

    def picture(pixels):
        image = np.zeros((*camera.size[::-1], 3), np.uint8)
        for (x, y), colour in zip(np.nan_to_num(pixels).round().astype(int), COLOURS, strict=True):
            image[y - 4 : y + 5, x - 4 : x + 5] = colour
        return image

    pictures = map(picture, project(camera, script.people[0].motion.at(time_s)))
    write_video(path, pictures, camera.size, 10)


def test_they_build_verify_export_train_and_evaluate(run, tmp_path, monkeypatch):
    study = create_study(tmp_path, simulated=True, preset="single-chip")
    calibrate(monkeypatch, true_cameras(study.rig), "true")
    monkeypatch.setattr(Script, "film", film_markers)
    for seed, (subject, seconds) in enumerate({"ann": 9, "bob": 3}.items()):
        write_take(study, "lab", Script(study.rig, seconds, (walker(9, seed),)), subject)

    run(f"rfcalib poses --detector {__name__}:Markers", cwd=tmp_path)
    run(f"rfdataset build --workers 1 --products {__name__}:Centre", cwd=tmp_path)
    run("rfdataset verify", cwd=tmp_path)
    data = rfdataset.open(study.dataset_path)
    assert data.takes[0].labels == f"{__name__}:Markers"
    (field,) = data.fields_of("centre")
    found = data.read(fields=[field, "pose"])
    trunk_m = found["pose"][:, 0, [1, 8, 11], :2].mean(axis=1)
    assert np.nanmedian(np.linalg.norm(found[field][:, :2] - trunk_m, axis=1)) < 0.25

    run("rfdataset export --format hdf5 -o out.h5", cwd=tmp_path)
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file[field], found[field])

    line = f"rfdataset train-reference --model {__name__}:Shifted --minutes 0.05 --device cpu"
    run(line, cwd=tmp_path)
    test = json.loads(run("rfdataset evaluate --json", cwd=tmp_path).stdout)["splits"]["test"]
    ours_m, constant_m = (test[who]["absolute_m"]["overall"] for who in ("model", "baseline"))
    assert ours_m == pytest.approx(0.2, abs=0.15)
    assert ours_m < constant_m / 2
