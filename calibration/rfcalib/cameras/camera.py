"""A calibrated camera, in OpenCV's convention: x right, y down, z forward."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rfcapture.importing.folders import camera_key
from rfcore.arrays import Floats
from rfcore.errors import InputError, raise_problems
from rfcore.rigid import Rigid

_TABLE_STEPS = 1 << 14
_WIDEST_RAD = np.radians(88)
_PADDING_PX = 16  # encoders pad or crop a picture to whole macroblocks


@dataclass(frozen=True, eq=False)
class Camera:
    name: str
    size: tuple[int, int]  # width, height
    matrix: Floats  # [3, 3]
    distortions: Floats  # k1 k2 p1 p2 k3 [k4 k5 k6]; for a fisheye k1 k2 k3 k4
    fisheye: bool = False
    camera_from_world: Rigid = field(default_factory=Rigid.identity)
    size_guessed: bool = False  # as twice the principal point, since its file has no size

    def __post_init__(self) -> None:
        terms = np.asarray(self.distortions, float).ravel()
        length = 4 if self.fisheye else 8 if terms[5:].any() else 5
        if terms[length:].any():
            raise InputError(
                f"Camera {self.name} has {len(terms)} distortion terms; rfrig models {length}. "
                "Calibrate it without the thin-prism and tilt terms."
            )
        object.__setattr__(self, "distortions", np.append(terms, np.zeros(length))[:length])
        object.__setattr__(self, "matrix", np.asarray(self.matrix, float))

    @property
    def centre_m(self) -> Floats:
        """Where the camera stands in the world [xyz]."""
        return self.camera_from_world.inverse().translation_m

    @property
    def focal_px(self) -> float:
        return float(self.matrix[0, 0] + self.matrix[1, 1]) / 2

    def project(self, points_m: Floats) -> Floats:
        """World points [..., xyz] to pixels [..., xy].

        NaN behind the camera, and so far to the side that the lens polynomial would fold the
        point back into the picture.
        """
        local = self.camera_from_world.apply(np.asarray(points_m, float))
        return self.to_pixels(local[..., :2] / np.where(local[..., 2:] > 0, local[..., 2:], np.nan))

    def to_pixels(self, normalized: Floats) -> Floats:
        """Undistorted (x/z, y/z) [..., xy] to pixels [..., xy]: the inverse of `normalize`."""
        x, y = normalized[..., 0], normalized[..., 1]
        r2 = x * x + y * y
        gain = self._radial_gain(np.where(r2 <= self._widest_r2, r2, np.nan))
        dx, dy = self._tangential(x, y) if self._is_decentred else (0.0, 0.0)
        x, y = x * gain + dx, y * gain + dy
        (fx, skew, cx), (_, fy, cy) = self.matrix[:2]
        return np.stack([fx * x + skew * y + cx, fy * y + cy], axis=-1)

    def normalize(self, pixels: Floats) -> Floats:
        """Pixels [..., xy] to undistorted (x/z, y/z) [..., xy]; NaN where no ray gives them.

        float32 stays float32, which is faster and good to a thousandth of a pixel.
        """
        pixels = np.asarray(pixels)
        (fx, skew, cx), (_, fy, cy) = self.matrix[:2].tolist()
        yd = (pixels[..., 1] - cy) * (1 / fy)
        xd = (pixels[..., 0] - cx - (skew * yd if skew else 0.0)) * (1 / fx)
        x, y = self._undo_radial(xd, yd)
        for _ in range(3 if self._is_decentred else 0):  # each pass gains about two digits
            dx, dy = self._tangential(x, y)
            x, y = self._undo_radial(xd - dx, yd - dy)
        return np.stack([x, y], axis=-1)

    def for_size(self, size: tuple[int, int]) -> Camera:
        """This camera for pictures of `size`, which may be padded, or scaled as a whole."""
        ratio = np.divide(size, self.size)
        near = self.size_guessed and np.abs(ratio - 1).max() < 0.2
        if near or np.abs(np.subtract(size, self.size)).max() <= _PADDING_PX:
            return replace(self, size=size, size_guessed=False)
        if self.size_guessed:
            raise InputError(
                f"Camera {self.name} has its centre at {self.size[0] // 2}, {self.size[1] // 2} "
                f"and pictures of {size[0]} x {size[1]}. Add the size that it was calibrated at "
                f"to intri.yml, as W_{self.name} and H_{self.name}."
            )
        if abs(ratio[0] / ratio[1] - 1) > 0.005:
            raise InputError(
                f"Camera {self.name} was calibrated at {self.size[0]} x {self.size[1]} but its "
                f"pictures are {size[0]} x {size[1]}, so they were turned or cropped. "
                "Calibrate it in the mode it records in."
            )
        scaling = np.diag([*ratio, 1.0])
        scaling[:2, 2] = (ratio - 1) / 2  # pixel centres are whole numbers
        return replace(self, size=size, matrix=scaling @ self.matrix)

    @cached_property
    def _is_decentred(self) -> bool:
        return not self.fisheye and bool(self.distortions[2:4].any())

    def _tangential(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        p1, p2 = self.distortions[2:4].tolist()
        r2, common = x * x + y * y, 2 * p1 * y + 2 * p2 * x
        return common * x + p2 * r2, common * y + p1 * r2

    def _radial_gain(self, r2: Floats) -> Floats:
        """The distorted radius over the undistorted one, whose square is `r2`."""
        k = self.distortions
        if self.fisheye:
            radius = np.sqrt(r2 + 1e-30)
            angle = np.arctan(radius)
            a2 = angle * angle
            return angle / radius * (1 + a2 * (k[0] + a2 * (k[1] + a2 * (k[2] + a2 * k[3]))))
        gain = 1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))
        return gain / (1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7]))) if len(k) == 8 else gain

    @cached_property
    def _rising_curve(self) -> tuple[Floats, Floats]:
        """Undistorted and distorted radii [step], as far out as the lens model is one-to-one."""
        radius = np.tan(np.linspace(0, _WIDEST_RAD, _TABLE_STEPS))
        distorted = radius * self._radial_gain(radius * radius)
        folds = np.flatnonzero(np.diff(distorted) <= 0)
        end = folds[0] + 1 if len(folds) else None
        return radius[:end], distorted[:end]

    @cached_property
    def _widest_r2(self) -> float:
        return float(self._rising_curve[0][-1]) ** 2

    @cached_property
    def _inverse_table(self) -> tuple[float, Floats, Floats]:
        """The inverse radial gain and its slope, at even steps of the squared distorted radius.

        A table is several times faster than iterating, and converges where iterating does not.
        """
        radius, distorted = self._rising_curve
        reach = min(distorted[-1], 1.5 * float(np.hypot(*self.size)) / self.focal_px)
        steps = np.linspace(0, reach**2, _TABLE_STEPS)
        gain = 1 / self._radial_gain(np.interp(steps, distorted**2, radius**2))
        gain = np.append(gain, [np.nan, np.nan])
        return 1 / float(steps[1]), gain[:-1].astype(np.float32), np.diff(gain).astype(np.float32)

    def _undo_radial(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        steps_per_r2, gain, slope = self._inverse_table
        position = np.fmin((x * x + y * y) * steps_per_r2, _TABLE_STEPS)  # NaN lands on NaN
        whole = np.floor(position)
        step = whole.astype(np.intp)
        factor = gain.take(step) + slope.take(step) * (position - whole)
        return x * factor, y * factor


def match_cameras(cameras: Sequence[Camera], names: Iterable[str]) -> tuple[Camera, ...]:
    """The camera of each name, renamed to it. Case, separators and a `_json` suffix are ignored.

    Args:
        cameras: The calibrated cameras.
        names: The names to find, such as those of the videos.

    Returns:
        One camera for each name, in their order.

    Examples:
        >>> rfcalib.match_cameras(cameras, ["CAM_00", "cam01"])
    """
    found = {name: [c for c in cameras if camera_key(c.name) == camera_key(name)] for name in names}
    raise_problems(
        f"The calibration holds {', '.join(camera.name for camera in cameras)}. Cameras are "
        "matched by name, never by position: rename the files or the calibration's cameras.",
        (
            f"{name} matches {len(matches) or 'none'} of them"
            for name, matches in found.items()
            if len(matches) != 1
        ),
    )
    return tuple(replace(matches[0], name=name) for name, matches in found.items())
