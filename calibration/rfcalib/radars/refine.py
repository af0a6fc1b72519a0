"""The most likely mounting, clock offset and body near a first guess."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rfcalib.radars.echoes import Echoes
from rfcalib.radars.model import AT, CLOCK, MOUNTING, PRIOR_MEAN, PRIOR_SPREAD, Prediction
from rfcalib.radars.placement import RadarPlacement
from rfcalib.radars.track import Labels
from rfcore.arrays import Floats

_FIT_POINTS, _MIN_NEAR_SHARE = 32, 0.06
_GATED_STEPS = 5  # before the points near the body are chosen again
_LOOKS_PER_FRAME = 4.0  # independent speckles on a body, which weighs frames against priors
_MAX_STEP = np.minimum(PRIOR_SPREAD, 0.6)
_MAX_STEP[AT["position_m"]], _MAX_STEP[AT["axis"]], _MAX_STEP[CLOCK] = 0.2, 0.05, 0.06
_MAX_STEP[AT["squint"]], _MAX_STEP[AT["scale"]] = 0.05, 0.03
_SETTLED = 1.0  # a step's gain in log-likelihood, far below its noise
_MIN_COMMON_FRAMES = 15
_CLEAR_SIGMAS, _CLEAR_EVIDENCE, _MAX_EVIDENCE, _GROSS_EVIDENCE = 3.5, 0.02, 0.3, 1.0

# Residuals show noise, but not what the body model gets wrong in every frame alike.
_MODEL_ERROR_M = np.array([0.015, 0.015, 0.025])
_MODEL_ERROR_RAD = np.radians(0.35)
_MODEL_ERROR_S = 0.004
_MODEL_MAPPING_M = 0.012
# Where more of the echo than this is the halo's, ghosts lie on the body, and the error grows.
_USUAL_HALO, _GHOST_MAPPING_M = 0.1, 0.08


@dataclass(frozen=True)
class Prior:
    """A Gaussian over the unknowns; each array is [unknown]."""

    mean: Floats
    spread: Floats

    @classmethod
    def around(cls, radar: RadarPlacement) -> Prior:
        """The mounting as far as its stated errors go."""
        known = cls(PRIOR_MEAN, PRIOR_SPREAD)
        errors_m = np.array([radar.floor_error_m, radar.floor_error_m, radar.height_error_m])
        known = known.given("position_m", radar.position_m, errors_m / 2)
        known = known.given("axis", radar.axis, radar.axis_error_rad / 2)
        return known.given("range_bias_m", radar.range_bias_m)

    def given(
        self, name: str, mean: Floats | float | None = None, spread: Floats | float | None = None
    ) -> Prior:
        changed = Prior(self.mean.copy(), self.spread.copy())
        for values, new in ((changed.mean, mean), (changed.spread, spread)):
            if new is not None:
                values[AT[name]] = new
        return changed


@dataclass(frozen=True)
class Fit:
    unknowns: Floats  # [unknown]
    covariance: Floats  # [unknown, unknown], model error included
    time_s: Floats  # [frame] of the echoes
    evidence: Floats  # [frame] mean log-likelihood ratio against stray points; NaN if unlabelled
    mapping_error_m: float

    def value(self, name: str) -> float:
        return self.unknowns[AT[name]].item()

    @property
    def clock_s(self) -> float:
        return float(self.unknowns[CLOCK])

    @property
    def mean_evidence(self) -> float:
        return float(np.nansum(self.evidence) / max(np.isfinite(self.evidence).sum(), 1))

    @property
    def placement(self) -> RadarPlacement:
        variance = np.diag(self.covariance)
        axis = self.unknowns[AT["axis"]]
        swing = self.covariance[AT["axis"], AT["axis"]]
        return RadarPlacement(
            position_m=self.unknowns[AT["position_m"]],
            axis=axis,
            range_bias_m=self.unknowns[AT["range_bias_m"]].item(),
            time_offset_ns=round(self.clock_s * 1e9),
            source="walk",
            floor_error_m=2 * float(np.sqrt(variance[0] + variance[1])),
            height_error_m=2 * float(np.sqrt(variance[2])),
            axis_error_rad=2 * float(np.sqrt(np.trace(swing) - axis @ swing @ axis)),
            mapping_error_m=self.mapping_error_m,
            time_error_ns=round(2e9 * np.sqrt(variance[CLOCK])),
        )


def refine(
    echoes: Echoes, labels: Labels, prior: Prior, start: Floats | None = None, steps: int = 25
) -> Fit:
    """Fisher scoring from `start` [unknown], by default the prior's mean.

    Only the points near the labelled bodies count, so that nothing else that moves drags the fit.
    """
    unknowns = (prior.mean if start is None else start).copy()
    if echoes.squint_spread:
        prior = prior.given("squint", spread=echoes.squint_spread)
    weight, precision = _LOOKS_PER_FRAME / _FIT_POINTS, prior.spread**-2.0
    gated = None
    for number in range(steps):
        blobs = labels.blobs(echoes.time_s + unknowns[CLOCK])
        prediction = Prediction(unknowns, blobs, echoes.resolution)
        if fresh := gated is None or number % _GATED_STEPS == 0:
            near = prediction.spots.near(echoes)
            gated, heard = echoes.among(near, _FIT_POINTS), near.mean(axis=1) > _MIN_NEAR_SHARE
        assert gated
        scores = prediction.scores(gated) * heard[:, None, None]
        frame_scores = weight * scores.sum(axis=1, dtype=float)
        gradient = frame_scores.sum(axis=0) - precision * (unknowns - prior.mean)
        # In double precision: only the priors tell a range bias from a thicker body.
        flat = scores.reshape(-1, len(unknowns)).astype(float)
        information = weight * (flat.T @ flat) + np.diag(precision)
        step = np.linalg.solve(information, gradient)
        unknowns += step / max(1, np.abs(step / _MAX_STEP).max())
        unknowns[AT["axis"]] /= np.linalg.norm(unknowns[AT["axis"]])
        if step @ gradient / 2 < _SETTLED:
            if fresh or number > 2 * _GATED_STEPS:
                break
            gated = None

    evidence = prediction.spots.evidence(echoes.thinned(len(echoes.time_s), _FIT_POINTS))
    inverse = np.linalg.inv(information)
    scatter = _by_second(echoes.time_s, frame_scores - frame_scores.mean(axis=0))
    covariance = inverse + inverse @ scatter.T @ scatter @ inverse
    mapping_m2 = prediction.mapping_variance_m2(covariance[MOUNTING, MOUNTING])
    ghosts_m = _GHOST_MAPPING_M * max(prediction.spots.halo_share - _USUAL_HALO, 0)
    model_error = Prior(unknowns, 0 * unknowns).given("position_m", spread=_MODEL_ERROR_M)
    model_error = model_error.given("axis", spread=_MODEL_ERROR_RAD + echoes.squint_spread)
    model_error = model_error.given("clock_s", spread=_MODEL_ERROR_S)
    return Fit(
        unknowns,
        covariance + np.diag(model_error.spread**2),
        echoes.time_s,
        np.where(prediction.spots.share.any(axis=1), evidence, np.nan),
        2 * float(np.sqrt(mapping_m2 + (_MODEL_MAPPING_M + ghosts_m) ** 2)),
    )


def outdoes(fit: Fit, other: Fit) -> bool:
    """Whether `fit` clearly explains the same echoes better than `other` does."""
    both = np.isfinite(fit.evidence + other.evidence)
    if both.sum() < _MIN_COMMON_FRAMES:
        return fit.mean_evidence > other.mean_evidence + _GROSS_EVIDENCE
    # Clipped, since the few frames that a ghost dominates say nothing about the body.
    advantage = np.clip((fit.evidence - other.evidence)[both], -_MAX_EVIDENCE, _MAX_EVIDENCE)
    scatter = advantage - advantage.mean()
    variance = max((scatter**2).sum(), (_by_second(fit.time_s[both], scatter) ** 2).sum())
    return bool(
        advantage.mean() > _CLEAR_EVIDENCE and advantage.sum() > _CLEAR_SIGMAS * variance**0.5
    )


def _by_second(time_s: Floats, values: Floats) -> Floats:
    """Sums of `values` [frame, ...] over each second: neighbouring frames err alike."""
    return np.add.reduceat(values, np.unique(np.floor(time_s), return_index=True)[1])
