import subprocess
import sys

import numpy as np

from rfcapture import TakeRequest, fetch_takes, protocol, record_take
from rfrig import wiring
from rfsync import SteadyUnixClock
from tests.capture.rigs import during, frames_seen, report, thread_rig, wait_until
from tools.benchmarks.capture_rigs import (
    RFCAPTURE,
    Daemon,
    decoded_frames,
    edit_rig,
    replay_study,
    running,
    truth,
)


def test_a_killed_and_rebooted_node_loses_under_half_a_second(run, tmp_path, monkeypatch):
    study, rendering = replay_study(tmp_path, 1, 1)
    study = edit_rig(study, lambda rig: rig["radars"]["horizontal"].update(node="cam00"))
    daemon, killed_ns = Daemon(study, "cam00", rendering), []

    def kill(take):
        wait_until(lambda: frames_seen(take, "cam00") > 8)
        killed_ns.append(SteadyUnixClock().now_ns())
        daemon.kill()
        monkeypatch.setattr(protocol, "PATIENCE_S", 0.2)
        take.stop()

    with running(study, {"cam00": daemon}) as study:
        outcome = record_take(study, TakeRequest("lab1"), during(kill))
        assert outcome.health.verdict == "damaged" and study.takes() == []
        # While the node is away the take is closed without it, and nothing is given up.
        assert "missing" in run("rfcapture recover", cwd=study.root, exit_code=1).output
        monkeypatch.undo()
        # A simulated node's clock follows from its folder's name, so this one is as after a reboot.
        daemon.folder = daemon.folder.rename(daemon.folder.with_name("rebooted"))
        daemon.start(), daemon.ready()
        health = report(run("rfcapture recover --json", cwd=study.root))
    (take,) = study.takes()
    assert decoded_frames(take) == {name: len(stream) for name, stream in take.streams.items()}
    assert health["streams"]["horizontal"]["estimated"] and not take.cameras["cam00"].estimated
    for stream in take.streams.values():
        assert take.start_ns - 1e9 < stream.time_ns[0] < killed_ns[0] - 5e8 < stream.time_ns[-1]


def test_remote_nodes_record_on_when_the_coordinator_is_killed(run, tmp_path):
    with thread_rig(tmp_path, cameras=1) as rig:
        with subprocess.Popen(
            [RFCAPTURE, "record", "--scene", "a", "--seconds", "90"], cwd=rig.study.root
        ) as process:
            wait_until(lambda: list(tmp_path.glob("hosts/**/frames.bin")))
            process.kill()
        killed_ns = SteadyUnixClock().now_ns()
        refusal = run("rfcapture record --scene a --seconds 1", cwd=rig.study.root, exit_code=1)
        assert "rfcapture recover" in refusal.output
        log = rig.held("cam00")[0] / "frames.bin"
        size = log.stat().st_size
        wait_until(lambda: log.stat().st_size > size + 48)
        assert "coordinator: it ended" in run("rfcapture recover", cwd=rig.study.root).output
        (take,) = rig.study.takes()
        assert take.end_ns == take.cameras["cam00"].time_ns[-1] > killed_ns
        assert decoded_frames(take) == {"cam00": len(take.cameras["cam00"])}
        assert fetch_takes(rig.study, recover=True).takes == []


def test_local_nodes_stop_in_good_order_when_the_coordinator_is_killed(tmp_path):
    study, rendering = replay_study(tmp_path, 1, 0)
    script = (
        "import sys, rfcapture as r; "
        "r.record_take(r.Study.find(), r.TakeRequest('a'), launcher=sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, *wiring.replaying(rendering)]
    with subprocess.Popen(command, cwd=study.root) as process:
        wait_until(lambda: list(study.nodes_dir.glob("**/frames.bin")))
        process.kill()
    assert wiring.fetch(study, recover=True).problems == []
    stream = study.takes()[0].cameras["cam00"]
    error_ns = np.abs(stream.time_ns - truth(rendering, "cam00")["time_ns"])
    assert np.all(error_ns <= stream.error_ns)
