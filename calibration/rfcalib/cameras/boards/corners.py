"""Finding a board's corners in one picture."""

from __future__ import annotations

import cv2
import numpy as np

from rfcalib.cameras.boards.board import Board
from rfcalib.cameras.boards.saddles import refine_saddles
from rfcore.arrays import Floats, Image, Ints

MIN_CORNERS = 6
_SEARCH_SIDE_PX = 1300  # larger pictures are searched for a chessboard at a smaller size
_GOOD_CELL_PX = 4.0  # a marker's bits are read well at this size
_LOOKS_TO_SETTLE = 3


def spans_plane(points: Floats) -> bool:
    """Whether board points [point, xy] fix a homography: no line holds all but one of them."""
    if len(points) < MIN_CORNERS:
        return False
    centred = points - points.mean(axis=0)
    scatter = centred.T @ centred
    # The scatter of the others, with each point left out in turn.
    others = scatter - len(points) / (len(points) - 1) * centred[:, :, None] * centred[:, None]
    return bool(np.linalg.det(others).min() > 1e-6 * np.trace(scatter) ** 2)


def corner_finder(board: Board) -> CharucoFinder | ChessboardFinder:
    return CharucoFinder(board) if board.kind == "charuco" else ChessboardFinder(board)


def _mapped(homography: Floats, points: Floats) -> Floats:
    lifted = points @ homography[:, :2].T + homography[:, 2]
    return lifted[..., :2] / lifted[..., 2:]


