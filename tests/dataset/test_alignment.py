"""Raw frames to samples, against times and positions that are known by formula."""

import re
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rfcapture
import rfdataset
import rfradar
from rfcore.errors import InputError
from rfdataset import Grid, SplitRules
from rfdataset.preprocessing import RadarFrames, pair_frames, sample_heatmaps
from rfdataset.products.contents import Contents
from rfdataset.products.cubes import Cubes
from rfdataset.products.heatmaps import Heatmaps
from rfdataset.splits.plan import SplitPlan
from rfdataset.writing.assembly import assembling
from rfdataset.writing.samples import (
    Offer,
    TakeSamples,
    frame_arrays,
    pairing_arrays,
    unknown_labels,
)
from rfdataset.writing.workers import Workers
from rfrig.sim.people import Body, seeded, walker
from rfrig.sim.truth import load_truth
from tests.calibration.radars.studies import record, small_study
from tests.dataset.studies import ORIGIN_NS, peak_m, point_frame, point_take


@st.composite
def radars(draw, seconds=40):
    period_ns = draw(st.sampled_from([20, 33.333, 40, 50, 100, 125])) * 1e6
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    number = np.arange(int(seconds * 1e9 / period_ns))
    kept = rng.random(len(number)) > draw(st.sampled_from([0, 0.02, 0.1]))
    gap = rng.integers(len(number))
    kept[gap : gap + draw(st.integers(0, 40))] = False
    number = number[kept]
    since_ns = rng.uniform(0, 2e9) + number * period_ns * (1 + rng.uniform(-1e-4, 1e-4))
    time_ns = ORIGIN_NS + (since_ns + rng.normal(0, 1e5, len(number))).astype(np.int64)
    return RadarFrames(time_ns, number, rng.random(len(number)) > 0.01, round(period_ns))


@given(radars(8), radars(8))
def test_a_sample_has_the_three_nearest_frames_or_does_not_exist(one, other):
    grid_ns = ORIGIN_NS + 10**8 * np.arange(-5, 110)
    pairing = pair_frames({"one": one, "other": other}, grid_ns)
    assert len(pairing.time_ns) + sum(pairing.dropped.values()) == len(grid_ns)
    for time_ns in grid_ns:
        expected = {}
        for name, radar in (("one", one), ("other", other)):
            distance = np.abs(radar.time_ns - time_ns) / radar.period_ns
            middle = int(distance.argmin())
            usable = set(radar.number[radar.valid])
            if distance[middle] <= 0.525 and usable >= set(radar.number[middle] + [-1, 0, 1]):
                expected[name] = [middle, middle + 1]
        rows = np.flatnonzero(pairing.time_ns == time_ns)
        found = [{name: f[row].tolist() for name, f in pairing.frames.items()} for row in rows]
        assert found == [expected] * (len(expected) == 2)


def tagged_take(number, radar, cubes):
    """Each stored value tells which raw frame it came from."""
    pairing = pair_frames({"r": radar})
    frames = pairing.frames["r"]
    offset_ns = radar.midpoint_ns(frames) - pairing.time_ns[:, None]
    samples = unknown_labels(len(frames)) | {"time_ns": pairing.time_ns}
    samples |= pairing_arrays("r", radar.number[frames], offset_ns, 0 * offset_ns)

    def heatmaps(numbers):
        return [
            np.array([[[number, number], [n - 1 + lag, n + lag]] for lag in (0, 1)])
            for n in numbers
        ]

    def cube_rows(numbers):
        return [np.array([[number, n]]) for n in numbers]

    offers = [Offer.of(Heatmaps(), "r", (2, 2, 2), heatmaps, number)]
    if cubes:
        steps = {"range": (0, 1), "doppler": (0, 1)}
        offers.append(Offer.of(Cubes(), "r", (1, 2), cube_rows, number, steps=steps))
    usable = frame_arrays("r", radar.number[radar.valid], radar.time_ns[radar.valid])
    radars = {"r": {"frame_period_s": radar.period_ns / 1e9}}
    return TakeSamples.of(samples, usable, offers, id=f"lab/{number}", scene="lab", radars=radars)


