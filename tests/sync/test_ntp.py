import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import closing

import ntplib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfrig.wiring import SkewedClock
from rfsync import Clock, SteadyUnixClock, TimeClient, TimeServer
from rfsync.ntp import from_ntp, to_ntp
from tools.benchmarks.capture_network import UdpRelay

NODE = SkewedClock(2_500_000_000, 100e-6)


def measured(address, reference, count=24):
    """The error of a skewed node's fit now, and the bound that it states."""
    with closing(TimeClient(NODE, address, interval_s=0.05)) as client:
        deadline = time.monotonic() + 60
        while len(client.recent) < count:
            assert time.monotonic() < deadline
            time.sleep(0.02)
    now_ns, fit = time.monotonic_ns(), client.fit()
    stamp = np.array([NODE.from_monotonic(now_ns)])
    return abs(fit.to_reference(stamp)[0] - reference.from_monotonic(now_ns)), fit.error_ns(stamp)[
        0
    ]


@given(st.integers(0, 4_200_000_000 * 10**9))
def test_timestamps_survive_to_the_nanosecond_past_2036(unix_ns):
    assert from_ntp(to_ntp(unix_ns)) == unix_ns
    assert to_ntp(500_000_000) == (2_208_988_800 << 32) + 2**31


def test_another_client_reads_our_server():
    with closing(TimeServer(SteadyUnixClock())) as server:
        reply = ntplib.NTPClient().request("127.0.0.1", version=4, port=server.address[1])
    assert abs(reply.offset) <= reply.delay / 2 + 1e-4


def test_lost_late_and_repeated_packets_cost_no_accuracy():
    reference = SteadyUnixClock()
    with (
        closing(TimeServer(reference)) as server,
        closing(UdpRelay(server.address, (0.001, 0.003), loss=0.02, repeats=0.3)) as relay,
    ):
        error_ns, stated_ns = measured(relay.address, reference, 40)
    assert error_ns <= stated_ns


def test_a_stepped_wall_clock_moves_neither_end(monkeypatch):
    reference, wall = SteadyUnixClock(), time.time_ns
    with closing(TimeServer(reference)) as server:
        monkeypatch.setattr(time, "time_ns", lambda: wall() + 3600 * 10**9)
        error_ns, stated_ns = measured(server.address, reference)
    assert error_ns <= stated_ns < 1e9


def test_an_unsynchronised_server_is_not_believed():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        with closing(TimeClient(Clock(), server.getsockname())) as client:
            for _ in range(9):
                request, sender = server.recvfrom(48)
                now = to_ntp(time.time_ns()).to_bytes(8, "big")
                server.sendto(b"\xe4\x08" + bytes(22) + request[40:] + now + now, sender)
    assert client.fit() is None


def test_against_chronyd(tmp_path):
    program = os.environ.get("RFRIG_CHRONYD") or shutil.which("chronyd")
    if not program:
        pytest.skip("no chronyd; set RFRIG_CHRONYD")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    lines = [f"port {port}", "bindaddress 127.0.0.1", "allow 127.0.0.1", "local stratum 8"]
    lines += ["cmdport 0", "bindcmdaddress /", f"pidfile {tmp_path / 'pid'}"]
    (tmp_path / "conf").write_text("\n".join(lines))
    # -x: it never touches the clock.
    command = [program, "-4", "-x", "-d", "-U", "-u", getpass.getuser(), "-f", tmp_path / "conf"]
    with subprocess.Popen(command) as chronyd:
        try:
            error_ns, stated_ns = measured(("127.0.0.1", port), SteadyUnixClock(), 60)
        finally:
            chronyd.terminate()
    assert error_ns <= stated_ns + 5_000  # chronyd fuzzes the bits below its precision
    assert error_ns < 250_000
