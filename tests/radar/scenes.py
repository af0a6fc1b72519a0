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


def random_targets(rng, count):
    range_m, angle = rng.uniform(0.5, 8, count), rng.uniform(-1.3, 1.3, count)
    amplitude = rng.uniform(0.1, 1, count) * np.exp(2j * np.pi * rng.random(count))
    return list(zip(range_m * np.sin(angle), range_m * np.cos(angle), amplitude, strict=True))


# Range and TI's direction cosine, which is minus ours and assumes 76.8 GHz.
REAL_REFLECTORS = ((2.67, -0.475), (4.51, -0.315), (6.52, 0.165), (5.02, 0.0))


def real_position_m(range_m, u):
    sine = -u * 76.8 / 78.74
    return range_m * np.array([sine, np.sqrt(1 - sine**2)])


def real_capture(data, folder, frames=1):
    """The real frame as a capture folder with its config."""
    raw = np.tile(real_cascade_frame(data), (frames, 1, 1, 1, 1, 1))
    write_part(folder, raw, range(0, 100_000 * frames, 100_000))
    text = (data / "radar/mmwave-cli/short-range-cfg.toml").read_text()
    text = text.replace("79.0327", "78.96").replace("numLoops = 16", "numLoops = 1")
    (folder / "config.toml").write_text(text)
    return folder


def real_coherence(data, folder, calibrated=True, search_m=0.0):
    """For each off-axis reflector: the focused peak over what channels all in phase would give.

    The peak is sought in angle at the reflector's stated range bin, or `search_m` around it.
    """
    calibration = data / REAL_CASCADE / "calibration.mat" if calibrated else None
    capture = rfradar.open_capture(real_capture(data, folder / "real"), calibration=calibration)
    frames, profile, found = capture[:1], capture.profile, []
    for range_m, u in REAL_REFLECTORS[:3]:
        bin_m = round(range_m / profile.range_bin_m) * profile.range_bin_m
        across_m, depth_m = np.transpose(
            [
                real_position_m(bin_m + further_m, u + aside)
                for further_m in np.unique(np.linspace(-search_m, search_m, 7))
                for aside in np.linspace(-0.01, 0.01, 21)
            ]
        )
        imager = rfradar.Imager(profile, depth_m=depth_m, across_m=across_m)
        focused = np.abs(np.diagonal(imager(frames)[0]))
        best = [depth_m[focused.argmax()]], [across_m[focused.argmax()]]
        alone = [
            direct_sum(profile, frames[0, 0], ([chirp], [rx]), imager.window, *best)
            for chirp, rx in zip(*imager.channels, strict=True)
        ]
        found.append(focused.max() / np.abs(alone).mean())
    return found


def real_point_misses_m(data, folder):
    """For each reflector, how far away in the horizontal plane the nearest point is."""
    calibration = data / REAL_CASCADE / "calibration.mat"
    capture = rfradar.open_capture(real_capture(data, folder / "real"), calibration=calibration)
    points_m = rfradar.PointFinder(capture.profile)(capture[0])[:, :2]
    true_m = np.array([real_position_m(*reflector) for reflector in REAL_REFLECTORS])
    return np.linalg.norm(true_m[:, None] - points_m, axis=-1).min(axis=1)


def openradar_capture(data, folder, name="simple_frame_1", order="iiqq"):
    """One of OpenRadar's real frames as a DCA1000 file, and a config for I-first words."""
    stored = np.load(data / f"radar/OpenRadar/{name}.npy")
    parts = (part.astype(np.uint16).view(np.int16) for part in (stored.real, stored.imag))
    signals = next(parts) + 1j * next(parts)
    (folder / "adc_data.bin").write_bytes(two_lane_bytes(signals, order))
    # A single channel of the two transmitters is kept in the simple frame, so idle time doubles.
    rx, idle_us, last = (1, 122, 0) if signals.ndim == 2 else (15, 30, 1)
    (folder / "radar.cfg").write_text(
        f"channelCfg {rx} 5 0\nadcCfg 2 1\nadcbufCfg -1 0 0 1 1\n"
        f"profileCfg 0 77.4201 {idle_us} 7 62 0 0 60 1 128 2500 0 0 30\n"
        "chirpCfg 0 0 0 0 0 0 0 1\nchirpCfg 1 1 0 0 0 0 0 4\n"
        f"frameCfg 0 {last} 128 0 100 1 0\n"
    )
    return folder / "adc_data.bin"


def real_pcap_stream(data):
    """The data packets of a real card, each with the header that TI's recorder gives it."""
    pcap, offset = (data / "radar/mmwave-capture-std/test_one_frame.pcap").read_bytes(), 24
    while offset < len(pcap):
        end = offset + 16 + struct.unpack_from("<I", pcap, offset + 8)[0]
        if len(datagram := pcap[offset + 58 : end]) > 100:
            yield datagram[:4] + struct.pack("<I", len(datagram) - 10) + datagram[4:]
        offset = end
