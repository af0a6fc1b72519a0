"""Raw files name neither their waveform nor their word order; these checks ask the samples."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from rfcore.arrays import Complexes, Floats, Ints
from rfradar.antennas import BOARDS
from rfradar.dsp.windows import hann
from rfradar.profile import Profile
from rfradar.raw.periods import Misfit, find_misfit
from rfradar.raw.reader import to_complex
from rfradar.raw.words import dca1000_frames, heard_lanes, splits_pairs

# Boards whose config files can be the same.
_LOOKALIKES = (("iwr6843isk", "iwr6843ods", "iwr6843aop"), ("xwr1642boost", "xwr1843boost"))
MIRRORED = "I and Q are probably exchanged, which mirrors range, velocity and angle"
_SPECTRUM_WORDS = 1 << 16
_SHARPER = 1.25
_BURST = 2.5  # times the level that 95 % of the samples stay under
_RIGHT_CONFIG = "Give the config that this was recorded with."


def contradiction(words: Ints, profile: Profile) -> str | None:
    """Why a recording's first words [word] cannot be of this profile, to follow the file's name."""
    own, counts = _range_power(words, profile), wrong_counts(words, profile)
    if best := _sharper_layout(words, profile, bool(counts)):
        together = ", which has each sample's receivers interleaved" * best.interleaved
        return (
            f"gives smeared echoes when read as the config says ({_options(profile)}), and sharp "
            f"ones with {_options(best)}{together}. Give those options."
        )
    if counts or profile.real or not leakage_is_mirrored(own):
        return counts
    other = profile.word_order.translate(str.maketrans("iq", "qi"))
    return (
        f"has its antenna leakage at the far end of the range span when read in the config's "
        f"I/Q order: {MIRRORED}. Give --iq-order {other}."
    )


def wrong_counts(words: Ints, profile: Profile) -> str | None:
    """Likewise, of the numbers of samples, transmitters and receivers alone."""
    if profile.sent_receivers > profile.receivers < (heard := heard_lanes(words).sum()):
        return (
            f"has samples on {heard} of its four lanes, and the config enables "
            f"{profile.receivers} receivers. {_RIGHT_CONFIG}"
        )
    misfit = find_misfit(_signals(words, profile), profile)
    return described(misfit, profile) if misfit else None


def described(misfit: Misfit, profile: Profile) -> str:
    if misfit.late_samples:
        return (
            f"begins in mid-chirp, {misfit.late_samples} samples before the next. If it is a later "
            "part of a recording, put the earlier parts beside it."
        )
    found = []
    if misfit.samples != profile.samples:
        found.append(f"a chirp has {misfit.samples} samples, and the config says {profile.samples}")
    if misfit.loop_samples:
        size = misfit.loop_samples * profile.chirp_bytes // (profile.samples * profile.receivers)
        chirps = misfit.loop_samples / (misfit.samples * profile.receivers)
        found.append(
            f"its samples repeat every {size:,} bytes, as with {chirps:.3g} transmitter(s) in turn "
            f"and {profile.receivers} receiver(s), and a loop of the config has "
            f"{profile.chirps * profile.chirp_bytes:,} bytes and {profile.chirps} chirp(s)"
        )
    return f"does not fit the config: {'; '.join(found)}. {_RIGHT_CONFIG}"


def cautions(words: Ints, profile: Profile) -> list[str]:
    """What is odd about the first words, and may yet be right."""
    notes = [] if profile.real else mirror_notes(_range_power(words, profile))
    heard = _signals(words, profile).any(axis=(0, 2))
    if heard.any() and not heard.all():
        silent = ", ".join(f"RX{rx + 1}" for rx in np.array(profile.enabled_rx)[~heard])
        notes.append(f"The config enables {silent}, which gave only zeros. Check its receivers.")
    return notes


def order_notes(profile: Profile) -> list[str]:
    if not profile.guessed_chirps:
        return []
    order = ", ".join(f"TX{tx + 1}" for tx in profile.transmitters)
    return [
        f"Studio's .xml keeps only one chirp, and the transmitters are taken to fire as {order}. "
        "Another order would spoil angles. The *_LogFile.txt beside the capture has the true one."
    ]


def _options(profile: Profile) -> str:
    return f"--lanes {profile.lanes} --iq-order {profile.word_order}"


def _sharper_layout(words: Ints, profile: Profile, in_doubt: bool) -> Profile | None:
    def smear(layout: Profile, samples: int = profile.samples) -> float:
        return _smear(_range_power(words, replace(layout, samples=samples)))

    best = min(_layouts(words, profile), key=smear, default=profile)
    if _SHARPER * smear(best) >= smear(profile):
        return None
    if in_doubt and (misfit := find_misfit(_signals(words, profile), profile)):
        # A stretch that runs on into the next chirp is smeared in any order.
        shorter = min(profile.samples, misfit.samples) // 4 * 4
        if shorter and smear(best, shorter) > _SHARPER * smear(profile, shorter):
            return None
    return best


def _layouts(words: Ints, profile: Profile) -> Iterator[Profile]:
    """The other orders that the words could have, with I and Q as the profile has them."""
    i, q = "qi" if profile.pairing.startswith("q") else "iq"
    orders = [2 * i + 2 * q] + [2 * (i + q)] * (not profile.real)
    layouts = [(2, order) for order in orders] + [(4, orders[0])]
    layouts += [(2, f"rx-{order}") for order in orders] * (profile.receivers > 1)
    for lanes, order in layouts + [(2, "rdif")] * (profile.real and profile.bits == 12):
        if lanes == 4 and heard_lanes(words[: len(words) // 4 * 4]).sum() != profile.receivers:
            continue
        other = replace(profile, lanes=lanes, word_order=order, loops=1)
        if not splits_pairs(other) and other.frame_bytes <= words.nbytes:
            yield other


def _signals(words: Ints, profile: Profile) -> Complexes:
    """[chirp, rx, sample] of the whole loops, without another radar's bursts."""
    loop = profile.chirps * profile.chirp_bytes // 2
    signals = to_complex(dca1000_frames(words[: len(words) // loop * loop], profile))
    level = np.abs(signals)
    signals[level > _BURST * np.quantile(level.ravel()[::7], 0.95)] = 0
    return signals.reshape(-1, profile.samples, profile.receivers).swapaxes(1, 2)


def _range_power(words: Ints, profile: Profile) -> Floats:
    enough = max(_SPECTRUM_WORDS, profile.chirps * profile.chirp_bytes // 2)
    return range_power(_signals(words[:enough], profile))


def range_power(signals: Complexes) -> Floats:
    """[range] of signals [..., sample], without the ADC's offset."""
    rows = signals.reshape(-1, signals.shape[-1])
    window = hann(rows.shape[1])
    return np.mean(np.abs(np.fft.fft((rows - (rows @ window)[:, None]) * window)) ** 2, axis=0)


def _smear(power: Floats) -> float:
    """The spectrum's flatness, from 0 to 1. Words in a wrong order give every echo several more."""
    return float(np.exp(np.mean(np.log(power[1:] / (power[1:].mean() + 1e-30) + 1e-9))))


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


def likeliest_layout(signals: Complexes, profile: Profile) -> Profile:
    """The profile, unless signals [chirp, rx, sample] clearly fit another that its file allows.

    On the right antenna layout, a strong echo is a plane wave from some direction.
    """
    if profile.board not in BOARDS:
        return profile
    spectrum = np.fft.fft(signals * hann(profile.samples)).reshape(-1, profile.samples)
    echoes = spectrum[:, min(6, profile.range_bins // 2) : profile.range_bins]  # past the leakage
    across, up = np.meshgrid(np.linspace(-0.9, 0.9, 37), np.linspace(-0.5, 0.5, 11))
    directions = np.stack([across.ravel(), 0 * up.ravel(), up.ravel()])

    def fit(board: Profile) -> float:
        virtual_m = (board.tx_position_m[:, None] + board.rx_position_m).reshape(-1, 3)
        steering = np.exp(2j * np.pi * virtual_m @ directions / profile.wavelength_m)
        beams = np.abs((steering * board.channel_gain.reshape(-1, 1)).T @ echoes) ** 2
        return beams.max(axis=0).sum() / max(len(echoes) * np.sum(np.abs(echoes) ** 2), 1e-30)

    best = max(_lookalikes(profile), key=fit)
    return best if fit(best) > max(0.7, 1.15 * fit(profile)) else profile


def _lookalikes(profile: Profile) -> Iterator[Profile]:
    family = [names for names in _LOOKALIKES if profile.board in names and profile.board_assumed]
    guessed = list(profile.guessed_chirps)
    for name in family[0] if family else [profile.board]:
        if max(map(max, profile.fired)) < len(BOARDS[name].tx):
            for order in permutations(guessed):
                transmitters = np.array(profile.transmitters)
                transmitters[guessed] = transmitters[list(order)]
                yield replace(profile, board=name, transmitters=tuple(transmitters.tolist()))
