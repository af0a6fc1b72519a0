"""Capture on simulated devices: clock accuracy, load, pace and crashes."""

import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from tools.benchmarks.harness import Figure, benchmark, long_benchmark

HD = (1280, 720)


@benchmark
def clocks(scratch: Path, seconds: float = 12, cameras: int = 13) -> Iterator[Figure]:
    """Every node in a network namespace, with a skewed clock, while all cores are kept busy."""
    import numpy as np

    from tools.benchmarks import capture_rigs as rigs
    from tools.benchmarks.capture_network import namespaces

    if os.geteuid() or not shutil.which("ip"):
        print("capture.clocks needs root and iproute2", file=sys.stderr)
        return
    study, rendering = rigs.replay_study(scratch, cameras, 2)
    with ExitStack() as stack:
        hub, hosts = stack.enter_context(namespaces(len(study.rig.nodes)))
        daemons = {
            name: rigs.Daemon(study, name, rendering, host.address, host.command(rigs.RFCAPTURE))
            for name, host in zip(study.rig.nodes, hosts, strict=True)
        }
        study = stack.enter_context(rigs.running(study, daemons))
        relay = hub.command(sys.executable, "-m", "tools.benchmarks.capture_network", hub.address)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        slow = stack.enter_context(subprocess.Popen(relay, cwd=Path(__file__).parents[2], **pipes))
        slow_time = {"server": hub.address, "port": int(slow.stdout.readline())}
        for link, server, limit_ms in [
            ("", {}, 0.25),
            (", NTP over 2 ± 1 ms and 1 % loss", slow_time, 1),
        ]:
            study = rigs.edit_rig(study, lambda rig, server=server: rig.update(time=server))
            with _busy_cores():
                record = hub.command(rigs.RFCAPTURE, *_record(seconds), "--no-fetch")
                subprocess.run(record, cwd=study.root, check=True, stdout=subprocess.DEVNULL)
            fetch = hub.command(rigs.RFCAPTURE, "fetch")
            subprocess.run(fetch, cwd=study.root, check=True, stdout=subprocess.DEVNULL)
            take, case = study.takes()[-1], f"{len(hosts)} namespaces, CPU loaded{link}"
            error = {
                name: np.abs(stream.time_ns - rigs.truth(rendering, name)["time_ns"]) / 1e6
                for name, stream in take.streams.items()
            }
            for kind, streams, share, limit in [
                ("host-stamped", take.cameras, 99 if not link else 100, limit_ms),
                ("cascade", take.radars, 100, 10),
            ]:
                found = np.concatenate([error[name] for name in streams])
                stated = np.concatenate([stream.error_ns for stream in streams.values()]) / 1e6
                yield Figure(
                    f"{case}: {kind} time error, {share} % of frames",
                    float(np.percentile(found, share)),
                    "ms",
                    at_most=limit,
                    beside=f"{len(found)} frames; median stated error {np.median(stated):.2f} ms",
                )
            covered = np.concatenate(
                [error[n] * 1e6 <= s.error_ns for n, s in take.streams.items()]
            )
            yield Figure(
                f"{case}: errors within the stated", covered.mean() * 100, "%", at_least=99
            )


@benchmark
def full_rig(scratch: Path, seconds: float = 30) -> Iterator[Figure]:
    yield from _load(scratch, "full", seconds, "16 loops")


@long_benchmark
def soak(scratch: Path, seconds: float = 600) -> Iterator[Figure]:
    yield from _load(scratch, "one-loop", seconds, "one loop")


