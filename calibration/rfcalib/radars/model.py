"""Where a body's echoes should appear, and how likely the measured ones are.

Each blob leaves a Gaussian spot in range and direction cosine. A frame's spots add up to a
density, from which that frame's echo points are taken to be drawn.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfcalib.radars.body import HALO, LIMB, PART_OF_BLOB, PARTS, TRUNK, WIDTHS_M, Blobs
from rfcalib.radars.echoes import Echoes, Resolution
from rfcore.arrays import Bools, Floats, Ints

_RADII_M = np.array([part.radius_m for part in PARTS])
# Mean and standard deviation, in the order of the vector of unknowns.
_PRIORS: dict[str, tuple[Any, Any]] = {
    "position_m": (np.zeros(3), 10.0),
    "axis": (np.zeros(3), 1.0),
    "range_bias_m": ([0.0], 0.03),
    "squint": ([0.0], 1e-5),  # these two are held, unless a fit frees them
    "scale": ([0.0], 1e-5),  # how much larger the room is than the labels say
    "clock_s": ([0.0], 10.0),
    "girth": ([0.0], 0.15),
    "radius_m": (_RADII_M, [part.radius_spread_m for part in PARTS]),
    "flank_m": ([0.04], 0.02),  # a trunk is wider than it is deep
    # Detectors put joints a little off. Without this, a lead would pass for a clock offset.
    "lead_m": (np.zeros(len(PARTS)), 0.025),
    "lift_m": (np.zeros(len(PARTS)), 0.015),
    "log_gain": (np.log([part.gain for part in PARTS]), 0.7),
    "fading": ([1.0, 1.0, 1.0, 1.0, 0.0], 1.5),  # limb and trunk aspect, rest, shadow, height
    "log_range_width": (np.log(WIDTHS_M), 0.5),
    "log_across_width": (np.log(WIDTHS_M), 0.5),
    "log_beam": ([0.0], 0.3),
}
_ENDS = np.cumsum([len(mean) for mean, _ in _PRIORS.values()]).tolist()
AT = {name: slice(*ends) for name, *ends in zip(_PRIORS, [0, *_ENDS], _ENDS, strict=False)}
"""Where each named unknown lies in the vector of all of them."""
PRIOR_MEAN = np.concatenate([mean for mean, _ in _PRIORS.values()])
PRIOR_SPREAD = np.concatenate([np.broadcast_to(sd, len(mean)) for mean, sd in _PRIORS.values()])
MOUNTING = slice(0, AT["squint"].stop)
CLOCK = AT["clock_s"].start

_STRAY_SHARE = 0.03
STRAY_DENSITY = _STRAY_SHARE / 16  # anywhere in 8 m of range and all directions
_RESTING_M_PER_S = 0.25
_NEAR_M = 0.5
_SHADOW_M = 0.14
_IS_PART = np.eye(len(PARTS), dtype=np.float32)[PART_OF_BLOB]  # [blob, part]
_WIDTH_OF_BLOB = np.array([part.width for part in PARTS])[PART_OF_BLOB]
_HAS_WIDTH = np.eye(len(WIDTHS_M), dtype=np.float32)[_WIDTH_OF_BLOB]  # [blob, width]
_IS_BODY = _HAS_WIDTH[:, LIMB] + _HAS_WIDTH[:, TRUNK]


def _dot(a: Floats, b: Floats) -> Floats:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@dataclass(frozen=True)
class Spots:
    """Each is float32 [frame, spot]."""

    share: Floats  # of the frame's echo; all 0 in a frame without labels
    range_m: Floats
    cosine: Floats
    range_width_m: Floats
    cosine_width: Floats

    @classmethod
    def joined(cls, pieces: Iterable[Spots]) -> Spots:
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in pieces), strict=True)))

    def __getitem__(self, frames: Ints) -> Spots:
        return Spots(*(values[frames] for values in vars(self).values()))

    def at(self, echoes: Echoes) -> tuple[Floats, Floats, Floats]:
        """Each spot's density at each point, and the point's distances from it in widths.

        All are [frame, point, spot].
        """
        beyond = echoes.range_m[:, :, None] - self.range_m[:, None]
        beyond *= 1 / self.range_width_m[:, None]
        beside = echoes.cosine[:, :, None] - self.cosine[:, None]
        beside *= 1 / self.cosine_width[:, None]
        density = beyond * beyond
        density += beside * beside
        np.minimum(density, 60, out=density)  # subnormal numbers are slow
        density *= -0.5
        np.exp(density, out=density)
        density *= (self.share / (2 * np.pi * self.range_width_m * self.cosine_width))[:, None]
        return density, beyond, beside

    def evidence(self, echoes: Echoes) -> Floats:
        """[frame]: the mean log-likelihood ratio of a point against its being stray."""
        return np.log1p(np.einsum("fps->fp", self.at(echoes)[0]) / STRAY_DENSITY).mean(axis=1)

    def touched(self, echoes: Echoes) -> Bools:
        """[frame, point]: whether the point lies on a spot of the body itself."""
        _, beyond, beside = self.at(echoes)
        solid = (self.share > 0) & np.resize(_IS_BODY > 0, self.share.shape[1])
        return np.where(solid[:, None], beyond**2 + beside**2, np.inf).min(axis=2) < 3**2

    @property
    def halo_share(self) -> float:
        halo = np.resize(_WIDTH_OF_BLOB == HALO, self.share.shape[1])
        return float(self.share[:, halo].sum() / max(self.share.sum(), 1e-9))

    def near(self, echoes: Echoes) -> Bools:
        """[frame, point]: whether the point lies close enough to a body to be of it."""
        some = slice(None, None, 3)
        solid = ((self.share > 0) & np.resize(_IS_BODY > 0, self.share.shape[1]))[:, some]
        range_m = np.where(solid, self.range_m[:, some], np.float32("inf"))
        beyond_m = echoes.range_m[..., None] - range_m[:, None]
        beside_m = echoes.cosine[..., None] - self.cosine[:, None, some]
        beside_m *= echoes.range_m[..., None] / (1 + 10 * echoes.resolution.cosine)
        return (beyond_m**2 + beside_m**2).min(axis=2) < _NEAR_M**2


class Prediction:
    """The spots of `blobs` under one value of the unknowns, and how they change with each."""

    def __init__(self, unknowns: Floats, blobs: Blobs, resolution: Resolution) -> None:
        value = {name: unknowns[at].astype(np.float32) for name, at in AT.items()}
        axis = value["axis"][:, None, None, None] / np.linalg.norm(value["axis"])
        # Only the track shows the scale: a detector may draw every body too large or too small.
        track_m = blobs.trunk_m * np.array([1, 1, 0], np.float32)[:, None, None, None]
        offset_m = (
            blobs.centre_m + value["scale"] * track_m - value["position_m"][:, None, None, None]
        )
        distance_m = np.sqrt(_dot(offset_m, offset_m) + 1e-4)
        sight = offset_m / distance_m
        cosine = _dot(sight, axis)
        turning = (axis - cosine * sight) / distance_m  # the cosine's gradient in space

        def effect(shift: Floats) -> Floats:
            """[(range, cosine), frame, person, blob] of moving the blobs by `shift`."""
            return np.stack([_dot(shift, sight), _dot(shift, turning)])

        lengthwise, sideways, moving = map(
            effect, (blobs.bone, blobs.right, blobs.velocity_m_per_s)
        )
        broadside = np.sqrt(1.01 - lengthwise[0] ** 2)
        self._per_part = {
            "radius_m": np.stack([-broadside, lengthwise[0] * lengthwise[1] / broadside]),
            "lead_m": effect(blobs.forward),
            "lift_m": effect(blobs.up),
        }
        girth_m = (_RADII_M[PART_OF_BLOB] * _IS_BODY).astype(np.float32)
        ones, zeros = np.ones_like(cosine), np.zeros_like(cosine)
        self._shared = {  # [unknown, (range, cosine), frame, person, blob]
            "position_m": -np.stack([sight, turning], axis=1),
            "axis": np.stack([0 * sight, sight - cosine * axis], axis=1),
            "range_bias_m": np.stack([ones, zeros])[None],
            "squint": np.stack([zeros, ones])[None],
            "scale": effect(track_m)[None],
            "clock_s": moving[None],
            "girth": girth_m * self._per_part["radius_m"][None],
            "flank_m": -_HAS_WIDTH[:, TRUNK] * sideways[0] * sideways[None],
        }
        place = np.stack([distance_m, cosine])
        for name in ("range_bias_m", "squint", "girth", "flank_m"):
            place += value[name] * self._shared[name][0]
        for name, change in self._per_part.items():
            place += value[name][PART_OF_BLOB] * change

        self._fading = _fading(blobs, sight, lengthwise[0], moving[0])
        log_gain = value["log_gain"][PART_OF_BLOB] + np.tensordot(value["fading"], self._fading, 1)
        gain = np.exp(log_gain) * blobs.known
        share = gain / (gain.sum(axis=(1, 2), keepdims=True) + 1e-30)

        # A difference of two frames shows a moving blob in both of its places.
        smear = (moving * (resolution.interval_s / 2)) ** 2
        depth = np.exp(2 * value["log_range_width"])[_WIDTH_OF_BLOB]
        breadth = np.exp(2 * value["log_across_width"])[_WIDTH_OF_BLOB] / distance_m**2
        beam = np.exp(2 * value["log_beam"]) * resolution.cosine**2
        variance = smear + np.stack([(depth + resolution.range_m**2 / 2) * ones, breadth + beam])
        self._widening = depth / variance[0], breadth / variance[1], beam / variance[1]
        self.spots = Spots(*(v.reshape(len(v), -1) for v in (share, *place, *np.sqrt(variance))))

    def scores(self, echoes: Echoes) -> Floats:
        """The gradient [frame, point, unknown] of each point's log-likelihood."""
        spots, (frames, points) = self.spots, echoes.range_m.shape
        responsibility, beyond, beside = spots.at(echoes)
        total = np.einsum("fps->fp", responsibility) + np.float32(STRAY_DENSITY)
        responsibility *= (1 / total)[..., None]
        range_score, cosine_score = responsibility * beyond, responsibility * beside
        widths = np.stack([spots.range_width_m, spots.cosine_width])
        scores = np.empty((frames, points, len(PRIOR_MEAN)), np.float32)

        def columns(values: Floats) -> Floats:
            """[frame, spot, unknown] from [unknown, frame, person, blob]."""
            return values.reshape(len(values), frames, -1).transpose(1, 2, 0)

        people = spots.share.shape[1] // len(PART_OF_BLOB)
        is_part, has_width = (np.tile(table, (people, 1)) for table in (_IS_PART, _HAS_WIDTH))
        for name, change in self._shared.items():
            along, across = (columns(change[:, i]) / widths[i, ..., None] for i in range(2))
            scores[..., AT[name]] = range_score @ along + cosine_score @ across
        for name, change in self._per_part.items():
            along, across = (change.reshape(widths.shape) / widths)[..., None] * is_part
            scores[..., AT[name]] = range_score @ along + cosine_score @ across

        # Shares add up to 1, so what one spot gains the others lose.
        surplus = responsibility - (1 - STRAY_DENSITY / total)[..., None] * spots.share[:, None]
        scores[..., AT["log_gain"]] = surplus @ is_part
        scores[..., AT["fading"]] = surplus @ columns(self._fading)

        depth, breadth, beam = (columns(values[None]) for values in self._widening)
        too_far, too_wide = (
            range_score * beyond - responsibility,
            cosine_score * beside - responsibility,
        )
        scores[..., AT["log_range_width"]] = too_far @ (depth * has_width)
        scores[..., AT["log_across_width"]] = too_wide @ (breadth * has_width)
        scores[..., AT["log_beam"]] = too_wide @ beam
        return scores

    def mapping_variance_m2(self, covariance: Floats) -> float:
        """Of a body point's place in the heatmap, given the mounting's covariance."""
        change = np.concatenate([self._shared[n] for n in list(AT)[:4]])
        change = change.reshape(len(change), 2, *self.spots.share.shape)
        change[:, 1] *= self.spots.range_m
        change = change[:, :, self.spots.share > 0].reshape(len(change), -1)
        return float(2 * np.sum(covariance * (change @ change.T)) / max(change.shape[1], 1))


def _fading(blobs: Blobs, sight: Floats, lengthwise: Floats, receding_m_per_s: Floats) -> Floats:
    """[cause, frame, person, blob], each from -1 to 0 where it weakens an echo."""
    from_trunk_m = blobs.centre_m - blobs.trunk_m
    from_trunk_m -= _dot(from_trunk_m, blobs.up) * blobs.up
    behind_m = _dot(from_trunk_m, sight)
    clear_m2 = _dot(from_trunk_m, from_trunk_m) - behind_m**2
    shadow = np.clip(behind_m / _SHADOW_M, 0, 1) * np.exp(-clear_m2 / (2 * _SHADOW_M**2))
    resting = 1 / (1 + (receding_m_per_s / _RESTING_M_PER_S) ** 2)
    aslant = lengthwise**2
    causes = [
        aslant * _HAS_WIDTH[:, LIMB],
        aslant * _HAS_WIDTH[:, TRUNK],
        resting * _IS_BODY,
        shadow * _IS_BODY,
        sight[2] ** 2 * _IS_BODY,  # the antennas' pattern
    ]
    return -np.stack(causes)
