import numpy as np
import pytest

from rfdataset.reference.pose.baseline import MeanPose, peaks_m
from rfdataset.scoring.errors import pose_errors
from tests.dataset.reference.walks import BODY_M, GRID, blobs_db

TRUE_M = np.stack([BODY_M] * 4)


def test_a_shift_is_absolute_and_tracking_error_but_no_centred_error():
    errors = pose_errors(TRUE_M + np.array([0.03, -0.04, 0]), TRUE_M)
    assert list(errors["absolute_m"].values()) == pytest.approx([0.05] * 9)
    assert list(errors["centred_m"].values()) == pytest.approx([0] * 9, abs=1e-12)
    assert errors["tracking_m"] == pytest.approx({"x": 0.03, "y": 0.04})


def test_overall_weighs_keypoints_as_the_papers_table_does():
    published_cm = [7.90, 6.14, 6.76, 7.99, 11.67, 6.39, 8.34, 12.60]
    group_of_keypoint = [0, 1, 2, 3, 4, 2, 3, 4, 5, 6, 7, 5, 6, 7]
    predicted_m = TRUE_M.copy()
    predicted_m[..., 2] += np.take(published_cm, group_of_keypoint) / 100
    table = pose_errors(predicted_m, TRUE_M)["absolute_m"]
    assert [round(100 * value, 2) for value in table.values()] == [*published_cm, 8.68]


def test_unknown_labels_are_left_out():
    predicted_m, true_m = TRUE_M + np.array([0.1, 0, 0]), TRUE_M.copy()
    true_m[:, 0] = true_m[1, 4] = np.nan
    predicted_m[:, 0] = predicted_m[1, 4] = 50
    errors = pose_errors(predicted_m, true_m)
    assert errors["absolute_m"]["nose"] is None
    assert errors["absolute_m"]["overall"] == pytest.approx(0.1)
    assert errors["centred_m"]["overall"] == pytest.approx(0, abs=1e-12)


def test_the_peak_is_the_body_and_not_one_brighter_cell():
    heatmap_db = blobs_db(np.array([[-1.25, 3.75]]), "horizontal")
    heatmap_db[0, 0, 5, 40] = 4
    np.testing.assert_allclose(peaks_m(heatmap_db, *GRID.axes_m), [[-1.25, 3.75, 0]], atol=1e-9)


def test_the_baseline_learns_where_the_body_stands_from_the_peak_despite_ghosts():
    floor_m = np.random.default_rng(0).uniform(1, 4, (30, 3)) * [1, 1, 0]
    peak_m = floor_m - [0, 0.12, 0]
    peak_m[:3] += [3, 1, 0]
    baseline = MeanPose.fit(BODY_M + floor_m[:, None], peak_m)
    placed_m = baseline(np.array([[1, 1.88, 0]]))[0]
    np.testing.assert_allclose(placed_m, BODY_M + np.array([1, 2, 0]), atol=1e-9)
