"""The simulator against formulas and OpenCV, since every other test trusts it."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rfradar
from rfcore import skeleton
from rfcore.errors import InputError
from rfrig.sim import board, echo, mannequin, motion, paths, people, studio
from rfrig.sim.gait import GAITS, walk
from rfrig.sim.lens import Lens

QUIET = {"furniture": 0, "noise_counts": 0.0, "channel_error_rad": 0.0}


@pytest.fixture(scope="module")
def lens():
    return Lens(studio.camera_ring({"cam": (1280, 720)})[0])


@pytest.fixture(scope="module")
def profile():
    return rfradar.load_profile(rfradar.PROFILES_DIR / "cascade-light-77.toml")


def as_complex(frame):
    return frame[..., 0] + 1j * frame[..., 1]


@settings(max_examples=15)
@given(st.sampled_from(sorted(GAITS)), st.integers(0, 1000))
def test_a_walker_keeps_their_bones_stays_in_the_area_and_faces_forward(gait, seed):
    body = people.Body.of(str(seed))
    pose = people.walker(body, 12, np.random.default_rng(seed), gait).motion.position_m
    for a, b in skeleton.LIMB_BONES:
        assert np.ptp(np.linalg.norm(pose[:, a] - pose[:, b], axis=1)) < 1e-6
    assert pose[..., 2].min() > 0.05
    assert np.linalg.norm(pose[:, skeleton.NECK, :2], axis=1).max() < motion.AREA_RADIUS_M + 0.6
    forward = np.cross([0, 0, 1], pose[:, skeleton.R_HIP] - pose[:, skeleton.L_HIP])
    step = np.gradient(pose[:, skeleton.R_HIP] + pose[:, skeleton.L_HIP], axis=0)
    assert ((forward * step).sum(axis=1) > 0).all()


def test_feet_rest_on_the_floor_and_a_limp_shortens_one_stance():
    def resting_share(gait):
        pose = walk(paths.oval(20, 0.8, 3, 3), GAITS[gait]).position_m
        moved_m = np.linalg.norm(np.diff(pose, axis=0), axis=-1)
        return (moved_m[:, [skeleton.R_ANKLE, skeleton.L_ANKLE]] < 0.002).mean(axis=0)

    right, left = resting_share("slow")
    assert right == pytest.approx(left, abs=0.03)
    assert 0.35 < right < 0.6
    right, left = resting_share("limping")
    assert right < 0.75 * left


def test_chained_clips_never_jump_and_stay_near_the_middle(data):
    clips = [motion.load_clip(path) for path in sorted(data.glob("motion/train/*_walk*.npz"))]
    pose = motion.chain(clips, 30, np.random.default_rng(1)).position_m
    assert len(pose) >= 30 * motion.RATE_HZ
    assert np.linalg.norm(np.diff(pose, axis=0), axis=-1).max() * motion.RATE_HZ < 9
    assert np.linalg.norm(pose[:, skeleton.NECK, :2], axis=1).max() < 3.2


def test_a_clip_in_millimetres_is_refused(tmp_path):
    np.savez(tmp_path / "clip.npz", keypoints=np.full((90, 14, 3), 900.0), rate=60.0)
    with pytest.raises(InputError, match="not in metres"):
        motion.load_clip(tmp_path / "clip.npz")


def test_board_corners_are_found_where_the_lens_projects_them(lens):
    paper = board.Print.charuco(6, 4, 0.2, 0.15, "4X4_50")
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    pattern = cv2.aruco.CharucoBoard((6, 4), 0.2, 0.15, markers)
    corners_m = (pattern.getChessboardCorners() - [0.6, 0.4, 0]) * [1, -1, 1]
    for time_s in (7.5, 20):
        world_from_board = board.waved(time_s, 20)
        image = board.draw(lens, paper, world_from_board)
        found, ids, *_ = cv2.aruco.CharucoDetector(pattern).detectBoard(image)
        expected, _ = lens.project(world_from_board.apply(corners_m[ids.ravel()]))
        assert len(ids) == 15
        assert np.abs(found.reshape(-1, 2) - expected).mean() < 0.1
    assert np.allclose(world_from_board.apply(corners_m), corners_m)


def test_the_mannequin_covers_its_keypoints_and_little_else(lens):
    person = people.walker(people.Body(), 3, np.random.default_rng(0))
    image = mannequin.draw(lens, mannequin.spheres([person], np.array([2.0])), 0)
    drawn = np.abs(image.astype(int) - lens.room).max(axis=-1) > 10
    x, y = np.rint(lens.project(person.motion.at(2.0))[0]).astype(int).T
    assert drawn[y, x].all()
    assert drawn.sum() < 1.3 * np.ptp(y) * (np.ptp(x) + 40)


def test_a_reflector_gives_the_wave_of_its_true_path_lengths(profile):
    world_from_array = studio.mounting([0.3, -3, 1], [0.2, 0, 1])
    point_m = np.array([1.0, 0.5, 1.4])
    frames = [
        next(echo.Radar(profile, world_from_array, room).frames([], np.zeros(1)))
        for room in (echo.Room(**QUIET, reflectors=((*point_m, 900.0),)), echo.Room(**QUIET))
    ]
    signal = as_complex(frames[0][0]) - as_complex(frames[1][0])
    tx_m, rx_m = (
        np.linalg.norm(point_m - world_from_array.apply(antennas_m), axis=1)
        for antennas_m in (profile.tx_position_m, profile.rx_position_m)
    )
    time_s = profile.adc_start_s + np.arange(profile.samples) / profile.sample_rate_hz
    frequency_hz = profile.start_hz + profile.slope_hz_per_s * time_s
    cycles = frequency_hz[:, None] * (tx_m[:, None, None] + rx_m) / 299_792_458
    assert np.abs(np.angle(signal * np.exp(-2j * np.pi * cycles))).max() < 0.002


def test_a_receding_body_shows_its_range_and_a_positive_doppler_shift(profile):
    standing_m = people.walker(people.Body(), 1, np.random.default_rng(0)).motion.centred().at(0.5)
    gliding_m = standing_m + (motion.sample_times(1)[:, None, None] - 0.5) * [0, 0.6, 0]
    person = people.Person(people.Body(), motion.Motion(gliding_m))
    radar = echo.Radar(profile, studio.mounting([0, -3.6, 1], [1, 0, 0]), echo.Room(**QUIET))
    with_body, empty = (next(radar.frames(who, np.array([0.5]))) for who in ([person], []))
    spectrum = np.fft.fft(as_complex(with_body) - as_complex(empty), axis=2)
    range_bin = (np.abs(spectrum) ** 2).sum(axis=(0, 1, 3)).argmax()
    assert range_bin * profile.range_bin_m == pytest.approx(3.5, abs=0.2)
    turn_rad = np.angle((spectrum[1:] * spectrum[:-1].conj())[:, :, range_bin].sum())
    loop_s = 12 * (profile.idle_s + profile.ramp_end_s)
    assert turn_rad * 299_792_458 / 77.8e9 / (4 * np.pi * loop_s) == pytest.approx(0.6, abs=0.03)


def test_a_tape_measure_is_a_centimetre_and_half_a_degree_off():
    true = studio.true_mounting([0, -3.6, 1.05], [1, 0, 0])
    assert np.linalg.norm(true.translation_m - [0, -3.6, 1.05]) == pytest.approx(0.01)
    assert np.degrees(np.arccos(true.rotation[0, 0])) == pytest.approx(0.5)
    assert np.linalg.det(true.rotation) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_a_corridor_is_walked_from_end_to_end_and_never_left(seed):
    ends_m = np.array([[0.0, 1.0], [0.0, 7.0]])
    x, y = paths.to_and_fro(30, 1.0, np.random.default_rng(seed), ends_m).T
    assert np.abs(x).max() < 1.2  # the width of a turn
    assert (y.min(), y.max()) == pytest.approx((1.0, 7.0), abs=0.6)
