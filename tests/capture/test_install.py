import json
import os
import shlex
import subprocess
import tarfile
from configparser import ConfigParser

import pytest

from rfcapture import TakeRequest, create_study, record_take
from tools.benchmarks import capture_rigs
from tools.benchmarks.capture_rigs import Daemon, decoded_frames, edit_rig, with_hosts

# Stand-ins for the programs that would change this machine; each notes how it was called.
NOTING = '#!/bin/sh\necho "${0##*/} $*" >> "$CALLS"\n'
STAND_INS = {
    "ssh": 'case $4 in *down) echo "no route" >&2; exit 255;; esac\nDESTDIR=$HOSTS/$4 sh -c "$5"',
    "id": "echo 1000",
    "sudo": """
        if [ "$1" = -n ]; then shift; [ "${DESTDIR##*/}" = 127.0.0.2 ] && exec "$@"; exit 1; fi
        IFS= read -r typed; [ "$typed" = " it's \\\\ secret" ] || exit 1; shift 3; "$@"
    """,
    "python3": """
        case $1 in -V) echo Python 3.10.12;; -c) [ "${DESTDIR##*/}" != old ];;
        *) mkdir -p "$4/bin" && cp "${0%/*}/sysctl" "$4/bin/python";; esac
    """,
    **dict.fromkeys(["apt-get", "systemctl", "sysctl", "usermod"], ""),
}


def test_the_recipe_reaches_every_host_and_names_those_that_fail(run, tmp_path, monkeypatch):
    study = create_study(tmp_path / "study", cameras=2)
    hosts = {name: (f"127.0.0.{n}", 7000) for n, name in enumerate(study.rig.nodes, 2)}

    def log_in(rig):
        for name, login in {"vertical": "down", "cam00": "me@pi", "cam01": "old"}.items():
            rig["nodes"][name]["login"] = login

    edit_rig(with_hosts(study, hosts), log_in)
    asked = []
    monkeypatch.setattr("click.prompt", lambda text, **_: asked.append(text) or " it's \\ secret")
    monkeypatch.setattr("rfrig.install.ANSWER_S", 0)
    (tmp_path / "bin").mkdir()
    for name, script in STAND_INS.items():
        (tmp_path / "bin" / name).write_text(NOTING + script)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    monkeypatch.setenv("HOSTS", str(tmp_path / "hosts"))
    monkeypatch.setenv("SUDO_USER", str(os.getuid()))
    output = run("rfcapture install", cwd=study.root, exit_code=1).output
    assert asked == ["sudo's password on cam00, cam01"]
    assert "vertical: no route" in output and "cam01: It has Python 3.10.12" in output
    assert "Installed 0 of 4" in output and output.count("installed, but silent") == 2
    calls, pi = (tmp_path / "calls").read_text(), tmp_path / "hosts" / "me@pi"
    assert calls.count("python3-picamera2") == 1 and calls.count("restart rfrig-node") == 2
    unit = ConfigParser()
    unit.read(pi / "etc/systemd/system/rfrig-node.service")
    _, start, _, _, key, *_, port = shlex.split(unit["Service"]["ExecStart"])
    assert (port, os.stat(key).st_mode & 0o777) == ("7000", 0o600)  # noqa: PTH116
    assert start == str(pi / "opt/rfrig/lib/start.py")
    secret = json.loads((study.root / "rig.key").read_text())["coordinator_secret"]
    assert "KillMode" not in unit["Service"] and "secret" not in calls
    assert secret not in calls + (pi / "opt/rfrig/node.key").read_text()


def test_the_installed_node_records_on_numpy_1_24_with_only_what_it_needs(run, tmp_path):
    if not (python := os.environ.get("RFRIG_NODE_PYTHON")):
        pytest.skip("set RFRIG_NODE_PYTHON to a Python with numpy 1.24 and a node's requirements")
    probe = "import numpy, importlib.util as u; print(numpy.__version__, u.find_spec('scipy'))"
    version, scipy = subprocess.check_output([python, "-c", probe], text=True).split(maxsplit=1)
    assert version.startswith("1.24.") and scipy == "None\n"
    study, rendering = capture_rigs.replay_study(tmp_path, 1, 1)
    study = edit_rig(study, lambda rig: rig["radars"]["horizontal"].update(node="cam00"))
    study = with_hosts(study, {"cam00": ("127.0.0.1", 1)})
    run("rfcapture install -o", tmp_path, cwd=study.root)
    with tarfile.open(tmp_path / "cam00.tar.gz") as archive:
        archive.extractall(tmp_path / "host", filter="data")
    lib = tmp_path / "host" / "lib"
    program = ["env", f"PYTHONPATH={lib}", python, str(lib / "start.py")]
    daemon = Daemon(study, "cam00", rendering, program=program, key=lib.parent / "node.key")
    with capture_rigs.running(study, {"cam00": daemon}) as study:
        outcome = record_take(study, TakeRequest("lab1", 1))
    assert outcome.health.faults == []
    assert min(decoded_frames(outcome.take)[name] for name in ("cam00", "horizontal")) >= 5
