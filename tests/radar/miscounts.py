"""Captures, real and simulated, each opened with its own config and with the usual wrong ones."""

from dataclasses import replace

import numpy as np

import rfradar
from rfcore.errors import InputError
from tests.radar.scenes import (
    as_complex,
    openradar_capture,
    quantised,
    real_pcap_stream,
    shipped,
    sweep_hz,
    two_lane_bytes,
)

TURNS = {1: (0,), 2: (0, 2), 3: (0, 2, 1)}


def simulated(seed):
    """The bytes and the profile of a random room, in which up to two people walk."""
    rng = np.random.default_rng(seed)
    samples, loops = int(rng.choice([64, 96, 100, 128, 256])), int(rng.choice([4, 16, 32, 64]))
    profile = shipped(
        "iwr6843isk.cfg",
        samples=samples,
        sample_rate_hz=samples / 50e-6,
        slope_hz_per_s=rng.uniform(0.5, 1) * min(70e12, 0.4e12 * samples),
        ramp_end_s=57e-6,
        idle_s=rng.choice([7e-6, 30e-6, 100e-6]),
        loops=loops,
        transmitters=TURNS[rng.integers(1, 4)],
        lanes=int(rng.choice([2, 2, 4])),
        word_order="iiqq",
    )

    def places_m(count, farthest=0.85):
        range_m = rng.uniform(0.06, farthest, count) * profile.max_range_m
        angle = rng.uniform(-1.1, 1.1, count)
        return range_m[:, None] * np.c_[np.sin(angle), np.cos(angle), rng.normal(0, 0.15, count)]

    start_m = [places_m(rng.integers(3, 25))]
    speed, strength = [0 * start_m[0]], [rng.lognormal(0, 0.8, len(start_m[0]))]
    for centre_m in places_m(rng.integers(0, 3), 0.5):
        start_m.append(centre_m + rng.normal(0, [0.15, 0.12, 0.4], (10, 3)))
        speed.append(rng.normal(0, [0.7, 0.7, 0]) + rng.normal(0, 0.5, (10, 3)))
        strength.append(rng.lognormal(-1.2, 0.5, 10))
    start_m, speed, strength = map(np.concatenate, (start_m, speed, strength))
    amplitude = 300 * strength / np.maximum(np.linalg.norm(start_m, axis=1), 1)

    frames = max(2, 48 // loops)
    slot = np.arange(loops * profile.chirps).reshape(loops, -1)
    time_s = np.arange(frames)[:, None, None] * 0.1 + slot * profile.chirp_period_s
    signals = np.zeros((*time_s.shape, 4, samples), np.complex64)
    for place_m, velocity, gain in zip(start_m, speed, amplitude, strict=True):
        at_m = place_m + (time_s if velocity.any() else time_s[:1, :1])[..., None] * velocity
        path_m = np.linalg.norm(at_m - profile.tx_position_m, axis=-1)[..., None]
        path_m = path_m + np.linalg.norm(at_m[..., None, :] - profile.rx_position_m, axis=-1)
        phase = (2 * np.pi * (path_m[..., None] / 299_792_458 * sweep_hz(profile) % 1)).astype("f4")
        signals += np.float32(gain) * (np.cos(phase) + 1j * np.sin(phase))
    if rng.random() < 0.7:  # a real board's channel errors, leakage and ADC offsets
        tx, rx = (np.exp(rng.normal(0, 0.1, n) + 0.4j * rng.normal(size=n)) for n in (3, 4))
        leak = 200 * np.exp(2j * np.pi * rng.random((profile.chirps, 4, 1)))
        signals += leak * np.exp(2j * np.pi * rng.uniform(0.7, 2) * np.arange(samples) / samples)
        signals *= np.outer(tx[: profile.chirps], rx)[..., None]
        signals += rng.normal(0, 30, (4, 1))
    raw = quantised(signals, noise=rng.choice([3, 10, 30]), seed=seed)
    if profile.lanes == 4:
        return raw.swapaxes(-1, -2).tobytes(), profile
    return two_lane_bytes(as_complex(raw), "iiqq"), profile


def real(data, folder):
    """The bytes and the profile of each real capture, by name."""
    found = {}
    for name in ("simple_frame_1", "doppler_example_1", "doppler_example"):
        path = openradar_capture(data, folder, name)
        samples = 256 if name == "doppler_example" else 128
        profile = replace(rfradar.load_profile(folder / "radar.cfg"), samples=samples)
        found[name] = path.read_bytes(), profile
    breathing = data / "radar/vital-sign"
    found["breathing"] = (
        (breathing / "demo.bin").read_bytes(),
        rfradar.load_profile(breathing / "derived.cfg"),
    )
    one = shipped("iwr6843isk.cfg", loops=16, samples=256, transmitters=(0,), enabled_rx=(0,))
    found["packets"] = b"".join(packet[14:] for packet in real_pcap_stream(data)), one
    return found


def mistakes(profile):
    """(kind, wrong profile). Frames are kept as small, so that their size gives nothing away."""
    for count, turns in TURNS.items():
        if count != profile.chirps:
            loops = max(1, profile.loops * profile.chirps // count)
            yield "transmitters", replace(profile, transmitters=turns, loops=loops)
    yield "samples", replace(profile, samples=profile.samples // 2)
    yield "samples", replace(profile, samples=profile.samples * 2, loops=max(1, profile.loops // 2))
    loops = max(1, profile.loops * profile.receivers // 4)
    yield "lanes", replace(profile, lanes=6 - profile.lanes, loops=loops)


def refusal(folder, content, profile):
    """The message, or None if the capture opens."""
    (folder / "adc_data.bin").write_bytes(content)
    try:
        rfradar.open_capture(folder / "adc_data.bin", profile)
    except InputError as error:
        return str(error)
    return None


def cause(kind, profile):
    """What the refusal of a mistake of this kind should say, if `profile` is the truth."""
    return {
        "transmitters": f"as with {profile.chirps} transmitter",
        "samples": f"a chirp has {profile.samples} samples",
        "lanes": f"sharp ones with --lanes {profile.lanes} --iq-order {profile.word_order}",
    }[kind]
