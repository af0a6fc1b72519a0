"""Corner finding, on boards that OpenCV draws and a known homography warps."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rfcalib import Board
from rfcalib.cameras.boards.corners import corner_finder
from tests.calibration.cameras.scenes import BOARD

TEXELS = 96


def printed(board, legacy=False):
    """The print with a margin of one square, and its corners in reading order."""
    across, down = board.grid
    if board.marker_m:
        layout = cv2.aruco.CharucoBoard((board.columns, board.rows), 1, 0.75, board.markers)
        layout.setLegacyPattern(legacy)
        pattern = layout.generateImage((board.columns * TEXELS, board.rows * TEXELS))
    else:
        squares = np.indices((down + 1, across + 1)).sum(axis=0) % 2 * 255
        pattern = np.kron(squares, np.ones((TEXELS, TEXELS))).astype(np.uint8)
    corners = (np.mgrid[:across, :down].T.reshape(-1, 2) + 2) * TEXELS - 0.5
    return np.pad(pattern, TEXELS, constant_values=255), corners


def photograph(paper, corners, turn_deg=20, square_px=48, squash=0.7, blur_px=0.8):
    """A blurred, noisy picture with gamma, and the true corners in it."""
    cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    centred = np.array([[1, 0, -paper.shape[1] / 2], [0, 1, -paper.shape[0] / 2], [0, 0, 1]])
    scale = 2 * square_px / TEXELS
    slant = np.array([[scale, 0, 0], [0, scale * squash, 0], [2e-4, 3e-4, 1]])
    warp = np.array([[cos, -sin, 640], [sin, cos, 560], [0, 0, 1]]) @ slant @ centred
    large = cv2.warpPerspective(cv2.blur(paper, (3, 3)), warp, (1280, 1120), borderValue=128)
    light = cv2.resize(large.astype(np.float32), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    image = 230 * (0.05 + cv2.GaussianBlur(light, (0, 0), blur_px) / 280) ** 0.7
    image += np.random.default_rng(0).normal(0, 3, image.shape)
    true = (cv2.perspectiveTransform(corners[None], warp)[0] + 0.5) / 2 - 0.5
    return image.clip(0, 255).astype(np.uint8), true


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("legacy", [False, True])
def test_every_variant_is_found_without_being_named(legacy, inverted, mirrored):
    paper, corners = printed(BOARD, legacy)
    image, true = photograph(255 - paper if inverted else paper, corners)
    if mirrored:
        image, true = image[:, ::-1].copy(), [image.shape[1] - 1, 0] + true * [-1, 1]
    finder = corner_finder(BOARD)
    for _ in "searched", "followed":
        assert np.abs(finder.find(image) - true).max() < 0.2
    named = {"legacy": legacy, "inverted": inverted, "mirrored": mirrored}
    assert finder.variants == {name for name in named if named[name]}


@settings(max_examples=15)
@given(st.floats(0, 360), st.floats(36, 60), st.floats(0.55, 1))
def test_charuco_corners_are_right_from_any_direction(turn_deg, square_px, squash):
    image, true = photograph(*printed(BOARD), turn_deg, square_px, squash)
    assert np.abs(corner_finder(BOARD).find(image, thorough=True) - true).max() < 0.3


@pytest.mark.parametrize("turn_deg", [10, 100, 190, 280])
def test_a_chessboard_is_numbered_by_its_colours(turn_deg):
    board = Board("chessboard", 5, 4, 0.03)
    image, true = photograph(*printed(board), turn_deg)
    assert np.abs(corner_finder(board).find(image) - true).max() < 0.2


def test_hidden_corners_are_missing_and_not_guessed():
    image, true = photograph(*printed(BOARD))
    cv2.circle(image, true[6].astype(int) + np.array([5, 3]), 22, 150, -1)
    found = corner_finder(BOARD).find(image)
    assert np.flatnonzero(np.isnan(found[:, 0])).tolist() == [6]
    assert np.nanmax(np.abs(found - true)) < 0.2


@pytest.mark.parametrize(
    "other",
    [
        Board("charuco", 4, 6, 0.2),
        Board("charuco", 7, 5, 0.2),
        Board("charuco", 6, 4, 0.2, dictionary="5X5_50"),
    ],
)
def test_another_board_is_not_taken_for_this_one(other):
    assert corner_finder(BOARD).find(photograph(*printed(other))[0], thorough=True) is None
