"""Our model and the two baselines, against geometry and a brute-force volume."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rfcore.skeleton import MIRROR
from rfdataset.reference import Settings, train_reference
from rfdataset.reference.pose.losses import keypoint_loss
from rfdataset.reference.pose.model import Shape
from rfdataset.reference.pose.models.baselines import MMPose, RFPose3D
from rfdataset.reference.pose.models.cropping import CELLS, Cropper, cell_centres_m
from rfdataset.reference.pose.models.rfpose_zoom import RFPoseZoom
from tests.dataset.reference.walks import BODY_M, exercise, walk, write

MOUNTINGS = [[[0, 0, 1], [1, 0, 0]], [[0.4, 0, 1], [0, 0, 1]]]
DEPTH_M, ACROSS_M = 0.55 + 0.1 * np.arange(60), -2.95 + 0.1 * np.arange(60)


def shape(radars=2):
    mountings = MOUNTINGS[:radars]
    return Shape(radars, 2, (60, 60), BODY_M.tolist(), [], 1, 4, 0.1, [0.5, -3.0], mountings)


def reflector(x, y, z):
    """[1, radar, frame, depth, across]: a point shows at its distance from each array's line."""
    places = [(np.hypot(y, z - 1), x), (np.hypot(x - 0.4, y), z - 1)]
    maps = [np.exp(-((DEPTH_M[:, None] - d) ** 2 + (ACROSS_M - a) ** 2) / 0.02) for d, a in places]
    return torch.tensor(np.array(maps)).float()[None, :, None].repeat(1, 1, 2, 1, 1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(-2, 2), st.floats(2, 5), st.floats(0.7, 1.3), st.booleans())
def test_a_reflector_shows_in_both_windows_where_its_label_does(x, y, z, mirror):
    cropper = Cropper(shape())
    windows = cropper.follow(reflector(x, y, z))
    windows = cropper.mirrored(windows) if mirror else windows
    sideways, away, up = windows.from_room(torch.tensor([x, y, z]).expand(1, 14, 3))[0, 0]
    weights = windows.levels[0, :, 0].expm1()
    weights /= weights.sum(dim=(1, 2), keepdim=True)
    steps_m = cell_centres_m(CELLS, "cpu")
    np.testing.assert_allclose(weights.sum(dim=2) @ steps_m, [away, away], atol=0.03)
    np.testing.assert_allclose(weights.sum(dim=1) @ steps_m, [sideways, up - 1], atol=0.03)
    assert max(abs(sideways), abs(away)) < 0.12


def test_shaken_windows_give_their_poses_back():
    torch.manual_seed(0)
    windows = Cropper(shape()).follow(reflector(1, 3, 1).repeat(16, 1, 1, 1, 1), jittered=True)
    pose_m = torch.randn(16, 14, 3)
    assert 0 < windows.mirrored.sum() < 16
    torch.testing.assert_close(windows.to_room(windows.from_room(pose_m)), pose_m)


def test_windows_follow_a_walk_and_pass_over_a_stray_echo():
    places = [(-1 + 0.2 * step, 3.05) for step in range(7)]
    frames = [reflector(x + 0.05, y, 1) for x, y in places]
    frames[3] = frames[3] + 2 * reflector(2, 5, 1)
    origin_m = Cropper(shape()).follow(torch.cat(frames, dim=2)).origin_m[:, 0, :2]
    np.testing.assert_allclose(origin_m, places, atol=0.2)


def test_a_doubtful_label_counts_less_and_one_of_unknown_error_in_full():
    def loss(label_error_m):
        true_m = torch.zeros(1, 14, 3)
        return keypoint_loss(
            true_m + torch.tensor([0.3, 0.4, 0]), true_m, torch.full((1, 14), label_error_m)
        )

    assert loss(0.0) == loss(torch.nan) == pytest.approx(0.5)
    assert loss(0.2) == pytest.approx(0.5 * 0.15 / 0.25)


def test_a_mirrored_room_gives_the_mirrored_pose():
    torch.manual_seed(0)
    model = RFPoseZoom(shape(1)).eval()
    torch.nn.init.normal_(model.guess.weight, std=0.1)
    heatmaps = (reflector(1.03, 3, 1) + 0.3 * reflector(1.4, 3.2, 1))[:, :1]
    with torch.no_grad():
        expected_m = model(heatmaps)[:, MIRROR] * torch.tensor([-1, 1, 1])
        torch.testing.assert_close(model(heatmaps.flip(-1)), expected_m, atol=1e-3, rtol=0)


def test_rf_pose3d_is_a_softmax_over_the_whole_volume():
    torch.manual_seed(0)
    model, heatmaps = RFPose3D(shape()), reflector(0.5, 3, 1.2)
    windows = model.framing.cropper(heatmaps)
    level, upright = model.scores(windows.levels)
    volume = (level.mT[..., None] + upright[:, :, None]).flatten(2)  # sideways, away, up
    steps_m = cell_centres_m(CELLS, "cpu")
    voxels_m = torch.cartesian_prod(steps_m, steps_m, steps_m + 1)
    torch.testing.assert_close(model(heatmaps), windows.to_room(volume.softmax(2) @ voxels_m))
    chosen = torch.randint(len(voxels_m), (14,))
    pose_m = windows.to_room(voxels_m[chosen][None])
    pose_m[0, 3], chosen[3] = torch.nan, -100
    expected = torch.nn.functional.cross_entropy(volume[0], chosen, reduction="sum") / 14
    loss = model.phases()[0].loss({"inputs": heatmaps, "pose": pose_m})
    torch.testing.assert_close(loss, expected)


def test_the_baselines_have_their_published_numbers_of_layers():
    def count(model, kind):
        return sum(isinstance(layer, kind) for layer in model.modules())

    assert count(RFPose3D(shape()), torch.nn.Conv2d) == 18
    assert [count(MMPose(shape()), kind) for kind in (torch.nn.Conv2d, torch.nn.Linear)] == [6, 4]


@pytest.mark.parametrize(
    ("model", "radars", "within_m"),
    [
        ("rfpose-zoom", ("horizontal", "vertical"), 0.1),
        ("rf-pose3d", ("horizontal",), 0.2),
        ("mm-pose", ("horizontal", "vertical"), 0.4),
    ],
)
def test_each_learns_despite_missing_labels(tmp_path, model, radars, within_m):
    """Standing still in the circle's middle would be 0.85 m off."""
    takes = [walk(100, 0, radars, split="train"), walk(30, 2.0, radars, split="test")]
    takes[0].pose_m[::3, :, 4] = np.nan
    chosen = Settings(model, minutes=0.02, context=1, device="cpu")
    report = train_reference(write(tmp_path, takes), chosen, runs_dir=tmp_path)
    assert report["splits"]["test"]["model"]["absolute_m"]["overall"] < within_m


@pytest.mark.parametrize("windowed", [True, False])
def test_rfpose_ot_learns_poses_and_not_only_places(tmp_path, windowed):
    takes = [exercise(150, n, split=split) for n, split in enumerate(["train"] * 3 + ["test"])]
    for number, take in enumerate(takes if windowed else []):
        take.heatmaps_db["horizontal"][..., 34:36, 3 + 12 * number :][..., :2] = 35  # a fan
    settings = Settings("rfpose-ot", 0.09, device="cpu", augment=False, whole_maps=not windowed)
    score = train_reference(write(tmp_path, takes), settings, runs_dir=tmp_path)["splits"]["test"]
    assert score["model"]["centred_m"]["overall"] < 0.6 * score["baseline"]["centred_m"]["overall"]
    assert score["model"]["absolute_m"]["overall"] < 0.25
