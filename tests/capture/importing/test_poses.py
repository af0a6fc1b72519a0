"""`rfcapture import --poses`."""

import numpy as np
import pytest

import rfcalib
from rfcalib.poses.data.trc import write_trc as write_ours
from rfcore.skeleton import KEYPOINTS
from tests.calibration.poses.scenes import walker
from tests.capture.importing.mocap import NAMES, write_c3d, write_csv, write_trc, y_up

POSE_M = walker(2).motion.at(np.arange(120) / 60)
WRITERS = {"trc": write_trc, "c3d": write_c3d, "csv": write_csv}


def labels(study):
    return rfcalib.ensure_poses(study, study.takes()[-1])


def assert_same_up_to_a_turn(found_m, true_m):
    np.testing.assert_allclose(found_m[..., 2], true_m[..., 2], atol=1e-4)
    found, true = (m[..., 0] + 1j * m[..., 1] for m in (found_m, true_m))
    turn = np.vdot(true, found) / np.vdot(true, true)
    np.testing.assert_allclose(found, turn / abs(turn) * true, atol=1e-4)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(("unit", "pose"), [("m", POSE_M), ("mm", 1e3 * y_up(POSE_M))])
def test_every_format_unit_and_up_axis_gives_the_same_poses(
    study, files, bring, suffix, unit, pose
):
    order = np.random.default_rng(0).permutation(14)
    names = [NAMES[index] for index in order]
    file = WRITERS[suffix](files / f"walk.{suffix}", pose[:, order], 60, unit, names)
    bring("--scene", "a", "--poses", file)
    poses = labels(study)
    assert_same_up_to_a_turn(poses.position_m[:, 0], POSE_M)
    assert np.diff(poses.time_ns) == pytest.approx(1e9 / 60, rel=0.01)


def test_our_own_files_come_back_as_they_were(study, files, bring):
    ours = rfcalib.Poses.of(POSE_M[:, None], np.arange(120) * 10**9 // 60, "test")
    ours.save(files / "ours.npz")
    write_ours(ours, files / "ours.trc")
    for name in ("ours.npz", "ours.trc"):
        bring("--scene", "a", "--poses", files / name)
        np.testing.assert_allclose(labels(study).position_m, ours.position_m, atol=1e-4)


ODD = [*NAMES[:4], "Tool", *NAMES[5:]]


@pytest.mark.parametrize(
    ("pose", "about", "words", "remedy"),
    [
        (POSE_M, {"names": ODD}, "--joint r_wrist=NAME", ["--joint", "r_wrist=Tool"]),
        (100 * POSE_M, {}, "add --unit cm", ["--unit", "cm"]),
        (POSE_M * [-1, 1, 1], {}, "left-handed", None),
        (POSE_M[..., [2, 0, 1]], {}, "which axis points up", None),
    ],
)
def test_a_doubtful_file_is_refused_with_what_to_give(
    study, files, bring, pose, about, words, remedy
):
    file = write_trc(files / "walk.trc", pose, 60, **about)
    assert words in bring("--scene", "a", "--poses", file, exit_code=2)
    assert not study.recordings_dir.exists()
    if remedy:
        bring("--scene", "a", "--poses", file, *remedy)
        assert_same_up_to_a_turn(labels(study).position_m[:, 0], POSE_M)


def test_a_second_import_overwrites_nothing_and_is_used(study, files, bring):
    bring("--scene", "a", "--poses", write_trc(files / "first.trc", POSE_M, 60))
    labels(study)
    bring("--take", "a/1", "--poses", write_trc(files / "second.trc", POSE_M + 0.1, 60))
    assert list(study.takes()[0].streams) == ["poses", "poses-2"]
    np.testing.assert_allclose(labels(study).position_m[:, 0], POSE_M + 0.1, atol=1e-4)


def test_a_studys_own_skeleton_is_kept(study, files, bring):
    with (study.root / "rig.toml").open("a") as file:
        file.write(
            '[skeleton]\nkeypoints = ["Tool", "neck", "l_ankle"]\nbones = [["Tool", "neck"]]\n'
        )
    bring("--scene", "a", "--poses", write_trc(files / "walk.trc", POSE_M, 60, names=ODD))
    poses = labels(type(study).find(study.root))
    assert poses.skeleton.keypoints == ("Tool", "neck", "l_ankle")
    chosen = [KEYPOINTS.index(name) for name in ("r_wrist", "neck", "l_ankle")]
    np.testing.assert_allclose(poses.position_m[:, 0], POSE_M[:, chosen], atol=1e-4)