@settings(max_examples=25)
@given(
    st.lists(radars(), min_size=1, max_size=4),
    st.booleans(),
    st.sampled_from(["80/20", "70/10/20", "50/50"]),
    st.sampled_from(["auto", "block"]),
)
def test_no_stored_sample_is_mispaired_and_no_frame_feeds_two_splits(
    tmp_path_factory, streams, cubes, ratio, by
):
    path = tmp_path_factory.mktemp("property") / "d.zarr"
    takes = [tagged_take(number, radar, cubes) for number, radar in enumerate(streams)]
    with assembling(path, "test", Workers(1)) as assembly:
        assembly.run(
            takes,
            Contents.of(["heatmap", "cube"], Grid((0, 2), (0, 2), 1)),
            SplitPlan(),
            SplitRules(ratio, by),
        )
    data = rfdataset.open(path)
    found, fed = data.read(), {}
    for index, (take, split) in enumerate(zip(found["take"], found["split"], strict=True)):
        radar, maps = streams[take], found["heatmap_r"][index].astype(int)
        assert (maps[:, 0] == take).all()
        (first, middle), (_, last) = maps[:, 1]
        nearest = np.abs(radar.time_ns - found["time_ns"][index]).argmin()
        assert radar.number[nearest] == middle
        used = {first, middle, last}
        if cubes and radar.period_ns != statistics.mode(s.period_ns for s in streams):
            assert not found["trd_valid"][index].any()
        elif cubes:
            window, valid = middle + np.arange(-32, 32), found["trd_valid"][index]
            np.testing.assert_array_equal(valid, np.isin(window, radar.number[radar.valid]))
            assert found["trd_cube"][index][valid, 0].tolist() == [[take, n] for n in window[valid]]
            used |= set(window[valid])
        fed.setdefault(split, set()).update((take, frame) for frame in used)
    assert sum(map(len, fed.values())) == len(set().union(*fed.values()))
    assert len(fed) == len(ratio.split("/"))
    windows = data.read(data.windows(4), ["time_ns", "split", "take"])
    assert len(windows["take"])
    assert (np.diff(windows["time_ns"]) == 10**8).all()
    assert not np.diff(windows["split"]).any() and not np.diff(windows["take"]).any()
    assert rfdataset.verify(path).ok


def test_each_heatmap_shows_the_target_where_it_was_at_the_stated_time(tmp_path):
    study = rfcapture.create_study(tmp_path, simulated=True, cameras=0, profile="one-loop")
    numbers = np.delete(np.arange(60), [17, 40, 41])
    point_take(study, lambda s: np.array([-1.5 + s, 2 + 0.6 * s, 0]), numbers, phase_ns=13_000_000)
    rfdataset.build(study, "100/0", workers=1)
    data = rfdataset.open(study.dataset_path)
    found = data.read(fields=["heatmap_horizontal", "time_ns", "radars/horizontal/offset_ns"])
    tenths = (found["time_ns"] - ORIGIN_NS) // 10**8
    assert tenths.tolist() == [n for n in range(1, 30) if n not in (8, 9, 20, 21)]
    assert (found["radars/horizontal/offset_ns"] == [-12_000_000, 38_000_000]).all()
    seconds = tenths[:, None] / 10 + [-0.012, 0.038]
    expected_m = np.stack([2 + 0.6 * seconds, -1.5 + seconds], axis=-1)
    assert np.abs(peak_m(data, found["heatmap_horizontal"]) - expected_m).max() < 0.1
    assert data.attrs["takes"][0]["dropped"] == {"frame dropped by horizontal": 4}
    with pytest.raises(InputError, match="one loop has no Doppler axis"):
        data.read([0], ["trd_cube"])


def test_a_radar_mounted_upside_down_gives_the_same_heatmaps(tmp_path):
    study = rfcapture.create_study(tmp_path, simulated=True, cameras=0, profile="one-loop")
    turned = {
        name: radar.model_copy(update={"axis": tuple(-value for value in radar.axis)})
        for name, radar in study.rig.radars.items()
    }
    point_take(study, lambda s: np.array([1.02, 3 + s, 0]), range(9))
    rig = study.rig.model_copy(update={"radars": turned})
    point_take(study, lambda s: np.array([-1.02, 3 + s, 0]), range(9), scene="turned", rig=rig)
    rfdataset.build(study, "50/50", across_m=(-2, 3), workers=1)
    data = rfdataset.open(study.dataset_path)
    for field in data.heatmap_fields:
        assert np.abs(peak_m(data, data.read(fields=[field])[field])[..., 1] - 1.02).max() < 0.05
    assert data.attrs["takes"][1]["radars"]["vertical"]["axis"] == pytest.approx([0, 0, 1])


