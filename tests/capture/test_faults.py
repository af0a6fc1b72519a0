"""In each case the other streams go on, and the take is not reported as clean."""

import resource
import shutil
import time
from contextlib import closing

import numpy as np
import pytest

import rfradar
from rfcapture import TakeRequest, fetch_takes, protocol, record_take
from rfcapture.coordinator import recording
from rfcore.errors import RigError
from rfrig.emulators import Faults
from rfrig.emulators.camera import EmulatedCamera
from rfsync import SteadyUnixClock, TimeServer
from tests.capture.rigs import during, frames_seen, report, thread_rig, wait_until
from tools.benchmarks import capture_rigs
from tools.benchmarks.capture_network import TcpRelay
from tools.benchmarks.capture_rigs import decoded_frames, edit_rig, truth, with_hosts


@pytest.fixture
def rig(tmp_path):
    with thread_rig(tmp_path) as rig:
        yield rig


def until_fault(running):
    wait_until(lambda: running.manifest.faults)
    seen = frames_seen(running, "cam00")
    wait_until(lambda: frames_seen(running, "cam00") > seen)
    running.stop()


def test_an_unplugged_camera(run, rig):
    Faults(unplug_s=0.6).save(rig.rendering, "cam01")
    line = "rfcapture record --scene lab1 --seconds 2.2"
    health = report(run(line, "--json", cwd=rig.study.root, exit_code=1))
    assert health["verdict"] == "damaged" and health["streams"]["cam00"]["gaps"] == []
    gap = health["streams"]["cam01"]["gaps"][-1]
    assert (gap["start_s"], gap["end_s"]) == (pytest.approx(0.55, abs=0.06), 2.2)
    assert {fault["source"] for fault in health["faults"]} == {"cam01"}
    assert f"{gap['start_s']:.2f}-2.20" in run("rfcapture list lab1/1", cwd=rig.study.root).output


def test_a_disk_that_fills_up_stops_its_node_in_time(rig, monkeypatch):
    usage = shutil.disk_usage

    def fill(running):
        monkeypatch.setattr(
            shutil,
            "disk_usage",
            lambda p: usage(p)._replace(free=10**6) if "cam01" in str(p) else usage(p),
        )
        until_fault(running)

    outcome = record_take(rig.study, TakeRequest("lab1"), during(fill))
    (fault,) = outcome.health.faults
    assert (fault.source, outcome.health.verdict) == ("cam01", "damaged")
    assert "disk is full" in fault.message
    counts = decoded_frames(outcome.take)
    assert counts["cam00"] > counts["cam01"] == len(outcome.take.cameras["cam01"])


def test_a_disk_that_refuses_writes_keeps_what_it_has(tmp_path):
    study, rendering = capture_rigs.replay_study(tmp_path, 2, 0)
    daemons = {name: capture_rigs.Daemon(study, name, rendering) for name in study.rig.nodes}

    def refuse(running):
        size = next(daemons["cam01"].folder.rglob("video.mkv")).stat().st_size + 3000
        resource.prlimit(daemons["cam01"].process.pid, resource.RLIMIT_FSIZE, (size, size))
        until_fault(running)

    with capture_rigs.running(study, daemons) as study:
        outcome = record_take(study, TakeRequest("lab1"), during(refuse))
    assert (outcome.health.verdict, outcome.problems) == ("damaged", [])
    counts = decoded_frames(outcome.take)
    assert counts["cam00"] > counts["cam01"] == len(outcome.take.cameras["cam01"]) > 0


def test_a_partition_loses_no_frame_even_if_it_outlasts_the_take(rig, monkeypatch):
    with closing(TcpRelay(rig.addresses["cam01"])) as relay:
        study = with_hosts(rig.study, {"cam01": relay.address})

        def cut(running):
            monkeypatch.setattr(protocol, "PATIENCE_S", 2.0)
            relay.cut.set()

        outcome = record_take(study, TakeRequest("lab1", 1.5), during(cut))
        assert outcome.health.verdict == "damaged" and "node cam01" in outcome.problems[0]
        assert study.takes() == []
        monkeypatch.undo()
        relay.cut.clear()
        assert "rfcapture recover" in fetch_takes(study).problems[0]
        assert fetch_takes(study, recover=True).problems == []
    assert len(study.takes()[0].cameras["cam01"]) == len(truth(rig.rendering, "cam01")["time_ns"])


