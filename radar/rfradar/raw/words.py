"""From the words that a DCA1000 sends to samples, in each of their orders."""

import numpy as np

from rfcore.arrays import Bools, Ints
from rfradar.profile import Profile


def dca1000_frames(words: Ints, profile: Profile) -> Ints:
    """int16 [loop, chirp, sample, rx, iq] of a stream [word] of whole loops, of any frames.

    Args:
        words: The stream, as a DCA1000 sends it.
        profile: The chirp profile, with the word order.

    Returns:
        The samples.

    Examples:
        >>> chip = rfradar.open_capture("adc_data.bin", config="radar.cfg")
        >>> rfradar.dca1000_frames(np.fromfile("adc_data.bin", np.int16), chip.profile)
    """
    chirps, samples, receivers = profile.chirps, profile.samples, profile.receivers
    if profile.word_order == "rdif":
        words = _unscrambled(words)
    if profile.bits < 16:
        words = words << 16 - profile.bits >> 16 - profile.bits  # extends the sign
    if profile.lanes == 4:
        lanes = words.reshape(-1, chirps, samples, 2 - profile.real, profile.sent_receivers)
        if receivers < profile.sent_receivers:
            lanes = lanes[..., np.argsort(~heard_lanes(words), kind="stable")[:receivers]]
        groups = lanes.swapaxes(3, 4)
    else:
        groups = words.reshape(-1, 1 if profile.real else 4 if _in_twos(profile) else 2)
    pairs = _as_pairs(groups, profile.pairing).view(np.int32)  # I and Q change axes as one item
    if profile.lanes != 4 and not profile.interleaved:
        pairs = np.ascontiguousarray(pairs.reshape(-1, receivers, samples).swapaxes(1, 2))
    return pairs.reshape(-1, chirps, samples, receivers, 1).view(np.int16)


def _as_pairs(groups: Ints, pairing: str) -> Ints:
    """I, Q, I, Q of [..., word], in which the I words and the Q words stand together.

    A group of one word is a real sample.
    """
    each = max(1, groups.shape[-1] // 2)
    pairs = np.zeros((*groups.shape[:-1], 2 * each), np.int16)
    q_first = groups.shape[-1] > 1 and pairing.startswith("q")
    for word in range(groups.shape[-1]):
        pairs[..., 2 * (word % each) + (word // each ^ q_first)] = groups[..., word]
    return pairs


def heard_lanes(words: Ints) -> Bools:
    """[lane] of a four-lane stream: whether it carries anything but zeros."""
    return np.asarray(words.reshape(-1, 4).any(axis=0))


def splits_pairs(profile: Profile) -> bool:
    """Whether a loop ends within four words that belong together."""
    grouped = profile.word_order == "rdif" or (profile.lanes == 2 and _in_twos(profile))
    return grouped and bool(profile.chirps * profile.chirp_bytes % 8)


def _in_twos(profile: Profile) -> bool:
    return not profile.real and profile.pairing in ("iiqq", "qqii")


def _unscrambled(words: Ints) -> Ints:
    """An xWRL6432 sends a sample four bits at a time, one on each of four wires.

    The card stores a word of 12 bits for each wire, and four such words hold four samples.
    """
    wires, bit = words.reshape(-1, 4).T, np.arange(12, dtype=np.int16)
    samples = np.zeros((4, wires.shape[1]), np.int16)
    for sample, place in np.ndindex(4, 12):
        samples[sample] |= (wires[place % 4] >> bit[9 - 3 * sample + place // 4] & 1) << bit[place]
    return samples.T.ravel()
