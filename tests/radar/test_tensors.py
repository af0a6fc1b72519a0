"""Range-azimuth-elevation-Doppler tensors of one scatterer, made by the formula."""

import numpy as np
import pytest

import rfradar
from tests.radar.scenes import C, shipped, sweep_hz


@pytest.mark.parametrize(
    ("profile", "up", "mirrored"),
    [
        (shipped("iwr6843isk.cfg", loops=16), 0.25, False),
        (shipped("iwr6843isk.cfg", loops=16, board="iwr6843ods"), -0.5, False),
        (shipped("iwr6843isk.cfg", loops=16, board="iwr6843aop"), 0.25, True),
        (shipped("cascade-77.toml", loops=8, samples=64), 0, False),
    ],
)
def test_a_moving_scatterer_has_its_amplitude_in_its_own_cell(profile, up, mirrored):
    along, bin_, doppler = -0.375, 8, profile.loops - 2
    direction = np.array([along, np.sqrt(1 - along**2 - up**2), up])
    slot = np.arange(profile.loops * profile.chirps).reshape(profile.loops, -1, 1)
    moved_m = profile.velocity_m_per_s[doppler] * slot * profile.chirp_period_s
    at_m = (profile.range_m[bin_] + moved_m) * direction
    path_m = np.linalg.norm(at_m - profile.tx_position_m, axis=-1)[..., None]
    path_m = path_m + np.linalg.norm(at_m[:, :, None] - profile.rx_position_m, axis=-1)
    frame = 100 * np.exp(2j * np.pi * path_m[..., None] * sweep_hz(profile) / C)

    tensor_db = rfradar.Beamformer(profile, mirrored)(frame / profile.channel_gain[..., None])
    found = np.unravel_index(tensor_db.argmax(), tensor_db.shape)
    azimuth, elevation = rfradar.beam_sines(profile)
    sign = -1 if mirrored else 1
    assert (found[0], found[3]) == (bin_, doppler)
    assert (azimuth[found[1]], elevation[found[2]]) == (sign * along, sign * up)
    assert tensor_db.max() == pytest.approx(40, abs=0.15)
