"""The .cfg grammar of the low-power chips: xWRL6432, xWRL1432 and xWRL6844 (MMWAVE-L-SDK)."""

from typing import Any

from rfradar.antennas import UNKNOWN_BOARD
from rfradar.config.commands import Commands
from rfradar.config.values import UnusableError, as_whole, mask_bits, unsupported

_BPM = 4
_RX_BITS_6844 = (0x01, 0x08, 0x10, 0x80)


def low_power_values(commands: Commands, board: str | None) -> dict[str, Any]:
    if board not in (None, UNKNOWN_BOARD):
        raise UnusableError(f"this configures an xWRL chip, which is not on a {board}.")
    rx_mask, tx_mask = (as_whole(n, "channelCfg") for n in commands.last("channelCfg", 2)[:2])
    divider, _, _, samples, pattern, ramp_us, *_ = commands.last("chirpComnCfg", 7)
    idle_us, skipped, _, slope, start_ghz, *_ = commands.last("chirpTimingCfg", 5)
    in_burst, summed, burst_us, bursts, period_ms, *_ = commands.last("frameCfg", 6)
    boards = str(commands.lines.get("antgeometryboard"))
    four_channels = rx_mask > 7 or tx_mask > 3 or "68" in boards
    transmitters, receivers = _channels(rx_mask, tx_mask)
    if pattern not in (0, 1, _BPM) or (pattern == _BPM and len(transmitters) > 2):
        raise unsupported(
            f"MIMO pattern {pattern:g} with {len(transmitters)} transmitters (chirpComnCfg)",
            "Use pattern 1, or pattern 4 with two.",
        )
    if divider < 1 or not transmitters or in_burst % len(transmitters):
        raise UnusableError(
            "it needs a rate divider from 1, a transmitter, and a burst of whole turns of them."
        )
    rate_hz = (200e6 if four_channels else 100e6) / divider
    chirp_us = (idle_us + ramp_us) * max(summed, 1)  # the chip adds up repeats of each chirp
    gap_us = max(burst_us - in_burst * chirp_us, 0) if bursts > 1 else 0
    if gap_us and in_burst > len(transmitters):
        raise unsupported(
            "a frame of several bursts with several loops each, whose loops are unevenly spaced,",
            "Use one burst, or one chirp of each transmitter in a burst. For points, give --fps.",
        )
    return {
        "start_hz": start_ghz * 1e9,
        "slope_hz_per_s": slope * 1e12,
        "sample_rate_hz": rate_hz,
        "samples": as_whole(samples, "the sample count of chirpComnCfg"),
        "adc_start_s": skipped / rate_hz,
        "idle_s": (chirp_us - ramp_us) / 1e6,
        "ramp_end_s": ramp_us / 1e6,
        "loops": as_whole(in_burst * bursts, "the chirp count of frameCfg") // len(transmitters),
        "loop_gap_s": gap_us / 1e6,
        "frame_period_s": period_ms / 1e3,
        "board": UNKNOWN_BOARD,
        "transmitters": transmitters,
        "bpm_chirps": (0, 1) if pattern == _BPM and len(transmitters) == 2 else (),
        "enabled_rx": receivers,
        "real": True,
        # The smaller chips have no LVDS: their debug port sends 12 bits of each sample.
        **({} if four_channels else {"bits": 12, "word_order": "rdif"}),
    }


def _channels(rx_mask: int, tx_mask: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The transmitters and receivers. An xWRL6844's masks have eight bits for four of each."""
    if rx_mask > 15 and rx_mask & ~sum(_RX_BITS_6844):
        raise unsupported(f"the receiver mask {rx_mask}, as of an xWRL6888,", "Use 153.")
    if rx_mask > 15 or tx_mask > 15:
        transmitters = tuple(tx for tx in range(4) if tx_mask >> 2 * tx & 3)
        return transmitters, tuple(rx for rx, bit in enumerate(_RX_BITS_6844) if rx_mask & bit)
    return mask_bits(tx_mask), mask_bits(rx_mask)
