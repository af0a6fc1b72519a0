"""Each channel's place, written out from TI's tables and not computed from ours."""

import numpy as np
import pytest

from tests.radar.scenes import shipped

# (azimuth, elevation) in half wavelengths of RX1 to RX4, for each transmitter. Elevation grows
# downwards. The SDK 3.4's antenna_geometry.c has all but the ODS and the 1843 AOP.
ROW = [
    [(0, 1), (1, 1), (2, 1), (3, 1)],
    [(2, 0), (3, 0), (4, 0), (5, 0)],
    [(4, 1), (5, 1), (6, 1), (7, 1)],
]
VIRTUAL = {
    "xwr1642boost": [[(0, 0), (1, 0), (2, 0), (3, 0)], [(4, 0), (5, 0), (6, 0), (7, 0)]],
    "iwr6843aop": [
        [(1, 1), (1, 0), (0, 1), (0, 0)],
        [(3, 3), (3, 2), (2, 3), (2, 2)],
        [(1, 3), (1, 2), (0, 3), (0, 2)],
    ],
    **dict.fromkeys(["iwr6843isk", "xwr1843boost", "xwr1443boost", "awr2243boost"], ROW),
    "iwr6843ods": [
        [(0, 0), (0, 1), (1, 1), (1, 0)],
        [(2, 0), (2, 1), (3, 1), (3, 0)],
        [(2, 2), (2, 3), (3, 3), (3, 2)],
    ],
    "awr1843aop": [
        [(3, 0), (2, 0), (1, 0), (0, 0)],
        [(3, 1), (2, 1), (1, 1), (0, 1)],
        [(3, 2), (2, 2), (1, 2), (0, 2)],
    ],
}
PITCH_MM = {"iwr6843isk": 2.5, "iwr6843aop": 2.5, "iwr6843ods": 2.426}
SIGNS = {"iwr6843ods": [1, -1, -1, 1], "iwr6843aop": [1, -1, 1, -1]}


def virtual_mm(profile):
    """[chirp, rx, (along, down)] from the array's top left corner."""
    place_mm = (profile.tx_position_m[:, None] + profile.rx_position_m)[..., ::2] * [1e3, -1e3]
    return place_mm - place_mm.min(axis=(0, 1))


@pytest.mark.parametrize("board", VIRTUAL)
def test_single_chips(board):
    profile = shipped("iwr6843isk.cfg", board=board, transmitters=(0, 1, 2)[: len(VIRTUAL[board])])
    expected_mm = np.multiply(VIRTUAL[board], PITCH_MM.get(board, 1.897))
    assert virtual_mm(profile) == pytest.approx(expected_mm, abs=0.01)
    assert profile.channel_gain[0].tolist() == SIGNS.get(board, [1] * 4)


def test_the_cascade():
    places = np.rint(virtual_mm(shipped("cascade-77.toml")) / 1.9518).astype(int)
    first_chirp = [11, 12, 13, 14, 50, 51, 52, 53, 46, 47, 48, 49, 0, 1, 2, 3]
    assert places[0, :, 0].tolist() == first_chirp
    assert places[:, 12, 0].tolist() == [0, 4, 8, 12, 16, 20, 24, 28, 32, 9, 10, 11]
    assert places[:, 12, 1].tolist() == [6] * 9 + [5, 2, 0]
