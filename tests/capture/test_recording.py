import json
import os
import pty
import select
import shutil
import signal
import subprocess

import numpy as np
import pytest

from rfcapture import Study, TakeRequest, create_study, record_take
from rfcapture.protocol import BusyError
from rfcore.files import file_sha256
from rfrig.sim.truth import Truth, truth_path
from tests.capture.rigs import during, report, thread_rig, wait_until
from tools.benchmarks.capture_rigs import RFCAPTURE, decoded_frames, edit_rig, truth


@pytest.fixture
def rig(tmp_path):
    with thread_rig(tmp_path) as rig:
        yield rig


def digests(folder):
    return {path: file_sha256(path) for path in folder.rglob("*") if path.is_file()}


def test_the_simulated_rig_records_true_times_and_holds_one_copy(run, tmp_path):
    study = create_study(tmp_path / "étude 1", simulated=True, cameras=1, profile="one-loop")
    run("rfcapture record --scene lab1 --seconds 1.5 --subject s1 --no-fetch", cwd=study.root)
    assert "rfcapture fetch" in run("rfcapture list", cwd=study.root).output
    assert study.takes() == []
    run("rfcapture fetch", cwd=study.root)
    (take,) = study.takes()
    assert (take.subject, take.simulated, take.end_ns - take.start_ns) == ("s1", True, 1.5e9)
    assert decoded_frames(take) == {name: len(stream) for name, stream in take.streams.items()}
    true_ns = Truth.load(truth_path(study, take)).time_ns
    for name, limit_ns in {"cam00": 1e6, "horizontal": 1e7, "vertical": 1e7}.items():
        stream = take.streams[name]
        error_ns = np.abs(stream.time_ns - true_ns[name])
        assert np.all(error_ns <= stream.error_ns)
        assert error_ns.max() < limit_ns
    assert not list(study.nodes_dir.glob("*/takes/*")) and not list(study.root.glob(".rendering*"))


def test_the_same_scene_twice_overwrites_nothing(run, rig):
    line = "rfcapture record --scene lab1 --seconds 0.6 --activity walk --tag t --json"
    assert report(run(line, cwd=rig.study.root))["verdict"] == "clean"
    before = digests(rig.study.recordings_dir / "lab1" / "0001")
    run(line, cwd=rig.study.root)
    first, second = rig.study.takes()
    assert (second.id, second.tags, second.activities[0].name) == ("lab1/0002", ("t",), "walk")
    assert digests(first.path) == before
    assert len(second.cameras["cam01"]) == len(truth(rig.rendering, "cam01")["time_ns"])
    assert rig.held("cam00") == []
    stored = b"".join(path.read_bytes() for path in digests(rig.study.recordings_dir))
    keys = json.loads((rig.study.root / "rig.key").read_text())
    assert not any(key.encode() in stored for key in keys.values())


def test_a_second_coordinator_is_refused(rig, tmp_path):
    elsewhere = Study(shutil.copytree(rig.study.root, tmp_path / "elsewhere"))

    def intrude(running):
        for study, message in [(rig.study, "Another rfcapture"), (elsewhere, "in use by")]:
            with pytest.raises(BusyError, match=message):
                record_take(study, TakeRequest("lab1", 1))
        running.stop()

    outcome = record_take(rig.study, TakeRequest("lab1"), during(intrude))
    assert outcome.health.verdict == "clean"
    assert (len(rig.study.take_folders()), elsewhere.take_folders()) == (1, [])


def test_a_board_take_leaves_the_radars_off(run, tmp_path):
    with thread_rig(tmp_path, cameras=1) as rig:
        radar = {"node": "off", "config": "missing.toml"}
        edit_rig(
            rig.study, lambda r: (r["radars"].update(r=radar), r["nodes"].update(off={"host": ""}))
        )
        run("rfcapture record --scene lab1 --board --seconds 0.5", cwd=rig.study.root)
    (take,) = rig.study.takes(board=True)
    assert list(take.streams) == ["cam00"]


def test_keys_mark_activities_under_a_live_table(rig):
    master, terminal = pty.openpty()
    screen = bytearray()

    def shown_since():
        return os.read(master, 1 << 16) if select.select([master], [], [], 0)[0] else b""

    def see(text):
        screen.clear()
        wait_until(lambda: screen.extend(shown_since()) or text in screen)

    command = [RFCAPTURE, "record", "--scene", "[b]x", "--activity", "walk", "--activity", "sit"]
    command += ["--seconds", "90"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(
        command, cwd=rig.study.root, stdin=terminal, stderr=terminal, env=environment
    ) as process:
        see(b" Hz")
        for key, shown in [(b" ", b"activity: walk"), (b"2", b"activity: sit")]:
            os.write(master, key)
            see(shown)
        assert b"[b]x/0001" in screen
        os.write(master, b"q")
    os.close(master), os.close(terminal)
    assert process.returncode == 0
    (take,) = rig.study.takes()
    walk, sit = take.activities
    assert (walk.name, sit.name) == ("walk", "sit")
    assert take.start_ns < walk.start_ns < walk.end_ns == sit.start_ns < sit.end_ns == take.end_ns
    assert take.end_ns - take.start_ns < 80e9


def test_ctrl_c_ends_a_take_in_good_order(rig):
    command = [RFCAPTURE, "record", "--scene", "lab1", "--seconds", "90"]
    with subprocess.Popen(command, cwd=rig.study.root, stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: len(list(rig.rendering.parent.glob("hosts/**/frames.bin"))) == 2)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    (take,) = rig.study.takes()
    assert list(take.cameras) == ["cam00", "cam01"] and take.end_ns - take.start_ns < 80e9
