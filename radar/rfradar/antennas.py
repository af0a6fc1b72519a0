"""Where each board's antennas are.

The array frame has its origin at the centre of the array, x along it (`across`), y on boresight
and z up. The offset between a board's TX and RX arrays is not published, so each is centred.
"""

from dataclasses import dataclass
from statistics import mode

import numpy as np

from rfcore.arrays import Floats
from rfcore.errors import InputError, suggestion
from rfcore.text import name_key

SPEED_OF_LIGHT_M_PER_S = 299_792_458.0
CASCADE = "cascade"
UNKNOWN_BOARD = "unknown"  # its samples can be read and made into cubes, but not imaged

Slots = tuple[tuple[int, int], ...]  # (along, up) of each antenna, in steps of `pitch_m`


@dataclass(frozen=True)
class Board:
    tx: Slots  # TX1 first
    rx: Slots  # in file order
    pitch_m: float
    rx_sign: tuple[int, ...] = (1, 1, 1, 1)  # -1 for a receiver that is fed from the other side
    lanes: int = 2  # LVDS lanes to a DCA1000

    @property
    def tx_position_m(self) -> Floats:
        """[tx, xyz]"""
        return _centred(self.tx) * self.pitch_m

    @property
    def rx_position_m(self) -> Floats:
        """[rx, xyz]"""
        return _centred(self.rx) * self.pitch_m


def _centred(slots: Slots) -> Floats:
    along, up = np.array(slots, dtype=float).T
    return np.stack([along - (along.min() + along.max()) / 2, 0 * up, up - mode(up)], axis=1)


def _row(*along: int) -> Slots:
    return tuple((position, 0) for position in along)


_PITCH_77_M = SPEED_OF_LIGHT_M_PER_S / 79e9 / 2  # half a wavelength in the middle of 77-81 GHz
_RAISED_TX2 = ((0, 0), (2, 1), (4, 0))

BOARDS = {
    CASCADE: Board(
        tx=((11, 6), (10, 4), (9, 1), *_row(32, 28, 24, 20, 16, 12, 8, 4, 0)),
        rx=_row(11, 12, 13, 14, 50, 51, 52, 53, 46, 47, 48, 49, 0, 1, 2, 3),
        pitch_m=SPEED_OF_LIGHT_M_PER_S / 76.8e9 / 2,
        rx_sign=(1,) * 16,
    ),
    "xwr1443boost": Board(_RAISED_TX2, _row(0, 1, 2, 3), _PITCH_77_M, lanes=4),
    "xwr1642boost": Board(_row(0, 4), _row(0, 1, 2, 3), _PITCH_77_M),
    "xwr1843boost": Board(_RAISED_TX2, _row(0, 1, 2, 3), _PITCH_77_M),
    "awr1843aop": Board(((0, 0), (0, -1), (0, -2)), _row(3, 2, 1, 0), _PITCH_77_M),
    "awr2243boost": Board(_RAISED_TX2, _row(0, 1, 2, 3), _PITCH_77_M, lanes=4),
    "iwr6843isk": Board(_RAISED_TX2, _row(0, 1, 2, 3), 2.5e-3),
    "iwr6843ods": Board(
        ((0, 0), (2, 0), (2, -2)), ((0, 0), (0, -1), (1, -1), (1, 0)), 2.426e-3, (1, -1, -1, 1)
    ),
    "iwr6843aop": Board(
        ((0, 0), (2, -2), (0, -2)), ((1, -1), (1, 0), (0, -1), (0, 0)), 2.5e-3, (1, -1, 1, -1)
    ),
}


def board_name(spelling: str) -> str:
    """The key of `BOARDS` for a name as TI prints it, such as IWR6843ISK-ODS or AWR1843BOOST.

    Args:
        spelling: The board's name.

    Returns:
        The key.

    Examples:
        >>> rfradar.board_name("IWR6843ISK-ODS")
    """
    key = name_key(spelling).replace("iskods", "ods").removesuffix("evm")
    if key in (UNKNOWN_BOARD, CASCADE):
        return key
    if key.startswith("mmwcas"):
        return CASCADE
    for name in BOARDS:
        # The automotive and industrial versions of a board share their antennas.
        if name[1:] in (key[1:], f"{key[1:]}boost"):
            return name
    raise InputError(f"There is no radar board '{spelling}'. {suggestion(spelling, BOARDS)}")
