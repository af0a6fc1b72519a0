"""One radar against the simulator's known mounting and clock."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rfcalib import RadarPlacement
from rfcalib.radars.clock import UndeterminedError
from rfcalib.radars.solve import CHECK_FRAMES, FIT_FRAMES, check_radar, place_radar
from rfcalib.radars.track import Labels
from rfrig.sim.motion import load_clip
from tools.benchmarks.walks import simulate_walk


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    @cache
    def seen(path, vertical=False, seconds=16, effects=()):
        walk = simulate_walk(tmp_path_factory.mktemp("walk"), path, vertical, 50, seconds, effects)
        return walk, walk.echoes(FIT_FRAMES)

    return seen


def known(walk):
    """The true mounting, as an earlier walk would have stated it."""
    return replace(walk.truth, time_offset_ns=0, source="walk", mapping_error_m=0.04)


def taped(walk, turn_deg=0.0):
    """A tape's reading, from before the radar was carried `turn_deg` round the room."""
    turn = Rotation.from_euler("z", turn_deg, degrees=True)
    axis = Rotation.from_rotvec([0.005] * 3).apply(walk.truth.axis)
    return RadarPlacement(turn.apply(walk.truth.position_m + 0.007), turn.apply(axis))


def retimed(walk, echoes, offset_s, claimed_s=0.005):
    time_s = echoes.time_s + walk.truth.time_offset_ns / 1e9 - offset_s
    return replace(echoes, time_s=time_s, clock_error_s=claimed_s)


@pytest.mark.parametrize("vertical", [False, True])
def test_a_walk_places_a_radar_within_its_stated_bounds(seen, vertical):
    walk, echoes = seen("wander", vertical)
    radar = place_radar(echoes, walk.labels).radar
    assert radar.axis @ walk.truth.axis > np.cos(np.radians(2.5))
    assert walk.mapping_error_m(radar) < radar.mapping_error_m < 0.05
    assert walk.clock_error_s(radar) < radar.time_error_ns / 1e9 < 0.02


def test_mirrored_echoes_give_the_opposite_sense(seen):
    walk, echoes = seen("wander", True)
    radar = place_radar(replace(echoes, cosine=-echoes.cosine), walk.labels).radar
    assert radar.axis @ walk.truth.axis < -0.99


def test_gaps_and_lost_keypoints_do_no_harm(seen):
    walk, echoes = seen("wander")
    position_m = walk.labels.position_m.copy()
    position_m[np.random.default_rng(0).random(position_m.shape[:3]) < 0.03] = np.nan
    kept = np.r_[:60, 85 : len(position_m)]
    radar = place_radar(echoes, Labels(walk.labels.time_ns[kept], position_m[kept])).radar
    assert walk.mapping_error_m(radar) < 0.03


def test_a_clock_seconds_off_is_found_and_one_beyond_the_search_is_refused(seen):
    walk, echoes = seen("wander")
    late = retimed(walk, echoes, -4.2)
    for located in (place_radar(late, walk.labels), check_radar(late, walk.labels, known(walk))):
        assert located.radar.time_offset_ns == pytest.approx(-4.2e9, abs=15e6)
    for offset_s in (19, 60):
        with pytest.raises(UndeterminedError):
            check_radar(retimed(walk, echoes, offset_s), walk.labels, known(walk))


@pytest.mark.parametrize("seconds", [2, 16])
def test_an_exact_clock_is_left_alone(seen, seconds):
    walk, echoes = seen("wander")
    exact = retimed(walk, echoes, 0, claimed_s=0)
    located = check_radar(exact[np.flatnonzero(exact.time_s < seconds)], walk.labels, taped(walk))
    assert located.radar.time_offset_ns == 0
    assert located.on_body > 0.8


def test_a_tape_is_a_prior_only_while_the_walk_agrees(seen):
    walk, echoes = seen("wander")
    aided = place_radar(echoes, walk.labels, taped(walk)).radar
    assert aided.source == "walk and tape"
    assert aided.position_m == pytest.approx(walk.truth.position_m, abs=0.03)
    stale = place_radar(echoes, walk.labels, taped(walk, turn_deg=6))
    assert walk.mapping_error_m(stale.radar) < 0.03
    assert "rig.toml, which was not used" in stale.note


