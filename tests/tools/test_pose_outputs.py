"""`rfcalib poses -o`: C3D files, and the skeleton on the videos."""

import json
import shutil
from dataclasses import replace

import av
import ezc3d
import numpy as np
import pytest

import rfcalib
from rfcalib.poses import folder
from rfcalib.poses.data.c3d import MAX_FRAMES
from rfcapture.importing.poses.files import read_c3d
from rfcore.errors import InputError
from rfcore.skeleton import BODY, R_KNEE, Skeleton
from rfrig.sim.script import true_cameras
from tests.calibration.poses.test_given import CAMERAS, MOTION, deeplabcut, detected


def test_c3d_files_read_back_with_their_gaps_and_unknown_keypoints(tmp_path):
    position_m = np.random.default_rng(0).normal(1, 1, (5, 2, 14, 3))
    position_m[1, 0, 4] = np.nan
    frames = np.array([0, 1, 2, 5, 6])
    poses = rfcalib.Poses.of(position_m, 10**18 + frames * 40_000_000, "test")
    paths = rfcalib.write_c3d(poses, tmp_path / "étude 1.C3D")
    assert paths == sorted(tmp_path.iterdir()) == [tmp_path / f"étude 1_P{n}.C3D" for n in (1, 2)]
    for person, path in enumerate(paths):
        found, wanted_m = read_c3d(path), np.full((7, 14, 3), np.nan)
        wanted_m[frames] = position_m[:, person]
        assert found.unit == "mm" and np.array_equal(found.time_ns, np.arange(7) * 40_000_000)
        assert np.allclose(
            BODY.pick(found.position[:, 0], found.joints)[:, 2:] / 1000,
            wanted_m[:, 2:],
            atol=1e-6,
            equal_nan=True,
        )
    assert ezc3d.c3d(str(paths[0]))["data"]["meta_points"]["residuals"][0, 4, 1] < 0


@pytest.mark.parametrize("frames", [MAX_FRAMES, MAX_FRAMES + 1])
def test_a_c3d_file_is_whole_or_refused(tmp_path, frames):
    time_ns = np.array([0, 1, 2, frames - 1]) * 10**7
    poses = rfcalib.Poses.of(np.ones((4, 1, 1, 3)), time_ns, "test", Skeleton.of(["head"]))
    if frames > MAX_FRAMES:
        with pytest.raises(InputError, match=r"\.trc"):
            rfcalib.write_c3d(poses, tmp_path / "long.c3d")
    else:
        (path,) = rfcalib.write_c3d(poses, tmp_path / "long.c3d")
        assert len(read_c3d(path).position) == frames


def test_a_folder_of_keypoints_gives_c3d_and_no_overlay_without_video(run, tmp_path):
    rfcalib.save_cameras(tmp_path / "cameras.toml", CAMERAS)
    line = f"rfcalib poses {detected(tmp_path, deeplabcut).name} --cameras cameras.toml --fps 30"
    report = json.loads(run(line, "--json", "-o", "poses.c3d", cwd=tmp_path).stdout)
    found = read_c3d(tmp_path / report["files"][0])
    true_m = MOTION.at(found.time_ns / 1e9)
    assert np.linalg.norm(found.position[:, 0] / 1000 - true_m, axis=-1).mean() < 0.01
    assert "needs the cameras' videos" in run(line, "-o", "a.mp4", cwd=tmp_path, exit_code=2).output


@pytest.mark.parametrize("source", ["take", "folder"])
def test_the_overlay_has_the_skeleton_on_every_camera(run, filmed, tmp_path, monkeypatch, source):
    take, cameras = filmed.take("lab/3"), true_cameras(filmed.rig)
    poses, words = rfcalib.ensure_poses(filmed, take), ["--take", "lab/3"]
    if source == "folder":
        (videos := filmed.root / "videos").mkdir()
        for name, stream in take.cameras.items():
            shutil.copy(stream.video_path, videos / f"{name}.mkv")
        rfcalib.save_cameras(filmed.root / "cameras.toml", cameras)
        poses = replace(poses, time_ns=poses.time_ns - poses.time_ns[0])
        monkeypatch.setattr(folder, "label_video", lambda *_, **__: poses)
        words = ["videos", "--cameras", "cameras.toml"]
    among = "videos/a.mp4" if source == "folder" else "recordings/a.mp4"
    run("rfcalib poses", *words, "-o", among, cwd=filmed.root, exit_code=2)
    run("rfcalib poses", *words, "-o", tmp_path / "overlay.mp4", cwd=filmed.root)
    with av.open(str(tmp_path / "overlay.mp4")) as video:
        frames = list(video.decode(video=0))
    assert len(frames) == len(poses.time_ns) and frames[10].time == pytest.approx(1.0)
    for frame in (3, 20):
        picture = frames[frame].to_ndarray(format="rgb24").astype(int)
        for place, camera in enumerate(cameras):
            knee = 3 * camera.project(poses.position_m[frame, 0, R_KNEE])
            x, y = np.add(knee, [960 * (place % 2), 540 * (place // 2)]).round().astype(int)
            near = picture[y - 2 : y + 3, x - 2 : x + 3]
            assert (near[..., 1] - near[..., 0]).max() > 60  # green
