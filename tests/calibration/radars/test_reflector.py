"""Channel calibration from a corner reflector."""

import json

import numpy as np
import pytest

import rfradar
from rfrig.sim.bulk import write_take
from rfrig.sim.echo import Radar
from rfrig.sim.room import Room
from rfrig.sim.script import Script, true_mountings
from rfrig.sim.studio import mounting
from tests.calibration.radars.studies import small_study
from tests.radar.scenes import REAL_CASCADE, real_capture

LINE = "rfcalib radars --json --range 5 -o horizontal.mat --reflector"


def test_a_reflector_take_focuses_a_target_off_boresight(run, tmp_path):
    study, rig = small_study(tmp_path)
    world_from_array = true_mountings(rig)["horizontal"]
    points_m = world_from_array.apply(np.array([[0, 5.0, 0], [1.5, 2.0, 0]]))
    reflectors = tuple((*point_m, 200.0) for point_m in points_m)
    room = Room(furniture=0, channel_error_rad=1.2, range_bias_m=0.07, reflectors=reflectors)
    take = write_take(study, "reflector", Script(rig, 1, room=room))
    report = json.loads(run(LINE, take.id, cwd=tmp_path).stdout)
    assert report["range_bias_m"] == pytest.approx(0.07, abs=0.02)

    def brightest(calibration):
        stream = take.radars["horizontal"]
        capture = rfradar.open_capture(stream.payload, stream.profile, calibration)
        imager = rfradar.Imager(capture.profile, np.r_[1.9:2.2:0.01], np.r_[1.3:1.8:0.01])
        image = np.abs(imager(capture[2:3]))[0]
        row, column = np.unravel_index(image.argmax(), image.shape)
        return image.max(), [imager.depth_m[row], imager.across_m[column]]

    level, place_m = brightest(tmp_path / "horizontal.mat")
    assert place_m == pytest.approx(np.array([2.0, 1.5]) * 2.57 / 2.5, abs=0.03)
    assert level > 1.7 * brightest(None)[0]

    wrong = run(LINE.replace("5", "6.2"), take.id, cwd=tmp_path, exit_code=2)
    assert "lies at 5.0" in wrong.output
    assert (
        "'horizontal'?"
        in run(LINE, take.id, "--radar", "horizonal", cwd=tmp_path, exit_code=2).output
    )


def test_a_swaying_reflector_is_refused(run, tmp_path):
    _, rig = small_study(tmp_path)
    config = rig.radars["horizontal"].config
    profile, world_from_array = rfradar.load_profile(config), mounting([0, -3, 1], [1, 0, 0])
    rooms = [Room(furniture=0, reflectors=((0, 2 + 2e-4 * n, 1, 200.0),)) for n in range(6)]
    frames = [next(Radar(profile, world_from_array, r).frames([], np.zeros(1))) for r in rooms]
    rfradar.write_cascade(tmp_path / "capture", profile, frames)
    assert "moves" in run(LINE, "capture", "--config", config, cwd=tmp_path, exit_code=2).output
    assert not (tmp_path / "horizontal.mat").exists()


def test_a_real_frame_gives_tis_own_calibration(run, data, tmp_path):
    folder = real_capture(data, tmp_path / "real")
    run(LINE, folder, "--config", folder / "config.toml", cwd=tmp_path)
    ours = rfradar.load_calibration(tmp_path / "horizontal.mat", 256)
    theirs = rfradar.load_calibration(data / REAL_CASCADE / "calibration.mat", 256)
    same = ours.peak_bin == theirs.peak_bin  # rounding the samples tips a few near ties
    assert same.mean() > 0.95
    assert np.abs(np.angle(ours.peak / theirs.peak, deg=True))[same].max() < 1
