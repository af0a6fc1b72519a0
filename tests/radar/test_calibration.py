from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy.io import loadmat, savemat

import rfradar
from rfcore.errors import InputError
from tests.radar.scenes import (
    REAL_CASCADE,
    as_complex,
    echo,
    peak,
    quantised,
    real_capture,
    real_cascade_frame,
    real_coherence,
    shipped,
    sweep_hz,
    write_part,
)


@pytest.fixture(scope="module")
def real(data):
    return rfradar.load_calibration(data / REAL_CASCADE / "calibration.mat", 256)


@pytest.fixture(scope="module")
def variables(data):
    return loadmat(data / REAL_CASCADE / "calibration.mat", simplify_cells=True)


def test_off_axis_reflectors_of_the_real_frame_are_coherent(data, tmp_path):
    assert min(real_coherence(data, tmp_path)) >= 0.98
    assert max(real_coherence(data, tmp_path, calibrated=False)) < 0.7


def test_all_192_channels_agree_on_the_reflector(data, tmp_path, real):
    frame = rfradar.open_capture(real_capture(data, tmp_path), calibration=real)[0]
    at_target = np.fft.fft(frame * np.hanning(256))[..., 85]
    assert abs(at_target.sum()) / abs(at_target).sum() > 0.995
    assert real.range_m == pytest.approx(5.02, abs=0.01)
    assert np.ptp(real.peak_bin) == 2
    assert "Repaired 4" in real.notes[0]


def test_measuring_the_real_frame_gives_tis_tables(data, tmp_path, real):
    profile = rfradar.open_capture(real_capture(data, tmp_path)).profile
    ours = rfradar.measure_calibration(profile, as_complex(real_cascade_frame(data))[None], 5)
    assert np.mean(ours.peak_bin == real.peak_bin) > 0.97  # the samples were rounded
    same = ours.peak_bin == real.peak_bin
    assert ours.peak[same] == pytest.approx(real.peak[same], rel=0.01)


def test_repair_without_a_spectrum(tmp_path, real, variables):
    tables = {name: variables["calibResult"][name] for name in ("RangeMat", "PeakValMat")}
    savemat(tmp_path / "a.mat", {"calibResult": tables, "params": variables["params"]})
    profile = shipped("cascade-77.toml", slope_hz_per_s=real.slope_hz_per_s)
    guessed = rfradar.load_calibration(tmp_path / "a.mat", 256).correction(profile)
    assert np.abs(np.angle(guessed / real.correction(profile))[..., 128]).max() < 0.3


def test_mat_73(tmp_path, real, variables):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name in ("PeakValMat", "Rx_fft"):
            values = np.ascontiguousarray(variables["calibResult"][name].T)
            file[f"calibResult/{name}"] = values.view([("real", "f8"), ("imag", "f8")])
        file["calibResult/RangeMat"] = variables["calibResult"]["RangeMat"].T.astype(float)
        for name, value in variables["params"].items():
            file[f"params/{name}"] = [[float(value)]]
    loaded = rfradar.load_calibration(tmp_path / "a.mat", 64)
    assert np.array_equal(loaded.peak, real.peak)
    assert (loaded.samples, loaded.range_m) == (256, real.range_m)


def test_calibration_carries_over_to_another_waveform_and_keeps_near_focus(tmp_path):
    rng = np.random.default_rng(3)
    delay_s = rng.normal(0, 4e-11, (12, 1, 1)) + rng.normal(0, 4e-11, (16, 1))
    phase = rng.uniform(0, 7, (12, 16, 1))

    def recorded(profile, targets):
        errors = np.exp(1j * phase + 2j * np.pi * delay_s * sweep_hz(profile))
        return echo(profile, targets) * errors

    wide = shipped("cascade-one-loop-77.toml", slope_hz_per_s=79e12)
    rfradar.measure_calibration(wide, recorded(wide, [(0, 2, 500)]), 2.3).save(tmp_path / "a.mat")
    light = shipped("cascade-light-77.toml", loops=1)
    folder = write_part(tmp_path / "take", quantised(recorded(light, [(-2, 5, 400)]))[None], [0])
    capture = rfradar.open_capture(folder, light, tmp_path / "a.mat")
    near = np.linspace(-0.1, 0.1, 21)
    imager = rfradar.Imager(capture.profile, 5 + near, near - 2)
    image = np.abs(imager(capture[0]))
    assert image.max() == pytest.approx(400, rel=0.02)
    assert peak(image, imager.depth_m, imager.across_m) == pytest.approx([-2, 5], abs=0.021)
    # The stream takes the reflector's range from the capture, whichever imager it is given.
    plain = rfradar.Imager(light, 5 + near, near - 2)
    ((_, streamed),) = rfradar.heatmap_batches(capture, plain, keep_static=True)
    assert streamed[0] == pytest.approx(image, abs=0.01)
    assert np.abs(plain(capture[0])).max() < 0.98 * image.max()


def test_bad_calibrations_are_refused(tmp_path, real):
    scattered = real.peak_bin + np.random.default_rng(0).integers(-60, 60, (12, 16))
    replace(real, peak_bin=scattered, spectrum=None).save(tmp_path / "a.mat")
    with pytest.raises(InputError, match="did not see the reflector"):
        rfradar.load_calibration(tmp_path / "a.mat", 256)
    savemat(tmp_path / "a.mat", {"params": {"Slope_MHzperus": 79}})
    with pytest.raises(InputError, match=r"lacks calibResult\.RangeMat"):
        rfradar.load_calibration(tmp_path / "a.mat", 256)
    with h5py.File(tmp_path / "b.mat", "w") as file:
        file.create_dataset("calibResult/RangeMat", (10**6, 10**6), float, chunks=(8, 8))
    with pytest.raises(InputError, match="claims 8,000,000,000,000 bytes"):
        rfradar.load_calibration(tmp_path / "b.mat", 256)
    with pytest.raises(InputError, match="12 TX and 16 RX"):
        real.correction(shipped("iwr6843isk.cfg"))


def test_v5_files_read_as_scipy_reads_them(real, variables):
    assert np.array_equal(real.spectrum, variables["calibResult"]["Rx_fft"].T)
    assert np.sum(real.peak != variables["calibResult"]["PeakValMat"]) == 4
    assert (real.slope_hz_per_s, real.sample_rate_hz) == pytest.approx((78.986e12, 8e6))


def test_no_damaged_byte_crashes_the_reader(tmp_path):
    """Some of these make scipy's reader allocate gigabytes or end the process."""
    path = tmp_path / "a.mat"
    rfradar.ChannelCalibration(
        np.full((2, 2), 400), np.ones((2, 2), complex), 79e12, 8e6, 256
    ).save(path)
    whole, refused = path.read_bytes(), 0
    for offset in range(120, len(whole)):
        for ending in (b"", b"\x7f" + whole[offset + 1 :], b"\0" + whole[offset + 1 :]):
            path.write_bytes(whole[:offset] + ending)
            try:
                assert rfradar.load_calibration(path, 256).peak.shape == (2, 2)
                assert ending, "a truncated file was accepted"
            except InputError:
                refused += 1
    assert refused > len(whole)


def test_a_file_that_unpacks_to_too_much_is_refused(tmp_path):
    savemat(tmp_path / "a.mat", {"x": np.zeros(130 << 20, np.uint8)}, do_compression=True)
    with pytest.raises(InputError, match="unpacks to"):
        rfradar.load_calibration(tmp_path / "a.mat", 256)
