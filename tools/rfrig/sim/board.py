"""A one-sided ChArUco board: how it is waved, and how a camera sees it."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rfcore.arrays import Image
from rfcore.rigid import Rigid
from rfrig.sim.lens import Lens

REST_S = 2.5
"""The board lies on the floor for this long at the end of its take."""

_TEXELS_PER_SQUARE = 96
_BLACK, _WHITE, _BACK = 25, 235, 170
_BLUR_PX = 0.65


@dataclass(frozen=True)
class Print:
    """In the board frame the origin is the centre, x runs right, y up and z out of the face."""

    texture: Image  # [row, column], with a white margin
    texel_m: float

    @classmethod
    def charuco(
        cls, columns: int, rows: int, square_m: float, marker_m: float, dictionary: str
    ) -> "Print":
        markers = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{dictionary}"))
        board = cv2.aruco.CharucoBoard((columns, rows), square_m, marker_m, markers)
        pattern = board.generateImage((columns * _TEXELS_PER_SQUARE, rows * _TEXELS_PER_SQUARE))
        texture = np.pad(pattern, _TEXELS_PER_SQUARE // 3, constant_values=255)
        return cls(
            np.where(texture, _WHITE, _BLACK).astype(np.uint8), square_m / _TEXELS_PER_SQUARE
        )


def waved(time_s: float, seconds: float) -> Rigid:
    """`world_from_board` in a take of this length, which ends with the board at the origin."""
    done = time_s / max(seconds - REST_S, 1.0)
    lowering = np.clip((done - 0.86) / 0.14, 0, 1)
    held = 0.5 + 0.5 * np.cos(np.pi * lowering)
    lap_rad = 2 * np.pi * (done - 1)
    # Two turns take the face past every camera: close up the first time, across the room next.
    facing_rad = 2 * 2 * np.pi * (done - 0.93)
    out_m = 0.55 - 1.25 * np.cos(lap_rad / 2)
    aside_m = 0.75 * np.sin(3.5 * lap_rad)
    turn = Rotation.from_euler("z", facing_rad)
    centre_m = turn.apply([aside_m, -out_m, 0]) + np.array(
        [0, 0, 1.15 + 0.45 * np.sin(6.5 * lap_rad)]
    )
    tilt_rad = np.radians([62 + 24 * np.sin(5 * lap_rad + 1), 14 * np.sin(4 * lap_rad)])
    rotation = Rotation.from_euler("ZXZ", held * np.array([facing_rad, *tilt_rad]))
    return Rigid(rotation.as_matrix(), held * centre_m)


def draw(lens: Lens, board: Print, world_from_board: Rigid) -> Image:
    """One frame [row, column, rgb] of the board in the room."""
    image = lens.room.copy()
    rows, columns = board.texture.shape
    board_from_texel = board.texel_m * np.array(
        [[1, 0, -(columns - 1) / 2], [0, -1, (rows - 1) / 2], [0, 0, 0]]
    )
    lattice = np.mgrid[0 : columns - 1 : 7j, 0 : rows - 1 : 7j, 1:2].reshape(3, -1).T
    pixels, _ = lens.project(world_from_board.apply(lattice @ board_from_texel.T))
    if np.isnan(pixels).all():
        return image
    left, top = np.maximum(np.nanmin(pixels, axis=0).astype(int) - 2, 0)
    right, bottom = np.minimum(np.nanmax(pixels, axis=0).astype(int) + 3, lens.camera.size)
    if left >= right or top >= bottom:
        return image

    camera_from_board = lens.camera.camera_from_world @ world_from_board
    camera_from_texel = camera_from_board.rotation @ board_from_texel
    camera_from_texel[:, 2] += camera_from_board.translation_m
    texel_from_ray = np.linalg.inv(camera_from_texel)
    if camera_from_board.inverse().translation_m[2] > 0:
        # Blur by one pixel's footprint on the print, or a slanted board would alias.
        centre = camera_from_board.translation_m[:2] / camera_from_board.translation_m[2]
        probes = centre + np.array([[[0, 0], [1, 0], [0, 1]]]) / lens.focal_px
        texels = cv2.perspectiveTransform(probes, texel_from_ray)[0]
        sigma = np.minimum(_BLUR_PX * np.linalg.norm(texels[1:] - texels[0], axis=0), 12)
        face = cv2.GaussianBlur(board.texture, (0, 0), sigmaX=sigma[0], sigmaY=sigma[1])
    else:
        face = np.full_like(board.texture, _BACK)
    texel_map = cv2.perspectiveTransform(lens.rays[top:bottom, left:right], texel_from_ray)
    gray = cv2.remap(face, texel_map, None, cv2.INTER_LINEAR)
    inside = cv2.inRange(texel_map, (0, 0), (columns - 1, rows - 1))
    cv2.copyTo(cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB), inside, image[top:bottom, left:right])
    return image
