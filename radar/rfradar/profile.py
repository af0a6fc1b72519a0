"""A chirp profile: everything needed to read a radar's samples and give them physical axes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from rfcore.arrays import Complexes, Floats
from rfcore.errors import InputError, raise_problems
from rfradar.antennas import BOARDS, CASCADE, SPEED_OF_LIGHT_M_PER_S, UNKNOWN_BOARD, Board

MAX_FRAME_BYTES = 256 << 20
_PAIRINGS = ("iiqq", "qqii", "iqiq", "qiqi")
WORD_ORDERS = (*_PAIRINGS, *(f"rx-{order}" for order in _PAIRINGS), "rdif")
"""`rx-` has each sample's receivers side by side. `rdif` is that, with an xWRL's scrambled bits."""

# Far wider than any TI chip: a value outside is a damaged file or a wrong unit.
_LIMITS = {
    "start_hz": (20e9, 200e9),
    "slope_hz_per_s": (1e10, 1e15),
    "sample_rate_hz": (1e5, 1e8),
    "samples": (2, 8192),
    "adc_start_s": (0, 0.01),
    "idle_s": (0, 1),
    "ramp_end_s": (1e-6, 0.01),
    "loops": (1, 65_536),
    "frame_period_s": (1e-4, 1000),
    "chirps": (1, 512),
    "receivers": (1, 16),
    "range_bias_m": (-2, 2),
    "loop_gap_s": (0, 1),
}
_BANDS_HZ = ((57e9, 64e9), (76e9, 81e9))
_SSD_BYTES_PER_S = 126e6  # TI's stock profile, the fastest that is known to record cleanly
_MOST_BPM_LOOPS = 1024
# `to_dict` is fingerprinted, so these are in it only where they differ from their defaults.
_OPTIONAL = ("together", "bpm_chirps", "lvds_header", "loop_gap_s", "guessed_chirps")


@dataclass(frozen=True)
class Profile:
    """A frame is `loops` repeats of one chirp from each of `transmitters` in turn."""

    start_hz: float
    slope_hz_per_s: float
    sample_rate_hz: float
    samples: int
    adc_start_s: float
    idle_s: float
    ramp_end_s: float
    loops: int
    frame_period_s: float
    board: str = CASCADE
    transmitters: tuple[int, ...] = tuple(range(11, -1, -1))  # of each chirp; 0 is TX1
    enabled_rx: tuple[int, ...] = tuple(range(16))  # in file order
    # Set by `open_capture`: the range of the reflector that the frames are calibrated on.
    calibration_range_m: float = field(default=0.0, compare=False)
    # The rest concerns single chips behind a DCA1000.
    real: bool = False
    bits: int = 16
    lanes: int = 2
    word_order: str = "iiqq"  # of two samples on two lanes; four lanes use the first letter
    range_bias_m: float = 0.0
    measured_gain: tuple[float, ...] = ()  # [tx, rx, (real, imaginary)] flattened, or empty
    board_assumed: bool = False
    # Each chirp's mask of transmitters, if any has several. `transmitters` then holds its first.
    together: tuple[int, ...] = ()
    # In BPM, the chirps with the sum and the difference of two transmitters. They are decoded.
    bpm_chirps: tuple[int, ...] = ()
    lvds_header: bool = False  # before each chirp's samples
    loop_gap_s: float = 0.0  # the pause after each of an xWRL's bursts
    # The chirps whose transmitters the config file does not tell.
    guessed_chirps: tuple[int, ...] = field(default=(), compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)  # cautions about the config file

    def __post_init__(self) -> None:
        raise_problems("This is not a usable chirp profile:", self._impossible())

    def _impossible(self) -> Iterator[str]:
        for name, (low, high) in _LIMITS.items():
            if not low <= getattr(self, name) <= high:
                yield f"{name} is {getattr(self, name)}; it must be from {low:g} to {high:g}"
        if self.frame_bytes > MAX_FRAME_BYTES:
            yield f"a frame has {self.frame_bytes:,} bytes; the limit is {MAX_FRAME_BYTES:,}"
        if self.word_order not in WORD_ORDERS:
            yield f"the I/Q order is '{self.word_order}'; choose from {', '.join(WORD_ORDERS)}"
        if self.lanes not in (2, 4) or self.bits not in (12, 14, 16):
            yield f"{self.lanes} lanes of {self.bits} bits; 2 or 4 of 12, 14 or 16 are supported"
        if self.bpm_chirps and self.loops > _MOST_BPM_LOOPS:
            yield f"it has {self.loops} loops, and BPM is decoded for up to {_MOST_BPM_LOOPS}"
        if not np.isfinite(self.measured_gain).all():
            yield "the channel gains must be finite"
        if self.board != UNKNOWN_BOARD:
            board = self._antennas
            for kind, used, all_ in (
                ("TX", [tx for fired in self.fired for tx in fired], board.tx),
                ("RX", self.enabled_rx, board.rx),
            ):
                for index in sorted(set(used) - set(range(len(all_)))):
                    yield f"it uses {kind}{index + 1}, and the {self.board} has {len(all_)} {kind}"

    def problems(self) -> list[str]:
        """Why a board would refuse this profile or fail to record it; empty if all is well."""
        found = []
        sampled_s = self.adc_start_s + self.samples / self.sample_rate_hz
        if sampled_s > self.ramp_end_s + 1e-8:
            found.append(
                f"sampling ends at {sampled_s * 1e6:.2f} us, after the ramp does at "
                f"{self.ramp_end_s * 1e6:.2f} us: lengthen the ramp or take fewer samples"
            )
        if self.active_s > self.frame_period_s:
            found.append(
                f"the chirps take {self.active_s * 1e3:.1f} ms and the frame period is "
                f"{self.frame_period_s * 1e3:.1f} ms: use fewer loops or a longer period"
            )
        low_hz, high_hz = self.band_hz
        if not any(low <= low_hz + 5e6 and high_hz - 5e6 <= high for low, high in _BANDS_HZ):
            found.append(
                f"the sweep covers {low_hz / 1e9:.2f} to {high_hz / 1e9:.2f} GHz: "
                "keep it within 57 to 64 or 76 to 81 GHz"
            )
        if self.board == CASCADE and self.bytes_per_s > _SSD_BYTES_PER_S:
            found.append(
                f"it makes {self.bytes_per_s / 1e6:.0f} MB/s and the cascade's SSD is known to "
                f"take {_SSD_BYTES_PER_S / 1e6:.0f}: use fewer loops or a longer period"
            )
        if self.board == CASCADE and self.together:
            found.append("rfrig fires a cascade's transmitters in turn: enable one in each chirp")
        if self.bpm_chirps:
            found.append("BPM can be imported but not recorded: enable one transmitter per chirp")
        if self.lvds_header:
            found.append(
                "the LVDS header can be imported but not recorded: use lvdsStreamCfg -1 0 1 0"
            )
        return found

    @property
    def chirps(self) -> int:
        """Chirps in a loop."""
        return len(self.transmitters)

    @property
    def receivers(self) -> int:
        return len(self.enabled_rx)

    @property
    def fired(self) -> tuple[tuple[int, ...], ...]:
        """The transmitters of each chirp."""
        masks = self.together or [1 << tx for tx in self.transmitters]
        return tuple(tuple(n for n in range(m.bit_length()) if m >> n & 1) for m in masks)

    @property
    def imaged_chirps(self) -> tuple[int, ...]:
        """The chirps that tell directions.

        Transmitters that fire together have lobes of either sign, so chirps of different ones
        cannot be joined: the receivers alone tell the direction.
        """
        return tuple(n for n, mask in enumerate(self.together) if mask == self.together[0]) or (
            tuple(range(self.chirps))
        )

    @property
    def interleaved(self) -> bool:
        """Whether a DCA1000 stream has each sample's receivers side by side."""
        return self.lanes == 4 or self.word_order not in _PAIRINGS

    @property
    def pairing(self) -> str:
        """The order of two complex samples' words."""
        return self.word_order.removeprefix("rx-")

    @property
    def sent_receivers(self) -> int:
        """Four lanes always carry four receivers, with zeros for those that are switched off."""
        return max(4, self.receivers) if self.lanes == 4 else self.receivers

    @property
    def raw_shape(self) -> tuple[int, int, int, int, int]:
        """Of one int16 frame: [loop, chirp, sample, rx, iq]."""
        return self.loops, self.chirps, self.samples, self.receivers, 2

    @property
    def frame_bytes(self) -> int:
        """On disk, all of a cascade's chips together."""
        return self.loops * self.chirps * self.chirp_bytes

    @property
    def chirp_bytes(self) -> int:
        return self.samples * self.sent_receivers * (2 if self.real else 4)

    @property
    def bytes_per_s(self) -> float:
        return self.frame_bytes / self.frame_period_s

    @property
    def chirp_period_s(self) -> float:
        return self.idle_s + self.ramp_end_s

    @property
    def loop_period_s(self) -> float:
        return self.chirps * self.chirp_period_s + self.loop_gap_s

    @property
    def active_s(self) -> float:
        """From a frame's first chirp to the end of its last."""
        return self.loops * self.loop_period_s - self.loop_gap_s

    @property
    def band_hz(self) -> tuple[float, float]:
        """The whole ramp, sampled or not."""
        return self.start_hz, self.start_hz + self.slope_hz_per_s * self.ramp_end_s

    @property
    def frequency_hz(self) -> Floats:
        """[sample]. A path delay tau gives the samples exp(+2j pi frequency tau)."""
        time_s = self.adc_start_s + np.arange(self.samples) / self.sample_rate_hz
        return self.start_hz + self.slope_hz_per_s * time_s

    @property
    def wavelength_m(self) -> float:
        """In the middle of the sampled sweep."""
        return SPEED_OF_LIGHT_M_PER_S / float(self.frequency_hz.mean())

    @property
    def range_bin_m(self) -> float:
        bandwidth_hz = self.slope_hz_per_s * self.samples / self.sample_rate_hz
        return SPEED_OF_LIGHT_M_PER_S / (2 * bandwidth_hz)

    @property
    def range_bins(self) -> int:
        return self.samples // 2 if self.real else self.samples

    @property
    def max_range_m(self) -> float:
        return self.range_bins * self.range_bin_m

    @property
    def range_m(self) -> Floats:
        """[range] of a cube."""
        return np.arange(self.range_bins) * self.range_bin_m

    @property
    def max_velocity_m_per_s(self) -> float:
        """Faster targets alias."""
        return self.wavelength_m / (4 * self.loop_period_s)

    @property
    def velocity_bin_m_per_s(self) -> float:
        return 2 * self.max_velocity_m_per_s / self.loops

    @property
    def velocity_m_per_s(self) -> Floats:
        """[doppler] of a cube; positive recedes."""
        return (np.arange(self.loops) - self.loops // 2) * self.velocity_bin_m_per_s

    @property
    def _antennas(self) -> Board:
        if self.board not in BOARDS:
            raise InputError(
                f"The antenna positions of board '{self.board}' are not known, and heatmaps need "
                f"them. Name the board (--board), one of: {', '.join(BOARDS)}."
            )
        return BOARDS[self.board]

    @property
    def tx_position_m(self) -> Floats:
        """[chirp, xyz] in the array frame. Those that fire together act from their middle."""
        position_m = self._antennas.tx_position_m
        if self.together:
            return np.tile(position_m[list(self.fired[0])].mean(axis=0), (self.chirps, 1))
        return position_m[list(self.transmitters)]

    @property
    def rx_position_m(self) -> Floats:
        """[rx, xyz] in the array frame, in file order."""
        return self._antennas.rx_position_m[list(self.enabled_rx)]

    @property
    def channel_gain(self) -> Complexes:
        """[chirp, rx] factors that make a capture's frames those of ideal antennas.

        They undo the board's wiring, or apply the gains that its config file measured.
        """
        board = self._antennas
        if self.calibration_range_m:
            # Calibration flattened the curved wavefront of a reflector a few metres away.
            reflector_m = np.array([0, self.calibration_range_m, 0])
            tx_m = np.linalg.norm(self.tx_position_m - reflector_m, axis=1)
            rx_m = np.linalg.norm(self.rx_position_m - reflector_m, axis=1)
            excess_m = tx_m[:, None] + rx_m - 2 * self.calibration_range_m
            return np.exp(2j * np.pi * excess_m / self.wavelength_m)
        gain = np.tile(np.array(board.rx_sign, dtype=complex), (len(board.tx), 1))
        if len(self.measured_gain) >= 2 * gain.size:
            gain = np.array(self.measured_gain[: 2 * gain.size]).view(complex).reshape(gain.shape)
        return gain[np.ix_(self.transmitters, self.enabled_rx)]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON or TOML."""
        return {
            k: list(v) if isinstance(v, tuple) else v
            for k, v in asdict(self).items()
            if k != "notes" and (k not in _OPTIONAL or v != getattr(Profile, k))
        }

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Profile:
        known = {entry.name for entry in fields(cls)}
        given: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if k in known
        }
        return cls(**given)
