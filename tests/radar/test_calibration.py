from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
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

MISPICKED = ([1, 6, 7, 9], [12, 12, 15, 15])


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


@given(st.integers(0, 7000))
def test_a_cut_file_is_refused(tmp_path_factory, length):
    path = tmp_path_factory.mktemp("fuzz") / "a.mat"
    tables = np.full((12, 16), 400), np.ones((12, 16), complex)
    rfradar.ChannelCalibration(*tables, 79e12, 8e6, 256).save(path)
    path.write_bytes(path.read_bytes()[: min(length, path.stat().st_size - 1)])
    with pytest.raises(InputError, match=r"a\.mat"):
        rfradar.load_calibration(path, 256)
