"""Raw files name neither their waveform nor their word order; these checks ask the samples."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rfcore.arrays import Complexes, Floats
from rfradar.dsp.windows import hann
from rfradar.profile import Profile

PROBE_LOOPS = 8
# Boards whose config files can be the same.
_LOOKALIKES = (("iwr6843isk", "iwr6843ods", "iwr6843aop"), ("xwr1642boost", "xwr1843boost"))
MIRRORED = "I and Q are probably exchanged, which mirrors range, velocity and angle"


def other_period(signals: Complexes, *, interleaved: bool, in_doubt: bool) -> int | None:
    """After how many samples signals [loop, chirp, sample, rx] repeat, if that is not a loop.

    A room's echo repeats every loop. Receivers and chirps can resemble each other too, so a repeat
    after a whole number of those counts only when the config is `in_doubt` already.
    """
    loop, row = signals[0].size, signals.shape[2]
    # Whatever moves, the level at each range stays the same from loop to loop.
    levels = np.abs(np.fft.fft(signals * hann(row)[:, None], axis=2))[:, :, 2:-1]  # no ADC offset
    if levels.var(axis=0).sum() <= 0.02 * np.mean(levels**2, axis=0).sum():
        return None
    stream = (signals if interleaved else signals.swapaxes(2, 3)).ravel() - signals.mean()
    lags = len(stream) // 2 + 1
    power = np.abs(np.fft.fft(stream, 1 << (len(stream) + lags).bit_length())) ** 2
    likeness = np.abs(np.fft.ifft(power)[:lags]) / (len(stream) - np.arange(lags))
    likeness /= likeness[0]
    likeness[:row] = 0
    best, after_rows = likeness.max(), likeness[::row].max()
    within_a_row = best > max(0.8, after_rows + 0.02, likeness[::loop].max() + 0.15)
    if not within_a_row and not (in_doubt and best > 0.95 and likeness[loop] < 0.6):
        return None
    period = int(np.argmax((likeness > 0.98 * best) & (likeness >= np.roll(likeness, -1))))
    # Echoes that move can line up once by chance, but not again and again.
    return period if period and likeness[period::period][:3].min() > 0.9 * best else None


def misfit(name: Path, found_bytes: int, loop_bytes: int) -> str:
    return (
        f"The config does not fit {name}: its samples repeat every {found_bytes:,} bytes, and a "
        f"loop of the config has {loop_bytes:,}. Give the config that this was recorded with."
    )


def range_power(signals: Complexes) -> Floats:
    """[range] of signals [..., sample], without the ADC's offset."""
    rows = signals.reshape(-1, signals.shape[-1])
    window = hann(rows.shape[1])
    return np.mean(np.abs(np.fft.fft((rows - (rows @ window)[:, None]) * window)) ** 2, axis=0)


def sharpness(power: Floats) -> float:
    """Near 1 when one range holds all the power. Words in a wrong order smear every echo."""
    return float(np.sum(power**2) / max(power.sum() ** 2, 1e-30))


def leakage_is_mirrored(power: Floats) -> bool:
    """Whether the leakage between the antennas, always at the nearest ranges, lies at the far end.

    A real receiver's filter passes next to nothing there.
    """
    edge = min(6, len(power) // 16)
    if edge < 2:
        return False
    near, far = power[1 : edge + 1].mean(), power[-edge:].mean()
    return bool(far > 5 * near and far > 10 * np.median(power) and far > 1e-4 * power.max())


def mirror_notes(power: Floats) -> list[str]:
    """A caution when nearly all the echoes lie far away and no leakage tells which end is near."""
    half = len(power) // 2
    near, far = power[1:half].sum(), power[half + 1 :].sum()
    if far <= 4 * near or leakage_is_mirrored(np.roll(power[::-1], 1)):
        return []
    return [
        f"{far / (near + far):.0%} of the echo lies in the far half of the range span. Unless the "
        f"scene is like that, {MIRRORED}: check the I/Q order."
    ]


def likeliest_board(signals: Complexes, profile: Profile) -> str:
    """The profile's board, unless signals [loop, chirp, rx, sample] clearly fit a lookalike's.

    On the right antenna layout, a strong echo is a plane wave from some direction.
    """
    names = next((names for names in _LOOKALIKES if profile.board in names), ())
    if not names or (max(profile.transmitters) > 1 and "xwr1642boost" in names):
        return profile.board
    spectrum = np.fft.fft(signals[0] * hann(profile.samples)).reshape(-1, profile.samples)
    echoes = spectrum[:, min(6, profile.range_bins // 2) : profile.range_bins]  # past the leakage
    across, up = np.meshgrid(np.linspace(-0.9, 0.9, 37), np.linspace(-0.5, 0.5, 11))
    directions = np.stack([across.ravel(), 0 * up.ravel(), up.ravel()])

    def fit(name: str) -> float:
        board = replace(profile, board=name)
        virtual_m = (board.tx_position_m[:, None] + board.rx_position_m).reshape(-1, 3)
        steering = np.exp(2j * np.pi * virtual_m @ directions / profile.wavelength_m)
        beams = np.abs((steering * board.channel_gain.reshape(-1, 1)).T @ echoes) ** 2
        return beams.max(axis=0).sum() / max(len(echoes) * np.sum(np.abs(echoes) ** 2), 1e-30)

    best = max(names, key=fit)
    return best if fit(best) > max(0.7, 1.15 * fit(profile.board)) else profile.board
