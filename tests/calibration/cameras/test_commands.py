"""`rfcalib cameras FOLDER` on real recordings, and `rfcalib board`."""

import json
import re

import cv2
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from rfcalib import Board, load_cameras
from rfcalib.cameras.boards.printing import pages
from rfcapture import create_study
from tests.calibration.cameras.scenes import BOARD


def distances_m(cameras):
    centres_m = np.array([camera.centre_m for camera in cameras])
    return np.linalg.norm(centres_m[:, None] - centres_m, axis=-1)


def test_caliscopes_inverted_board_needs_no_flag(run, data, tmp_path):
    folder = data / "cameras/caliscope/post_optimization"
    board = "--charuco 4x5 --square 54mm --marker 40.5mm --dictionary 4X4_1000"
    report = json.loads(run(f"rfcalib cameras {board} --json", folder, cwd=tmp_path).stdout)
    assert any("inverted" in note for note in report["notes"])
    assert max(camera["rms_px"] for camera in report["cameras"]) < 0.25
    assert min(camera["views"] for camera in report["cameras"]) >= 42
    found = load_cameras(tmp_path / "cameras.toml")
    shipped = load_cameras(folder / "camera_array.toml")  # its lenses come from other videos
    assert [c.name for c in found] == [c.name for c in shipped]
    assert [c.focal_px for c in found] == pytest.approx([c.focal_px for c in shipped], rel=0.02)
    assert distances_m(found) == pytest.approx(distances_m(shipped), abs=0.025)
    assert min(camera.centre_m[2] for camera in found) > 0


def test_opencvs_stereo_pairs_give_their_baseline_and_the_same_file_twice(run, data, tmp_path):
    line = "rfcalib cameras --chessboard 9x6 --square 25mm -o"
    for name in "é 1.toml", "2.toml":
        output = run(line, tmp_path / name, data / "cameras/opencv").output
    assert "paired by the numbers" in output
    assert (tmp_path / "é 1.toml").read_bytes() == (tmp_path / "2.toml").read_bytes()
    cameras = load_cameras(tmp_path / "2.toml")
    assert distances_m(cameras)[0, 1] == pytest.approx(0.0832, abs=0.0005)

    lens = data / "cameras/opencv/left_intrinsics.yml"
    run(line, tmp_path / "3.toml", data / "cameras/opencv", "--lenses", lens)
    cameras = load_cameras(tmp_path / "3.toml")
    assert np.array_equal(cameras[0].matrix, load_cameras(lens)[0].matrix)
    assert distances_m(cameras)[0, 1] == pytest.approx(0.0832, abs=0.0005)


def test_close_ups_give_the_lenses_that_qualisys_measured(run, data, tmp_path):
    folder = data / "cameras/pose2sim/intrinsics"
    run("rfcalib cameras --chessboard 4x7 --square 60mm --lenses-only", folder, cwd=tmp_path)
    lenses = load_cameras(tmp_path / "lenses.toml", lenses_only=True)
    assert [lens.focal_px for lens in lenses] == pytest.approx([1681, 1674], rel=0.01)


def test_pictures_taken_in_turn_are_not_made_into_a_rig(run, data, tmp_path):
    folder = data / "cameras/pose2sim/intrinsics"
    result = run(
        "rfcalib cameras --chessboard 4x7 --square 60mm", folder, cwd=tmp_path, exit_code=2
    )
    assert "--lenses-only" in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Describe the board"),
        ("--charuco 6x4 --square 24", "number and its unit"),
        ("--charuco 6x4 --square 24m", "check the unit"),
        ("--charuco 6x4 --square 24mm --marker 18cm", "check the unit"),
        ("--charuco 20x20 --square 24mm --dictionary 4x4_50", "needs 200 markers"),
        ("--charuco 6x4 --square 24mm --dictionary 4X4_500", "Did you mean"),
        ("--charuco 4x6 --square 2,4cm", "show a 6x4 ChArUco board (24 mm"),
        ("--charuco 6x4 --square 24mm --dictionary 5x5_50", "4X4_1000 markers): describe"),
    ],
)
def test_a_wrongly_described_board_is_explained(run, tmp_path, options, message):
    image = cv2.aruco.CharucoBoard((6, 4), 1, 0.75, BOARD.markers).generateImage(
        (320, 240), None, 20
    )
    for name in "a1", "a2", "b1", "b2":
        cv2.imwrite(str(tmp_path / f"{name}.png"), image)
    assert message in run(f"rfcalib cameras . {options}", cwd=tmp_path, exit_code=2).output
    assert not list(tmp_path.glob("*.toml"))


def raster(page, px_per_m):
    page.set_dpi(px_per_m * 0.0254)
    (canvas := FigureCanvasAgg(page)).draw()
    return np.array(canvas.buffer_rgba())[..., 0]


@pytest.mark.parametrize("paper", [None, "a4"])
def test_opencv_finds_the_printed_board_at_true_scale(paper):
    board = Board("charuco", 5, 4, 0.06, 0.045, "5X5_100")
    sheets = [raster(page, 2000) for page in pages(board, paper)]
    image = np.hstack([sheet[24:-24, 24:-24] for sheet in sheets]) if paper else sheets[0]
    assert len(sheets) == (2 if paper else 1)
    detector = cv2.aruco.CharucoDetector(cv2.aruco.CharucoBoard((5, 4), 1, 0.75, board.markers))
    corners, ids, _, markers = detector.detectBoard(image)
    assert (ids.ravel().tolist(), len(markers)) == (list(range(12)), 10)
    assert corners.reshape(-1, 2)[-1] - corners.reshape(-1, 2)[0] == pytest.approx(
        [360, 240], abs=1
    )


def test_the_board_grows_with_the_distance_and_its_page_has_its_size(run, tmp_path):
    near, far = (
        json.loads(run(f"rfcalib board --json --distance {text}", cwd=tmp_path).stdout)
        for text in ("2m", "600cm")
    )
    assert (near["board"]["square_m"], far["board"]["square_m"]) == (0.09, 0.27)
    page = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+)", (tmp_path / "board.pdf").read_bytes())
    assert [float(points) / 72 * 0.0254 for points in page.groups()] == pytest.approx(
        [1.755, 1.215]
    )


def test_a_studys_board_is_printed_as_rig_toml_has_it_or_not_at_all(run, tmp_path):
    create_study(tmp_path, simulated=True, cameras=2)
    result = run("rfcalib board --distance 6m", cwd=tmp_path, exit_code=2)
    assert "square_m = 0.27" in result.output
    assert not (tmp_path / "board.pdf").exists()
    assert "200 mm squares" in run("rfcalib board --distance 2m", cwd=tmp_path).output
