"""What the devices' own sources and logs say, and a lab meets on its first day."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import rfradar
from rfcapture import TakeRequest, create_study, record_take
from rfcapture.chirp_files import BOARDS, single_chip_config
from rfcapture.coordinator.readiness import plan_take
from rfcapture.devices import CameraConfig
from rfcapture.drivers.camera.picamera import PiCamera
from rfcapture.drivers.single_chip.driver import SingleChipDriver
from rfcapture.streamfiles import read_frames
from rfcore.errors import RigError
from rfrig.emulators import Faults, make_driver, picamera
from rfrig.emulators.faults import CascadeTimings
from rfrig.emulators.sensor import Sensor
from rfrig.sim.bulk import Plan, simulate
from rfrig.wiring import replaying
from tests.capture.drivers import takes
from tools.benchmarks.capture_rigs import replay_study


def test_a_cascade_as_slow_as_a_real_one_has_its_take_from_the_first_second(tmp_path):
    study, rendering = replay_study(tmp_path, 0, 1)
    CascadeTimings().save(rendering)
    Faults(dropped_frames=0).save(rendering, "horizontal")
    outcome = record_take(study, TakeRequest("lab1", 1), launcher=replaying(rendering))
    time_ns, take = outcome.take.radars["horizontal"].time_ns, outcome.take
    assert outcome.health.verdict != "damaged" and not outcome.health.faults
    assert ((time_ns >= take.start_ns) & (time_ns < take.start_ns + 950_000_000)).sum() >= 19


def test_a_power_cycled_cascade_is_set_up_again_by_check(tmp_path):
    device, rendering = takes.cascade(tmp_path)
    with closing(make_driver(device, rendering)) as driver:
        driver.prepare(1)
        driver.shell.power_cycle()
        driver.prepare(1)
        assert not takes.record(driver, tmp_path / "take", 0.3).faults


def test_a_set_up_that_an_old_cython_swallows_is_named(tmp_path):
    device, rendering = takes.cascade(tmp_path)
    Faults(failed_setups=1, old_cython=True).save(rendering, "radar")
    with closing(make_driver(device, rendering)) as d, pytest.raises(RigError, match="Cython 3"):
        d.prepare(1)


def with_config(device, text):
    return replace(device, config_text=text)


@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("points", [False, True])
def test_each_board_has_a_chirp_file_that_its_firmware_takes(tmp_path, board, points):
    (path := tmp_path / "a.cfg").write_text(text := single_chip_config(board, points))
    profile = rfradar.load_profile(path, board)
    assert not profile.problems()
    assert profile.chirps == (2 if "1642" in board else 3)
    assert (profile.start_hz > 70e9) == ("6843" not in board)
    changes = {"board": board, "transmitters": profile.transmitters, "loops": 4}
    device, rendering = takes.radar(tmp_path, "iwr6843isk.cfg", "dca1000", **changes)
    with closing(make_driver(with_config(device, text), rendering)) as driver:
        assert not driver.prepare(1).problems


def test_a_cube_too_large_for_the_chip_fails_check(tmp_path):
    device, rendering = takes.single_chip(tmp_path)
    text = device.config_text.replace("frameCfg 0 2 64", "frameCfg 0 2 255")
    with closing(make_driver(with_config(device, text), rendering)) as driver:
        with pytest.raises(RigError, match="refused `sensorStart`: Error -1"):
            driver.prepare(1)
        driver.profile = replace(driver.profile, loops=256)
        assert "1,536 KiB" in SingleChipDriver.prepare(driver, 1).problems[0]


def test_a_halted_firmware_is_reset_through_the_card(tmp_path):
    device, rendering = takes.single_chip(tmp_path)
    with closing(make_driver(device, rendering)) as driver:
        driver.prepare(1)
        driver.device = with_config(
            device, device.config_text.replace("lowPower 0 0", "lowPower 0 1")
        )
        assert not driver.prepare(1).problems
        assert [request[2] for request in driver.radar.card.requests].count(0x02) == 1


def test_without_a_card_the_firmware_s_own_words_are_quoted(tmp_path):
    device, rendering = takes.radar(tmp_path, "iwr6843isk-points.cfg", "uart", frame_period_s=0.02)
    with closing(make_driver(device, rendering)) as driver:
        driver.prepare(1)
        driver.device = with_config(device, device.config_text.replace("adcCfg 2 1", "adcCfg 2 2"))
        with pytest.raises(RigError, match=r"`sensorStart`.*mmw_cli.c, line 288.*reset button"):
            driver.prepare(1)


def test_points_keep_their_times_when_bytes_are_lost(tmp_path):
    device, rendering = takes.radar(tmp_path, "iwr6843isk-points.cfg", "uart", frame_period_s=0.04)
    Faults(lost_packets=0.2, late_stamps=0.1).save(rendering, "radar")
    with closing(make_driver(device, rendering)) as driver:
        driver.prepare(1)
        stream = takes.record(driver, tmp_path / "take", 1.5)
    true_ns = takes.truth(rendering, "radar")["time_ns"]
    numbers = read_frames(stream.folder)["counter"]
    assert 20 < len(true_ns) <= len(numbers) + 1 and (np.diff(numbers) > 1).sum() > 2
    assert np.abs(takes.errors_ms(stream.folder, true_ns[: len(numbers)])).max() < 20


def test_a_pi_5_s_encoder_is_told_the_rate(tmp_path, monkeypatch):
    _, rendering = takes.camera(tmp_path, driver="picamera2")
    encoders = []
    monkeypatch.setattr(picamera._Camera, "start_encoder", lambda _, e, output: encoders.append(e))
    config = CameraConfig(node="n", driver="picamera2", width=1280, height=720, fps=10)
    with PiCamera(config, lambda: picamera.picamera2(Sensor(rendering, "cam", 25))).run():
        assert encoders[0].frame_bits == 1280 * 720 / 2


def test_one_real_problem_brings_no_false_ones(tmp_path, run):
    study = create_study(tmp_path, "two-chips", simulated=True, cameras=1)
    study.rig.radars["vertical"].config.write_text("frameCfg 0 2")
    problems = json.loads(run("rfcapture check --json", cwd=tmp_path, exit_code=1).stdout)[
        "problems"
    ]
    assert [problem.split(":")[0] for problem in problems] == ["vertical"]


def test_two_chips_share_a_band_unless_their_slopes_are_alike(tmp_path):
    study = create_study(tmp_path, "two-chips", simulated=True, cameras=0)
    plan = plan_take(study)
    assert not plan.problems and max(p.range_bin_m for p in plan.profiles.values()) < 0.051
    (take,) = simulate(study, Plan(seconds=1, true_labels=True, effects=["none"]))
    assert 0.02 < take.radars["vertical"].open().interfered_share < 0.3
    first, second = (radar.config for radar in study.rig.radars.values())
    second.write_text(first.read_text())
    assert "same slope" in plan_take(study).problems[0]