@pytest.mark.parametrize(("path", "cause"), [("circle", "equally well"), ("line", "either side")])
def test_regular_walks_need_a_true_tape(seen, path, cause):
    walk, echoes = seen(path, True)
    with pytest.raises(UndeterminedError, match=cause):
        place_radar(echoes, walk.labels)
    timed, tape = retimed(walk, echoes, 0), taped(walk)
    assert walk.mapping_error_m(place_radar(timed, walk.labels, tape).radar) < 0.05
    for wrong in (taped(walk, turn_deg=25), replace(tape, axis=-tape.axis)):
        with pytest.raises(UndeterminedError, match=r"rig\.toml"):
            place_radar(timed, walk.labels, wrong)


def test_a_nudge_is_measured_and_a_larger_one_refused(seen):
    walk, echoes = seen("wander")
    radar = known(walk)

    def slid(metres):
        return replace(radar, position_m=radar.position_m + metres * radar.axis)

    assert check_radar(echoes, walk.labels, radar).moved_m < 0.025
    assert check_radar(echoes, walk.labels, slid(0.055)).moved_m == pytest.approx(0.055, abs=0.015)
    with pytest.raises(UndeterminedError, match=r"lie 1\d cm"):
        check_radar(echoes, walk.labels, slid(0.15))


def test_a_knock_in_mid_take_is_refused_with_its_time(seen):
    walk, echoes = seen("wander")
    knocked = replace(
        echoes, cosine=echoes.cosine + np.float32(0.03) * (echoes.time_s > 12)[:, None]
    )
    with pytest.raises(UndeterminedError, match=r"moved by 1\d cm at (11\.[5-9]|12\.[0-4]) s"):
        check_radar(knocked, walk.labels, known(walk))


def test_an_exercise_in_place_is_timed_but_places_nothing(seen, data):
    walk, echoes = seen(load_clip(data / "motion/train/14_24_wave.npz"), seconds=10)
    assert not walk.labels.is_walk
    for offset_s in (0, 2.5):
        located = check_radar(retimed(walk, echoes, offset_s), walk.labels, known(walk))
        assert located.radar.time_offset_ns == pytest.approx(offset_s * 1e9, abs=30e6)


def test_a_still_person_is_not_blamed_for_another_echo(seen):
    walk, echoes = seen("wander")
    still_m = np.repeat(walk.labels.position_m[:1], len(walk.labels.time_ns), axis=0)
    located = check_radar(echoes, Labels(walk.labels.time_ns, still_m), known(walk))
    assert located.on_body is None
    assert "not checked" in located.note


@pytest.mark.parametrize(
    "effects", [("fan", "curtain", "interference"), ("operator", "near-wall", "drift")]
)
def test_what_else_moves_does_not_misplace_a_radar(seen, effects):
    walk, echoes = seen("wander", effects=effects)
    located = place_radar(echoes, walk.labels)
    assert walk.mapping_error_m(located.radar) < 0.04
    assert not located.scale_error
    assert check_radar(retimed(walk, echoes, 0), walk.labels, known(walk)).moved_m < 0.04


def test_an_exercise_is_checked_beside_a_fan_and_keeps_its_clock(seen):
    walk, _ = seen("exercise", seconds=8, effects=("fan", "operator"))
    echoes = retimed(walk, walk.echoes(CHECK_FRAMES, expected=known(walk)), 0)
    located = check_radar(echoes, walk.labels, known(walk))
    assert (located.on_body > 0.8, abs(located.radar.time_offset_ns) < 5e6) == (True, True)


def test_a_later_repeat_of_a_wave_does_not_overrule_an_exact_clock(tmp_path):
    effects = "fan", "drift", "interference"
    walk = simulate_walk(tmp_path, "wave", False, 7010, 10, effects=sorted(effects))
    echoes = retimed(walk, walk.echoes(CHECK_FRAMES, expected=known(walk)), 0)
    echoes = replace(echoes, clock_error_s=0.005)
    assert abs(check_radar(echoes, walk.labels, known(walk)).radar.time_offset_ns) < 30e6


@pytest.mark.parametrize("scale", [0.95, 1.05])
def test_labels_of_a_mismeasured_board_are_caught(seen, scale):
    walk, echoes = seen("wander")
    labels = replace(walk.labels, position_m=scale * walk.labels.position_m)
    assert place_radar(echoes, labels).scale_error == pytest.approx(1 / scale - 1, abs=0.015)