class CharucoFinder:
    """Follows a ChArUco board through one camera's pictures.

    Markers only say roughly where each corner is. So corners next to unreadable markers are found
    too, and the legacy and mirrored layouts cost no second search of the picture.
    """

    def __init__(self, board: Board) -> None:
        self.board = board
        self.variants: set[str] = set()
        self._corners = board.corners_m[:, :2]
        legacies = (False, True) if board.rows % 2 == 0 else (False,)
        self._layouts = [board.marker_corners_m(legacy) for legacy in legacies]
        self._count = max(map(len, self._layouts))
        self._bits = board.markers.markerSize
        self._quick = self._detector(11, 11)
        self._thorough = self._detector(5, 35)
        self._looks = {False: 0, True: 0}  # sightings by whether the board was inverted
        self._last: Floats | None = None  # image_from_board in the picture before

    def _detector(self, smallest_window: int, largest_window: int) -> cv2.aruco.ArucoDetector:
        """Its ids are the board's markers, then their mirror images."""
        plain = self.board.markers
        codes = list(plain.bytesList[: self._count, None])
        for marker in range(self._count):
            bits = plain.generateImageMarker(marker, self._bits + 2)[1:-1, 1:-1] // 255
            codes.append(cv2.aruco.Dictionary.getByteListFromBits(bits[:, ::-1].copy()))
        both = cv2.aruco.Dictionary(np.concatenate(codes), self._bits, plain.maxCorrectionBits)
        settings = cv2.aruco.DetectorParameters()
        settings.adaptiveThreshWinSizeMin = smallest_window
        settings.adaptiveThreshWinSizeMax = largest_window
        settings.adaptiveThreshWinSizeStep = 15
        settings.polygonalApproxAccuracyRate = 0.05
        return cv2.aruco.ArucoDetector(both, settings)

    def find(self, image: Image, *, thorough: bool = False) -> Floats | None:
        """Corners [corner, xy] in a gray picture, NaN where hidden; None without a board."""
        last, self._last = self._last, None
        settled = [k for k, looks in self._looks.items() if looks >= _LOOKS_TO_SETTLE]
        polarities = settled or sorted(self._looks, key=lambda k: -self._looks[k])
        if last is not None and not thorough:
            found = self._find_near(image, last, polarities[0])
            if found is not None:
                return found
        for inverted in polarities:
            detector = self._thorough if thorough else self._quick
            quads, ids = _read_markers(detector, image, inverted, 1.0)
            found = self._from_markers(image, quads, ids, inverted)
            if found is None and len(ids):  # too small to read well: look again, magnified
                layout = self._layouts[0]
                marker = layout[ids[0] % self._count % len(layout)].astype(np.float32)
                guess = cv2.estimateAffine2D(marker, quads[0].astype(np.float32))[0]
                if guess is not None:
                    found = self._find_near(image, np.vstack([guess, [0, 0, 1]]), inverted)
            if found is not None:
                return found
        return None

    def _find_near(self, image: Image, image_from_board: Floats, inverted: bool) -> Floats | None:
        outline = _mapped(image_from_board, self.board.outline_m[:, :2])
        margin = 0.2 * np.ptp(outline, axis=0).max()
        box = [outline.min(axis=0) - margin, outline.max(axis=0) + margin]
        (left, top), (right, bottom) = np.clip(np.nan_to_num(box), 0, image.shape[::-1]).astype(int)
        crop = image[top:bottom, left:right]
        if min(crop.shape) < 16:
            return None
        steps = _mapped(image_from_board, np.eye(3, 2, -1) * (self.board.marker_m or 0))
        cell_px = np.linalg.svd(steps[1:] - steps[0], compute_uv=False)[1] / (self._bits + 2)
        zoom = 2.0 if cell_px < _GOOD_CELL_PX else min(1.0, 2 * _GOOD_CELL_PX / float(cell_px))
        quads, ids = _read_markers(self._quick, crop, inverted, zoom)
        return self._from_markers(image, quads + np.array([left, top]), ids, inverted)

    def _from_markers(
        self, image: Image, quads: Floats, ids: Ints, inverted: bool
    ) -> Floats | None:
        if len(ids) < 2:
            return None
        mirrored = ids >= self._count
        quads = np.where(mirrored[:, None, None], quads[:, [1, 0, 3, 2]], quads)
        ids = ids % self._count
        fits = [_fit_layout(layout, quads, ids) for layout in self._layouts]
        markers = [len(seen) // 4 for _, _, seen in fits]
        legacy = markers[-1] > markers[0]
        if len(fits) == 2 and markers[0] == markers[1]:  # every other row fits both layouts
            if not any(self._looks.values()):
                return None
            legacy = "legacy" in self.variants
        if markers[legacy] < max(2, 0.7 * len(ids)):
            return None
        found = self._corners_from(image, *fits[legacy], legacy, inverted)
        if found is not None:
            self._looks[inverted] += 1
            self._last = fits[legacy][0]
            looks = {"legacy": legacy, "inverted": inverted, "mirrored": mirrored.mean() > 0.5}
            self.variants.update(name for name, seen_so in looks.items() if seen_so)
        return found

    def _corners_from(
        self,
        image: Image,
        homography: Floats,
        on_board: Floats,
        seen: Floats,
        legacy: bool,
        inverted: bool,
    ) -> Floats | None:
        square_m, marker_m = self.board.square_m, self.board.marker_m or 0
        # Lens distortion bends the board away from any homography: follow the nearest markers.
        distance2 = ((self._corners[:, None] - on_board) ** 2).sum(axis=-1) / square_m**2
        weight = 1 / (0.3 + distance2) ** 2
        bend = weight @ (seen - _mapped(homography, on_board)) / weight.sum(axis=1, keepdims=True)
        # A corner is symmetric up to the inner edge of its markers' black borders.
        reach_m = 0.85 * ((square_m - marker_m) / 2 + marker_m / (self._bits + 2))
        steps = _mapped(homography, self._corners[:, None] + np.eye(3, 2, -1) * reach_m)
        corners, contrast = refine_saddles(image, steps[:, 0] + bend, steps[:, 1:] - steps[:, :1])
        row, column = np.divmod(np.arange(len(corners)), self.board.grid[0])
        rising_is_white = (row + column + legacy + inverted) % 2 == 0
        good = np.where(rising_is_white, contrast, -contrast) > 0
        if good.sum() < 0.6 * (distance2.min(axis=1) < 0.2).sum():
            return None  # the markers were taken for another layout's
        return (
            np.where(good[:, None], corners, np.nan) if spans_plane(self._corners[good]) else None
        )


def _fit_layout(layout: Floats, quads: Floats, ids: Ints) -> tuple[Floats, Floats, Floats]:
    """`image_from_board`, and the marker corners [point, xy] that fit it, on board and picture."""
    known = ids < len(layout)
    on_board, seen = layout[ids[known]].reshape(-1, 2), quads[known].reshape(-1, 2)
    if len(seen) >= 8:
        tolerance_px = 0.3 * float(np.median(np.linalg.norm(quads[:, 0] - quads[:, 2], axis=1)))
        homography, fit = cv2.findHomography(on_board, seen, cv2.RANSAC, tolerance_px, maxIters=100)
        if homography is not None:
            whole = fit.reshape(-1, 4).all(axis=1).repeat(4)
            return homography.astype(float), on_board[whole], seen[whole]
    return np.eye(3), on_board[:0], seen[:0]


def _read_markers(
    detector: cv2.aruco.ArucoDetector, image: Image, inverted: bool, zoom: float
) -> tuple[Floats, Ints]:
    """Marker corners [marker, corner, xy] and ids [marker]."""
    shown = image if zoom == 1 else cv2.resize(image, None, fx=zoom, fy=zoom)
    quads, ids, _ = detector.detectMarkers(~shown.astype(np.uint8) if inverted else shown)
    if ids is None:
        return np.empty((0, 4, 2)), np.empty(0, int)
    return (np.array(quads, float).reshape(-1, 4, 2) + 0.5) / zoom - 0.5, ids.ravel().astype(int)


class ChessboardFinder:
    """Finds a whole chessboard, and orders its corners by the colour of the first square."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.variants: set[str] = set()

    def find(self, image: Image, *, thorough: bool = False) -> Floats | None:
        """Corners [corner, xy] in a gray picture, NaN where unclear; None without a board."""
        zoom = min(1.0, _SEARCH_SIDE_PX / max(image.shape))
        small = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
        found, rough = cv2.findChessboardCorners(small, self.board.grid, flags=flags)
        if not found and thorough:
            found, rough = cv2.findChessboardCornersSB(
                small, self.board.grid, flags=cv2.CALIB_CB_EXHAUSTIVE
            )
        if not found:
            return None
        across, down = self.board.grid
        grid = (rough.reshape(down, across, 2).astype(float) + 0.5) / zoom - 0.5
        if np.linalg.det([grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]]) < 0:
            grid = grid[::-1]  # reading order, as seen from the front
        axes = np.stack([np.gradient(grid, axis=1), -np.gradient(grid, axis=0)], axis=2)
        corners, contrast = refine_saddles(
            image, grid.reshape(-1, 2), 0.35 * axes.reshape(-1, 2, 2)
        )
        row, column = np.divmod(np.arange(len(corners)), across)
        contrast *= 1 - 2 * ((row + column) % 2)
        good = contrast * contrast.sum() > 0
        if good.mean() < 0.7 or not spans_plane(self.board.corners_m[good, :2]):
            return None
        corners[~good] = np.nan
        return corners[::-1] if contrast.sum() < 0 else corners
