"""The cascade's copy and clock tie against what a board runs: dropbear and busybox.

Debian's dropbear-bin, busybox and libnss-wrapper are installed, or unpacked (with libtomcrypt1 and
libtommath1) into the folder that RFRIG_TEST_ROOT names. The server sees an account of its own.
"""

import os
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rfradar
from rfcapture.drivers.cascade.shell import SshShell
from rfcapture.drivers.cascade.transfer import move_capture
from rfcore.errors import RigError
from rfrig.emulators.board import BoardClocks
from rfrig.emulators.cascade import EmulatedCascade
from tests.capture.drivers import takes

ROOT = Path(os.environ.get("RFRIG_TEST_ROOT", "/")).absolute()


def find(pattern):
    if not (found := [*ROOT.glob(pattern), *ROOT.glob(f"usr/{pattern}")]) or not shutil.which(
        "ssh"
    ):
        pytest.skip(f"needs ssh, and {pattern} under {ROOT}; set RFRIG_TEST_ROOT")
    return found[0]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """A shell on a board whose folder is `home/work/board`, as the emulator's is."""
    home = tmp_path_factory.mktemp("board é")
    wrapper, tools = find("lib/*/libnss_wrapper.so"), home / "bin"
    tools.mkdir()
    for applet in ("sh", "dd", "md5sum", "ls", "rm", "df", "cat"):
        (tools / applet).symlink_to(find("bin/busybox"))
    journal = shlex.quote(str(home / "work" / "board" / "journal.txt"))
    (tools / "journalctl").write_text(f"#!/bin/sh\ncat {journal}\n")
    (tools / "journalctl").chmod(0o700)
    (home / "passwd").write_text(f"tda:x:{os.getuid()}:{os.getgid()}::{home}:/bin/sh\n")
    (home / "group").write_text(f"tda:x:{os.getgid()}:\n")
    environment = {
        "LD_LIBRARY_PATH": str(wrapper.parent),
        "LD_PRELOAD": str(wrapper),
        "NSS_WRAPPER_PASSWD": str(home / "passwd"),
        "NSS_WRAPPER_GROUP": str(home / "group"),
    }
    keygen = [find("bin/dropbearkey"), "-t", "rsa", "-s", "2048", "-f", home / "host"]
    subprocess.run(keygen, env=environment, check=True, capture_output=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "id"], check=True)
    (home / ".ssh").mkdir(0o700)
    (home / "login").write_text('PATH="$HOME/bin"\nexec sh -c "$SSH_ORIGINAL_COMMAND"\n')
    (home / ".ssh" / "authorized_keys").write_text(
        f'command=". ./login" {(home / "id.pub").read_text()}'
    )
    (home / ".ssh" / "authorized_keys").chmod(0o600)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = ["-F", "-E", "-s", "-r", home / "host", "-P", home / "pid", "-p", f"127.0.0.1:{port}"]
    options = (
        f'IdentityFile="{home / "id"}"',
        f'UserKnownHostsFile="{home / "known"}"',
        *("IdentitiesOnly=yes", "IdentityAgent=none", "ProxyCommand=none", "ControlPath=none"),
    )
    dropbear = [find("sbin/dropbear"), *words]
    with subprocess.Popen(dropbear, env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            takes.wait_for((home / "pid").exists)
            (ssd := home / "work" / "board" / "ssd").mkdir(parents=True)
            yield home, SshShell("127.0.0.1", port, "tda", str(ssd), options)
        finally:
            server.terminate()


def test_a_take_is_timed_copied_verified_and_freed_over_ssh(board):
    home, shell = board
    device, rendering = takes.cascade(home)
    uptime_ahead_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()
    clocks = BoardClocks(uptime_ahead_ns, 0, timer_behind_ns=2 * 10**9, journal_delay_ns=10**6)
    with closing(EmulatedCascade(device, rendering, clocks)) as driver:
        driver.prepare(1)
        driver.shell = shell
        stream = takes.record(driver, home / "take", 0.6)
    assert not stream.faults and not stream.info.estimated
    truth = takes.truth(rendering, "radar")
    raw = rfradar.open_capture(stream.folder / "capture", device.profile).raw(slice(None))
    assert np.array_equal(raw, np.load(rendering / "radar.npy")[truth["frame"]])
    assert sum(path.stat().st_size for path in stream.folder.rglob("*_data.bin")) == raw.nbytes
    error_ms = np.abs(takes.errors_ms(stream.folder, truth["time_ns"])).max()
    assert error_ms < stream.info.stamp_error_ns / 1e6
    assert not list(Path(shell.ssd).iterdir())
    assert shell.free_bytes() == pytest.approx(shutil.disk_usage(home).free, rel=0.5)


def test_a_file_without_its_index_is_copied_up_to_its_zeros(board, tmp_path):
    _, shell = board
    folder, frames = Path(shell.ssd) / "crashed", np.random.default_rng(0).bytes(3 * 1024)
    folder.mkdir()
    (folder / "master_0000_data.bin").write_bytes(frames + bytes(5000))
    move_capture(shell, "crashed", tmp_path, 1024)
    assert (tmp_path / "master_0000_data.bin").read_bytes() == frames and not folder.exists()


def test_a_refused_login_is_explained_and_is_not_an_empty_ssd(board):
    stranger = replace(board[1], user="nobody")
    with pytest.raises(RigError, match="Permission denied"):
        stranger.sizes("take")
    with pytest.raises(RigError, match="Permission denied"), stranger.uptime() as read:
        read()
