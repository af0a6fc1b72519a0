import json
import shutil
import socket
from dataclasses import replace

import pytest

from rfcapture import check_study, create_study, new_take, protocol
from rfcapture.coordinator import readiness
from rfcapture.node import daemon
from rfrig.emulators.camera import EmulatedCamera
from tests.capture.rigs import thread_rig
from tools.benchmarks.capture_rigs import edit_rig


@pytest.fixture
def rig(tmp_path):
    with thread_rig(tmp_path) as rig:
        yield rig


def test_limits_follow_from_the_waveform(run, tmp_path):
    study = create_study(tmp_path, cameras=0)  # hosts are empty, so nothing is contacted
    check = json.loads(run("rfcapture check --json", cwd=study.root, exit_code=1).stdout)
    radar = check["radars"]["horizontal"]
    assert radar["max_range_m"] == pytest.approx(31.2, abs=0.1)
    assert radar["max_velocity_m_per_s"] == pytest.approx(1.79, abs=0.02)
    assert radar["gb_per_minute"] == pytest.approx(16 * 12 * 256 * 16 * 4 * 20 * 60 / 1e9)
    assert all("host is empty" in problem for problem in check["problems"])


def test_all_problems_are_listed_at_once_and_nothing_is_recorded(run, rig, monkeypatch):
    root = rig.study.root
    with new_take(rig.study, "lab1", board=True) as draft:
        draft.stream("cam00", "camera", settings={"width": 1920}).set_frames([1])
    text = (root / "cascade-one-loop-77.toml").read_text()
    (root / "fast.toml").write_text(text.replace("numLoops = 1", "numLoops = 128"))
    prepare = EmulatedCamera.prepare
    hungry = {
        "bytes_per_s": 1e13,
        "links": {"USB bus 1": (3e7, 4e7)},
        "problems": ("small buffer",),
    }
    monkeypatch.setattr(EmulatedCamera, "prepare", lambda *a: replace(prepare(*a), **hungry))
    monkeypatch.setattr(readiness, "SETTLE_S", 0.2)
    monkeypatch.setattr(protocol, "PATIENCE_S", 2.0)
    with socket.socket() as closed, socket.socket(type=socket.SOCK_DGRAM) as silent:
        closed.bind(("127.0.0.1", 0)), silent.bind(("127.0.0.1", 0))

        def spoil(content):
            content["nodes"]["gone"] = {"host": "127.0.0.1", "port": closed.getsockname()[1]}
            content["radars"]["a"] = {"node": "gone", "config": "fast.toml"}
            content["radars"]["b"] = {"node": "gone", "config": "cascade-one-loop-77.toml"}
            content["cameras"]["cam01"]["node"] = "cam00"
            content["time"] = {"server": "127.0.0.1", "port": silent.getsockname()[1]}

        edit_rig(rig.study, spoil)
        output = run("rfcapture record --scene lab1", cwd=root, exit_code=1).output
    for part in (
        "node gone: 127.0.0.1",
        "a: the chirps take",
        "SSD",
        "a and b both sweep",
        "USB bus 1 carries 40.0 MB/s, and cam00, cam01 would send 60.0",
        "cam01: small buffer",
        "the time server does not answer",
        "GB free",
        "cam00: width is 64, and was 1920 in the board take lab1/0001",
    ):
        assert part in output
    assert len(rig.study.take_folders()) == 1


def test_a_ready_rig_and_one_whose_clocks_are_too_uncertain(run, rig, monkeypatch):
    assert "Ready for a take of 60 s" in run("rfcapture check", cwd=rig.study.root).output
    monkeypatch.setattr(readiness, "SETTLE_S", 0.3)
    study = edit_rig(rig.study, lambda content: content["time"].update(max_error_s=1e-9))
    assert "time.max_error_s" in check_study(study, 10).problems[0]


def test_a_node_of_another_version_kind_or_key(rig, tmp_path, monkeypatch):
    real = edit_rig(rig.study, lambda content: content.update(simulated=False))
    assert "its devices are simulated" in check_study(real, 10).problems[0]
    monkeypatch.setattr(daemon, "VERSION", "0.0.1")
    assert "runs rfrig 0.0.1" in check_study(real, 10).problems[0]
    shutil.copy(create_study(tmp_path / "other").root / "rig.key", real.root)
    monkeypatch.setattr(protocol, "PATIENCE_S", 0.5)
    assert "another key" in check_study(real, 10).problems[0]


def test_one_device_step_by_step(run, rig):
    assert (
        "ok      lock and stream"
        in run("rfcapture check --device cam00", cwd=rig.study.root).output
    )
    (rig.rendering / "cam01.mkv").unlink()
    assert "FAILED" in run("rfcapture check --device cam01", cwd=rig.study.root, exit_code=1).output
    assert "FAILED" in next(rig.study.reports_dir.glob("check-cam01-*.log")).read_text()
    assert (
        "mean 'cam01'"
        in run("rfcapture check --device cm01", cwd=rig.study.root, exit_code=2).output
    )


def test_the_simulated_rig_is_checked_on_a_rendering_that_does_not_stay(run, tmp_path):
    study = create_study(tmp_path, simulated=True, cameras=1, profile="one-loop")
    edit_rig(study, lambda content: content["radars"].pop("vertical"))
    assert "no velocity with one loop" in run("rfcapture check", cwd=tmp_path).output
    assert not list(tmp_path.glob(".rendering*"))
