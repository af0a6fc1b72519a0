"""The SDK demo's chirp file for each single-chip board, made from the IWR6843ISK's."""

import re

import rfradar
from rfcore.errors import InputError
from rfradar.antennas import BOARDS as ANTENNAS
from rfradar.antennas import board_name

_NO_BPM = {"bpmCfg": None}  # the xwr18xx and xwr64xx demos do not know the command
_AT_77_GHZ = {"profileCfg": "0 77 30 7 60 0 0 36.6 1 128 2500 0 0 30"}
_TWO_TRANSMITTERS = {
    "channelCfg": "15 3 0",
    "chirpCfg 1": "1 0 0 0 0 0 2",
    "chirpCfg 2": None,
    "lowPower": "0 1",  # the only ADC mode of the xWR1642
}
BOARDS: dict[str, tuple[str, dict[str, str | None]]] = {
    "iwr6843isk": ("xWR68xx_ISK", {}),
    "iwr6843ods": ("xWR64xx_ODS", {**_NO_BPM}),
    "iwr6843aop": ("xWR64xx_AOP", {**_NO_BPM}),
    "xwr1843boost": ("xWR18xx", {**_NO_BPM, **_AT_77_GHZ}),
    "xwr1642boost": ("xWR16xx", {**_TWO_TRANSMITTERS, **_AT_77_GHZ}),
}
"""Each one's platform, and its changed lines by their beginning. None removes a line."""

SHARED_BAND_SLOPES = (66, 59)  # MHz/us. Sweeps that cross disturb each other for a few samples.


def known_board(spelling: str) -> str:
    if (board := board_name(spelling)) not in BOARDS:
        raise InputError(f"rfrig has no driver for the {board}. Choose from: {', '.join(BOARDS)}.")
    return board


def single_chip_config(board: str, points: bool, slope_mhz_per_us: int | None = None) -> str:
    """`slope_mhz_per_us` gives an xWR1843 the whole band of 77 to 81 GHz."""
    platform, changes = BOARDS[board]
    text = (rfradar.PROFILES_DIR / f"iwr6843isk{'-points' * points}.cfg").read_text()
    if board == "iwr6843isk":
        return text
    antennas, loops = ANTENNAS[board], 32 if points or slope_mhz_per_us else 64
    signs = " ".join(f"{sign} 0" for sign in antennas.rx_sign * len(antennas.tx))
    changes = changes | {
        "frameCfg": f"0 {len(antennas.tx) - 1} {loops} 0 {100 if points else 50} 1 0",
        "compRangeBiasAndRxChanPhase": f"0.0 {signs}",
    }
    if slope_mhz_per_us:
        changes["profileCfg"] = f"0 77 30 7 60 0 0 {slope_mhz_per_us} 1 256 5000 0 0 30"
    for start, rest in changes.items():
        text = re.sub(rf"(?m)^{start} .*\n", f"{start} {rest}\n" if rest else "", text)
    output = "its own points over USB" if points else "raw samples to a DCA1000"
    heading = (
        f"% Platform:{platform}\n% {board} with the SDK 3.5 demo firmware, sending {output}.\n"
    )
    return heading + text[text.index("sensorStop") :]