@pytest.mark.parametrize("amplitude", [32767, 1])
def test_full_scale_and_faint_targets_keep_their_strength(tmp_path, amplitude):
    profile = rfradar.load_profile(rfradar.PROFILES_DIR / "cascade-one-loop-77.toml")
    frame = point_frame(profile, np.array([0.025, 3.025, 0]), amplitude)
    rfradar.write_cascade(tmp_path, profile, [frame, -frame, frame], np.arange(3) * 50_000)
    capture = rfradar.open_capture(tmp_path, profile)
    (stored,) = sample_heatmaps(capture, np.array([[1, 2]]), Grid())
    batches = rfradar.heatmap_batches(capture, rfradar.Imager(profile))
    exact = np.concatenate([magnitudes for _, magnitudes in batches])
    assert stored.dtype == np.float16
    assert stored[:, 60, 100] == pytest.approx(20 * np.log10(2 * amplitude), abs=1.3)  # rounded ADC
    audible = exact > 1e-5  # far below what one count in one sample gives
    np.testing.assert_allclose(rfdataset.to_magnitude(stored)[audible], exact[audible], rtol=0.004)


def test_a_heatmap_is_the_same_whichever_others_are_computed_with_it(tmp_path):
    profile = rfradar.load_profile(rfradar.PROFILES_DIR / "cascade-light-77.toml")
    noise = np.random.default_rng(0).integers(-300, 300, (80, *profile.raw_shape), np.int16)
    rfradar.write_cascade(tmp_path, profile, noise, np.arange(80) * 50_000)
    capture, frames = rfradar.open_capture(tmp_path, profile), np.arange(1, 79).reshape(-1, 2)
    together = np.stack(list(sample_heatmaps(capture, frames, Grid())))
    for chosen in ([0], [38], [3, 4, 5], list(range(7, 39, 2)), list(range(1, 39))):
        apart = np.stack(list(sample_heatmaps(capture, frames[chosen], Grid())))
        np.testing.assert_array_equal(apart, together[chosen])


def test_a_10_hz_radars_labels_are_taken_when_its_heatmaps_are(tmp_path):
    study, rig = small_study(tmp_path)
    config = rig.radars["horizontal"].config
    config.write_text(re.sub(r"(framePeriodicity = )[\d.]+", r"\g<1>100", config.read_text()))
    take, _ = record(study, rig, [walker(Body(), 3, seeded(1))], 3)
    assert take.radars["horizontal"].period_ns == 10**8
    rfdataset.build(study, "100/0", cell_m=0.5, workers=1)
    data = rfdataset.open(study.dataset_path)
    found = data.read(fields=["pose", "time_ns", "pose_time_ns", "radars/horizontal/offset_ns"])
    heatmap_ns = found["time_ns"] + found["radars/horizontal/offset_ns"].sum(axis=1) // 2
    assert np.abs(found["pose_time_ns"] - heatmap_ns).max() < 2e6
    assert np.abs(heatmap_ns - found["time_ns"]).min() > 2e7
    true_m = data.takes[0].radar_from_world.rigid.apply(
        load_truth(study, take).poses_at(heatmap_ns)
    )
    assert np.linalg.norm(found["pose"] - true_m, axis=-1).mean() < 0.004


def test_exchanged_i_and_q_stop_a_build(tmp_path, monkeypatch):
    study, rig = small_study(tmp_path)
    write = rfradar.write_cascade
    monkeypatch.setattr(
        rfradar,
        "write_cascade",
        lambda at, profile, frames, us: write(at, profile, (f[..., ::-1] for f in frames), us),
    )
    record(study, rig, [walker(Body(), 3, seeded(1))], 3)
    with pytest.raises(InputError, match="--iq-order"):
        rfdataset.build(study, "100/0", cell_m=0.5, workers=1)