def test_a_take_closed_during_a_partition_is_still_stopped_and_completed(rig, monkeypatch):
    with closing(TcpRelay(rig.addresses["cam01"])) as relay:
        study = with_hosts(rig.study, {"cam01": relay.address})

        def cut(running):
            monkeypatch.setattr(protocol, "PATIENCE_S", 1.0)
            relay.cut.set()
            running.stop()

        record_take(study, TakeRequest("lab1"), during(cut))
        assert "node cam01" in fetch_takes(study, recover=True).problems[0]
        assert list(study.takes()[0].cameras) == ["cam00"]
        monkeypatch.undo()
        relay.cut.clear()
        assert fetch_takes(study, recover=True).problems == []
    assert list(study.takes()[0].cameras) == ["cam00", "cam01"]


def test_a_partition_that_heals_is_noted(rig, monkeypatch):
    monkeypatch.setattr(recording, "SILENCE_S", 1.9)
    with closing(TcpRelay(rig.addresses["cam01"])) as relay:

        def cut_for_a_while(running):
            relay.cut.set()
            time.sleep(1)
            relay.cut.clear()
            until_fault(running)

        study = with_hosts(rig.study, {"cam01": relay.address})
        health = record_take(study, TakeRequest("lab1"), during(cut_for_a_while)).health
    assert "out of contact" in health.faults[0].message and health.verdict == "usable"
    assert health.streams["cam01"].gaps == []


def test_a_time_server_that_falls_silent(rig):
    with closing(TimeServer(SteadyUnixClock())) as server:
        named = dict(zip(("server", "port"), server.address, strict=True))
        study = edit_rig(rig.study, lambda content: content["time"].update(named))
        take = record_take(study, TakeRequest("lab1", 2), during(lambda _: server.close())).take
    stream = take.cameras["cam00"]
    error_ns = np.abs(stream.time_ns - truth(rig.rendering, "cam00")["time_ns"])
    assert np.all(error_ns <= stream.error_ns) and error_ns.max() < 1e6


def test_a_device_that_fails_to_arm_calls_the_take_off(rig, monkeypatch):
    arm = EmulatedCamera.arm

    def failing(self, *arguments):
        if self.device.name == "cam01":
            raise RigError("no power")
        arm(self, *arguments)

    monkeypatch.setattr(EmulatedCamera, "arm", failing)
    with pytest.raises(RigError, match="cam01: no power"):
        record_take(rig.study, TakeRequest("lab1", 1))
    assert rig.study.take_folders() == rig.held("cam00") == rig.held("cam01") == []


def test_lost_late_and_repeated_radar_packets(rig):
    config = rfradar.PROFILES_DIR / "iwr6843isk.cfg"
    profile = rfradar.load_profile(config)
    entry = {"node": "cam01", "driver": "dca1000", "config": str(config)}
    study = edit_rig(rig.study, lambda content: content["radars"].update(chip=entry))
    sent = np.random.default_rng(0).integers(1, 99, (8, *profile.raw_shape), np.int16)
    np.save(rig.rendering / "chip.npy", sent)
    np.save(rig.rendering / "chip.time.npy", np.arange(8) * round(profile.frame_period_s * 1e9))
    shares = {"lost_packets": 0.002, "late_packets": 0.02, "repeated_packets": 0.02}
    Faults(**shares, last_packet_s=0.1).save(rig.rendering, "chip")
    outcome = record_take(study, TakeRequest("lab1", 1.5))
    chip, health = outcome.take.radars["chip"], outcome.health
    assert health.verdict != "clean" and health.streams["cam01"].gaps == []
    intact = (chip.open().raw(slice(None)) == sent[truth(rig.rendering, "chip")["frame"]]).all(
        axis=(1, 2, 3, 4, 5)
    )
    assert np.array_equal(chip.valid, intact) and intact.any() and not intact.all()
    for time_s in (chip.time_ns[~intact] - outcome.take.start_ns) / 1e9:
        assert any(
            gap.start_s - 0.1 <= time_s <= gap.end_s + 0.1 for gap in health.streams["chip"].gaps
        )
