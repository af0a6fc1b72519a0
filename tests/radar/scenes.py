"""Echoes and heatmaps as plain float64 sums, and raw files written without the product."""

import struct
from dataclasses import replace

import numpy as np

import rfradar

C = 299_792_458.0
DEVICES = ("master", "slave1", "slave2", "slave3")
REAL_CASCADE = "radar/MMWCAS-RF-EVM-SP-chain"


def shipped(name, **changes):
    return replace(rfradar.load_profile(rfradar.PROFILES_DIR / name), **changes)


def sweep_hz(profile):
    time_s = profile.adc_start_s + np.arange(profile.samples) / profile.sample_rate_hz
    return profile.start_hz + profile.slope_hz_per_s * time_s


def echo(profile, targets, start_s=0.0):
    """[loop, chirp, rx, sample] of targets (across, depth, amplitude[, receding speed])."""
    slot = np.arange(profile.loops * profile.chirps).reshape(profile.loops, profile.chirps)
    time_s = start_s + slot * (profile.idle_s + profile.ramp_end_s)
    frame = 0
    for across, depth, amplitude, *speed in targets:
        start = np.array([across, depth, 0.0])
        moved = sum(speed) * time_s if speed else np.zeros((1, profile.chirps))
        at = start + moved[..., None] * start / np.linalg.norm(start)
        out_m = np.linalg.norm(at - profile.tx_position_m, axis=-1)
        back_m = np.linalg.norm(at[:, :, None] - profile.rx_position_m, axis=-1)
        delay_s = (out_m[..., None] + back_m) / C
        frame = frame + amplitude * np.exp(2j * np.pi * delay_s[..., None] * sweep_hz(profile))
    return np.broadcast_to(frame, (profile.loops, *frame.shape[1:]))


def direct_sum(profile, loop, channels, window, depth_m, across_m):
    """Back-projection of [chirp, rx, sample] to points, one exponential for each term."""
    chirps, receivers = channels
    weighted = loop[chirps, receivers] * window
    values = []
    for depth, across in zip(depth_m, across_m, strict=True):
        cell = np.array([across, depth, 0.0])
        path_m = np.linalg.norm(cell - profile.tx_position_m[chirps], axis=1)
        path_m += np.linalg.norm(cell - profile.rx_position_m[receivers], axis=1)
        values.append(
            np.sum(weighted * np.exp(-2j * np.pi * np.outer(path_m / C, sweep_hz(profile))))
        )
    return np.array(values) / len(chirps)


def quantised(signals, noise=1.0, seed=0):
    """int16 [..., sample, rx, iq] of complex [..., rx, sample]."""
    parts = np.stack([signals.real, signals.imag], axis=-1).swapaxes(-2, -3)
    noise = noise * np.random.default_rng(seed).standard_normal(parts.shape, np.float32)
    return np.ascontiguousarray(np.rint(parts + noise).astype(np.int16))


def as_complex(raw):
    return (raw[..., 0] + 1j * raw[..., 1]).swapaxes(-1, -2)


def index_bytes(stamps_us, loops, chirps, samples):
    size = loops * chirps * samples * 16
    head = struct.pack("<4sIIIQ", b"bckt", 1, 0, len(stamps_us), size * len(stamps_us))
    return head + b"".join(
        struct.pack(
            "<2sHIHH4IIQQ", b"id", 1, 1, samples * 8, loops * chirps, 0, 0, 7, 7, size, us, k * size
        )
        for k, us in enumerate(stamps_us)
    )


def write_part(folder, raw, stamps_us, part=0):
    """One numbered set of cascade files from int16 frames; no index if `stamps_us` is None."""
    folder.mkdir(exist_ok=True)
    for number, device in enumerate(DEVICES):
        chip = raw[..., 4 * number : 4 * number + 4, :]
        (folder / f"{device}_{part:04d}_data.bin").write_bytes(chip.tobytes())
        if stamps_us is not None:
            index = index_bytes(stamps_us, *raw.shape[1:4])
            (folder / f"{device}_{part:04d}_idx.bin").write_bytes(index)
    return folder


def two_lane_bytes(signals, order):
    """Complex integers [..., rx, sample] as a two-lane DCA1000 stream."""
    flat = signals.ravel()
    parts = {"i": flat.real, "q": flat.imag}
    words = np.empty(2 * len(flat), "<i2")
    for place, letter in enumerate(order):
        words[place::4] = parts[letter][order[:place].count(letter) :: 2]
    return words.tobytes()


def real_cascade_frame(data):
    """int16 [chirp, sample, rx, iq], measured by a real board."""
    summed = np.load(data / REAL_CASCADE / "derived_frame.npz")["adc_sum64"]
    return np.rint(summed[::-1] / 64).astype(np.int16).swapaxes(1, 2)


def peak(heatmap, depth_m, across_m):
    row, column = np.unravel_index(np.abs(heatmap).argmax(), heatmap.shape)
    return np.array([across_m[column], depth_m[row]])
