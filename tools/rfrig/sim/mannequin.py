"""Draws people as shaded, z-buffered spheres, lifelike enough for a pose network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from rfcore.arrays import Floats, Image, Ints
from rfrig.sim.lens import Lens
from rfrig.sim.people import Body, Person, Rgb, shape

_SPHERES = {
    "neck": 4,
    "trunk": 13,
    "pelvis": 6,
    "upper_arm": 13,
    "forearm": 14,
    "hand": 6,
    "thigh": 15,
    "shank": 19,
    "foot": 7,
}
_HAIR: Rgb = (52, 36, 26)
_SHOE: Rgb = (235, 235, 235)
# Right, forward and up from the head's centre, then the radius, in metres. None is skin.
_FACE: tuple[tuple[float, float, float, float, Rgb | None], ...] = (
    (0, 0, 0.01, 0.088, None),
    (0, 0.018, -0.042, 0.066, None),
    (0, -0.016, 0.032, 0.091, _HAIR),
    (0, -0.03, 0.0, 0.075, _HAIR),
    (0, 0.088, -0.012, 0.016, None),
    *((x, 0.0, -0.005, 0.018, None) for x in (-0.086, 0.086)),
    *((x, 0.072, 0.02, 0.014, (240, 240, 240)) for x in (-0.033, 0.033)),
    *((x, 0.08, 0.02, 0.009, (25, 20, 20)) for x in (-0.034, 0.034)),
    *((x, 0.076, -0.053, 0.009, (160, 75, 70)) for x in (-0.016, 0, 0.016)),
)

# A pixel is one int32 of depth, colour and shade, so one minimum does the whole z-test.
_SHADE_BITS, _COLOUR_BITS = 6, 8
_DEPTH_SHIFT = _SHADE_BITS + _COLOUR_BITS
_DEPTH_STEPS_PER_PX = 4
_EMPTY = 1 << 29
_NEAREST_M = 0.3
_LIGHT = np.array([-0.35, -0.5, 0.79])  # image x, image y, towards the camera


@dataclass(frozen=True)
class Spheres:
    centre_m: Floats  # [frame, sphere, xyz]
    radius_m: Floats  # [sphere]
    colour: Ints  # [sphere], a row of the palette
    palette: Image  # [colour and shade, rgb]


def spheres(people: Sequence[Person], time_s: Floats) -> Spheres:
    """Everyone's spheres at the times [frame]."""
    parts = [part for one in people for part in _parts(one.body, one.motion.at(time_s))]
    centres_m, radii_m, rgbs = zip(*parts, strict=True)
    colours, index = np.unique(rgbs, axis=0, return_inverse=True)
    light = np.linspace(0.55, 1.05, 1 << _SHADE_BITS)
    palette = np.clip(colours[:, None] * light[:, None], 0, 255).astype(np.uint8).reshape(-1, 3)
    return Spheres(np.stack(centres_m, axis=1), np.array(radii_m), index.ravel(), palette)


def _parts(body: Body, pose_m: Floats) -> list[tuple[Floats, float, Rgb]]:
    solid = shape(body, pose_m)
    cloth = dict.fromkeys(("trunk", "upper_arm"), body.shirt) | {"foot": _SHOE}
    cloth |= dict.fromkeys(("pelvis", "thigh", "shank"), body.trousers)
    parts = [
        (
            (1 - along) * rod.start_m + along * rod.end_m,
            (1 - along) * rod.radius_m[0] + along * rod.radius_m[1],
            cloth.get(rod.part, body.skin),
        )
        for rod in solid.segments
        for along in np.linspace(0, 1, _SPHERES[rod.part])
    ]
    for x, y, z, radius_m, rgb in _FACE:
        centre_m = solid.head_m + body.scale * np.array([x, y, z]) @ solid.head_axes
        parts.append((centre_m, body.scale * radius_m, rgb or body.skin))
    return parts


@cache
def _sprite(half_pixels: int) -> Ints:
    """Relative depth and shade [row, column] of a sphere with this radius."""
    radius_px, reach = half_pixels / 2, half_pixels // 2
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    z = np.sqrt(np.maximum(radius_px**2 - x**2 - y**2, 0))
    lit = np.clip(np.stack([x, y, z], axis=-1) @ _LIGHT / radius_px, 0, 1)
    shade = (lit * ((1 << _SHADE_BITS) - 1)).astype(np.int32)
    depth = -(z * _DEPTH_STEPS_PER_PX).astype(np.int32)
    return np.where(z > 0, (depth << _DEPTH_SHIFT) + shade, 2 * _EMPTY).astype(np.int32)


def draw(lens: Lens, solid: Spheres, frame: int) -> Image:
    """One frame [row, column, rgb] of people in the room."""
    image = lens.room.copy()
    pixels, depth_m = lens.project(solid.centre_m[frame])
    seen = (depth_m > _NEAREST_M) & np.isfinite(pixels[:, 0])
    if not seen.any():
        return image
    centre, depth_m = np.rint(pixels[seen]).astype(int), depth_m[seen]
    half_pixels = np.maximum(np.rint(2 * lens.focal_px * solid.radius_m[seen] / depth_m), 1)
    reach = half_pixels.astype(int)[:, None] // 2
    # On a log scale one step of depth is as long as one pixel is wide, at any distance.
    depth = (_DEPTH_STEPS_PER_PX * lens.focal_px * np.log(depth_m / _NEAREST_M)).astype(int)
    keys = (depth << _DEPTH_SHIFT) + (solid.colour[seen] << _SHADE_BITS)

    low, high = (centre - reach).min(axis=0) - 1, (centre + reach).max(axis=0) + 2
    buffer = np.full((high - low)[::-1], _EMPTY, np.int32)
    corners = (centre - reach - low).tolist()
    for (x, y), size, key in zip(corners, half_pixels.tolist(), keys.tolist(), strict=True):
        sprite = _sprite(int(size))
        patch = buffer[y : y + len(sprite), x : x + len(sprite)]
        np.minimum(patch, sprite + key, out=patch)

    (left, top), (right, bottom) = np.maximum(low, 0), np.minimum(high, lens.camera.size)
    if left < right and top < bottom:
        buffer = buffer[top - low[1] : bottom - low[1], left - low[0] : right - low[0]]
        patch = image[top:bottom, left:right]
        colours = solid.palette.take(buffer & ((1 << _DEPTH_SHIFT) - 1), axis=0)
        cv2.copyTo(colours, (buffer < _EMPTY).view(np.uint8), patch)
        patch[:] = cv2.GaussianBlur(patch, (3, 3), 0.7)
    return image