def _load(scratch: Path, profile: str, seconds: float, label: str) -> Iterator[Figure]:
    import numpy as np
    import psutil

    from rfcapture import TakeRequest, record_take
    from tools.benchmarks import capture_rigs as rigs

    study, rendering = rigs.replay_study(scratch, 13, 2, profile, HD)
    daemons = {name: rigs.Daemon(study, name, rendering) for name in study.rig.nodes}
    memory_mb = []  # [sample, node]

    @contextmanager
    def weigh(running: Any) -> Iterator[None]:
        nodes = [psutil.Process(daemon.process.pid) for daemon in daemons.values()]
        while not running.over.wait(seconds / 20) and running.elapsed_s < seconds * 0.95:
            families = [[node, *node.children()] for node in nodes]
            with suppress(psutil.NoSuchProcess):
                memory_mb.append([sum(p.memory_info().rss for p in f) / 1e6 for f in families])
        yield

    with rigs.running(study, daemons) as study:
        outcome = record_take(study, TakeRequest("load", seconds), weigh)
    take, case = outcome.take, f"13 cameras and 2 radars, {seconds:g} s at {label}"
    truths = {name: rigs.truth(rendering, name) for name in study.rig.devices}
    lost = sum(t["overrun"] + len(t["time_ns"]) - len(take.streams[n]) for n, t in truths.items())
    lost += sum(outcome.health.streams[name].lost for name in take.cameras)
    frames = sum(len(truth["time_ns"]) for truth in truths.values())
    dropped = sum(truth["dropped"] for truth in truths.values())
    beside = f"{frames} frames; the emulated boards dropped {dropped} on purpose"
    yield Figure(f"{case}: frames lost by rfrig", float(lost), "frames", at_most=0, beside=beside)
    memory = np.array(memory_mb)
    on_camera = [name in study.rig.cameras for name in daemons]
    yield Figure(f"{case}: largest camera node", memory[:, on_camera].max(), "MB", at_most=150)
    growth = (memory[-1] - memory[len(memory) // 4]).max()
    yield Figure(
        f"{case}: largest growth of a node after the first quarter", growth, "MB", at_most=5
    )


@benchmark
def takes_in_a_row(scratch: Path, takes: int = 20) -> Iterator[Figure]:
    from tools.benchmarks import capture_rigs as rigs

    study, rendering = rigs.replay_study(scratch, 13, 2)
    daemons = {name: rigs.Daemon(study, name, rendering) for name in study.rig.nodes}
    with rigs.running(study, daemons) as study:
        for _ in range(takes):
            record = [rigs.RFCAPTURE, *_record(0.5), "--no-fetch"]
            subprocess.run(record, cwd=study.root, check=True, capture_output=True)
        subprocess.run([rigs.RFCAPTURE, "fetch"], cwd=study.root, check=True, capture_output=True)
    fetched = study.takes()
    assert [len(take.cameras) + len(take.radars) for take in fetched] == [15] * takes
    pauses = [(after.start_ns - before.end_ns) / 1e9 for before, after in pairwise(fetched)]
    yield Figure(
        f"{takes} takes in a row with --no-fetch, 15 nodes: longest pause",
        max(pauses),
        "s",
        at_most=10,
        beside="a real cascade adds 2 s of settling and its ssh logins",
    )


@long_benchmark
def kills(scratch: Path, rounds: int = 10, lanes: int = 5) -> Iterator[Figure]:
    """`kill -9` of a node with a camera and a cascade, or of the coordinator, then `recover`."""
    with ThreadPoolExecutor(lanes) as pool:
        found = pool.map(lambda lane: _kill_lane(scratch / str(lane), lane, rounds), range(lanes))
        losses = [loss for lane in found for loss in lane]
    case, recorded = (
        f"kill -9 at {len(losses)} random moments",
        [x for x in losses if x is not None],
    )
    unreadable = sum(loss == float("inf") for loss in recorded)
    beside = f"{len(losses) - len(recorded)} came before the first frame"
    yield Figure(
        f"{case}: takes unreadable after recover", unreadable, "takes", at_most=0, beside=beside
    )
    yield Figure(f"{case}: most lost of a stream", max(recorded), "s", at_most=0.5)


def _kill_lane(folder: Path, seed: int, rounds: int) -> list[float | None]:
    """Per kill, the seconds lost; infinite if the take is unreadable, None if it had not begun."""
    from rfcapture import fetch_takes
    from rfsync import SteadyUnixClock
    from tools.benchmarks import capture_rigs as rigs

    study, rendering = rigs.replay_study(folder, 1, 1)
    study = rigs.edit_rig(study, lambda rig: rig["radars"]["horizontal"].update(node="cam00"))
    chance, losses = random.Random(seed), []
    daemon = rigs.Daemon(study, "cam00", rendering)
    with rigs.running(study, {"cam00": daemon}) as study:
        for round_ in range(rounds):
            before = set(study.take_folders())
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            with subprocess.Popen([rigs.RFCAPTURE, *_record(1.5)], cwd=study.root, **quiet) as run:
                while not (new := set(study.take_folders()) - before):
                    assert run.poll() is None
                    time.sleep(0.02)
                time.sleep(chance.uniform(0, 2.6))  # from before the start into the fetch
                killed_ns = SteadyUnixClock().now_ns()
                if round_ % 2:
                    run.kill()
                else:
                    daemon.kill()
                    daemon.start()  # as systemd would
                    daemon.ready()
            fetch_takes(study, recover=True)
            losses.append(_loss_s(study, new.pop(), killed_ns))
    return losses


def _loss_s(study: Any, folder: Path, killed_ns: int) -> float | None:
    from rfcapture import Take
    from rfcapture.manifest import read_manifest
    from rfcore.errors import InputError
    from tools.benchmarks.capture_rigs import decoded_frames

    take = Take(folder, read_manifest(folder))
    start_ns = take.manifest.start_ns or killed_ns
    due_ns = min(killed_ns, start_ns + 1_500_000_000)
    try:
        streams = {**take.radars, **take.cameras}
        whole = decoded_frames(take) == {name: len(stream) for name, stream in streams.items()}
    except InputError:
        whole = False
    if not whole or (streams and folder not in [take.path for take in study.takes()]):
        return float("inf")
    if due_ns <= start_ns:
        return None
    ends_ns = [streams[n].time_ns[-1] if n in streams else start_ns for n in take.manifest.expected]
    return max(due_ns - min(ends_ns), 0) / 1e9


def _record(seconds: float) -> list[str]:
    return ["record", "--scene", "bench", "--seconds", str(seconds)]


@contextmanager
def _busy_cores() -> Iterator[None]:
    spin = "import time\nend = time.monotonic() + 300\nwhile time.monotonic() < end: pass"
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
