"""Receiving a DCA1000's stream, from an emulated card in another process on loopback."""

import multiprocessing
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tools.benchmarks.harness import Figure, benchmark

SECONDS = 60.0
RUNG_S = 1.0
RUNGS_MBIT_PER_S = (350, 700, 1000, 1400, 2000, 2800, 4000, 5600, 8000)


def _profile(mbit_per_s: float) -> Any:
    """Frames of 1.5 MB whose chirps leave no pause at 700 Mbit/s."""
    import rfradar

    profile = rfradar.load_profile(rfradar.PROFILES_DIR / "iwr6843isk.cfg")
    profile = replace(profile, samples=256, loops=128, idle_s=6e-6, ramp_end_s=40e-6)
    return replace(profile, frame_period_s=profile.frame_bytes * 8e-6 / mbit_per_s)


def _be_radar(rendering: Path, pipe: Any) -> None:
    from rfrig.emulators.single_chip import Radar

    with closing(Radar(rendering, "radar", _profile(700))) as radar:
        pipe.send(radar.wiring)
        pipe.recv()


@benchmark
def dca1000_at_700_mbit(scratch: Path) -> Iterator[Figure]:
    import numpy as np

    import rfradar
    import rfsync
    from rfcapture.devices import RadarConfig
    from rfcapture.drivers import make_driver
    from rfcapture.drivers.interface import Device
    from rfcapture.streamfiles import StreamInfo, StreamWriter, read_frames
    from rfrig.emulators.replay import begin_scene

    profile, clock, cfg = _profile(700), rfsync.Clock(), rfradar.PROFILES_DIR / "iwr6843isk.cfg"
    frames = np.random.default_rng(0).integers(-999, 999, (7, *profile.raw_shape), np.int16)
    np.save(scratch / "radar.npy", frames)
    np.save(scratch / "radar.time.npy", np.arange(7) * round(profile.frame_period_s * 1e9))
    (take := scratch / "take").mkdir()
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    radar = context.Process(target=_be_radar, args=(scratch, theirs), daemon=True)
    radar.start()
    config = RadarConfig(node="local", driver="dca1000", config=cfg, **ours.recv())
    driver = make_driver(Device("radar", config, clock, scratch, profile, cfg.read_text()))
    stream, stop = StreamWriter(take, StreamInfo("radar", clock="node")), threading.Event()
    driver.arm(stream, SECONDS)
    begin_scene(scratch, clock, clock.now_ns())
    threading.Timer(SECONDS, stop.set).start()
    cpu_s = time.process_time()
    driver.record(stream, clock.now_ns(), stop)
    cpu_s = time.process_time() - cpu_s
    ours.send(None)
    radar.join()

    log, sent = read_frames(take), np.load(scratch / "radar.truth.npz")["frame"]
    lost_bytes = log["missing_bytes"].sum() + (len(sent) - len(log)) * profile.frame_bytes
    expected = [rfradar.dca1000_words(frame, profile).tobytes() for frame in frames]
    with (take / "adc_data.bin").open("rb") as file:
        wrong = sum(file.read(profile.frame_bytes) != expected[frame] for frame in sent)
    (take / "adc_data.bin").unlink()
    arrived_s = (log["stamp_ns"][-1] - log["stamp_ns"][0]) / 1e9
    rate = (len(log) - 1) * profile.frame_bytes * 8e-6 / arrived_s
    work = f"Emulated DCA1000 for {SECONDS:g} s"
    yield Figure(f"{work}: rate received", rate, "Mbit/s", at_least=693)
    yield Figure(
        f"{work}: packets lost",
        float(np.ceil(lost_bytes / 1456)),
        "packets",
        at_most=0,
        beside=f"of {len(sent) * profile.frame_bytes // 1456:,}; {cpu_s / SECONDS:.0%} of a core",
    )
    yield Figure(f"{work}: frames on disk that differ from those sent", wrong, "frames", at_most=0)


def _send(card: str, host: str, mbit_per_s: float, packets: int, took_s: Any) -> None:
    """Faster than any card: 44 packets to a system call."""
    import numpy as np

    burst = np.ones(44, [("sequence", "<u4"), ("low", "<u4"), ("high", "<u2"), ("data", "V1456")])
    burst["high"], steps = 0, np.arange(44)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.bind((card, 0))
        sender.setsockopt(socket.SOL_UDP, 103, burst.itemsize)  # UDP_SEGMENT
        start = time.monotonic() + 0.05
        for first in range(0, packets, 44):
            burst["sequence"], burst["low"] = first + steps + 1, (first + steps) * 1456
            if (wait_s := start + first * 1456 * 8e-6 / mbit_per_s - time.monotonic()) > 0:
                time.sleep(wait_s)
            sender.sendto(burst.view(np.uint8), (host, 4098))
        took_s.value = time.monotonic() - start


def _highest_lossless(card: str, host: str, receive: Callable[[float, Any], int]) -> float:
    """`receive(rate, sender)` starts the sender and counts packets. A rung may be tried twice."""
    context, best = multiprocessing.get_context("fork"), 0.0

    def lossless_rate(rate: float) -> float:
        packets, took_s = round(rate * 1e6 / 8 / 1456 * RUNG_S / 44) * 44, context.Value("d")
        sender = context.Process(target=_send, args=(card, host, rate, packets, took_s))
        received = receive(rate, sender)
        sender.join()
        sent = packets * 1456 * 8e-6 / took_s.value
        return 0 if received < packets else rate if sent > 0.98 * rate else sent

    for rung in RUNGS_MBIT_PER_S:
        reached = lossless_rate(rung) or lossless_rate(rung)
        best = max(best, reached)
        if reached < 0.9 * rung:  # packets were lost, or the sender can go no faster
            break
    return best


@benchmark
def dca1000_highest_lossless_rate(scratch: Path) -> Iterator[Figure]:
    from mmwave.dataloader import DCA1000

    from rfcapture.drivers.single_chip.assembly import Assembly
    from rfcapture.drivers.single_chip.card import Link
    from rfcapture.drivers.single_chip.receiver import Receiver
    from rfrig.emulators.dca1000 import Dca1000

    with closing(Dca1000()) as free:
        link = Link(free.address, free.host)

    def ours(path: Path, rate: float, sender: Any) -> int:
        profile = _profile(rate)
        with (
            closing(Receiver(link, profile.bytes_per_s)) as receiver,
            path.open("wb") as file,
        ):
            assembly, quiet = Assembly(file.fileno(), profile, time.monotonic_ns()), 0
            sender.start()
            while quiet < 5:
                time.sleep(0.01)
                quiet += not sender.is_alive()
                for packets in receiver.take():
                    assembly.add(packets)
        (scratch / "adc_data.bin").unlink(missing_ok=True)
        return (assembly.end - assembly.missing_bytes.total()) // 1456

    class Counting(DCA1000):
        count = 0

        def _read_data_packet(self) -> Any:
            packet = super()._read_data_packet()
            self.count += 1
            return packet

    def openradar(rate: float, sender: Any) -> int:
        with closing(Counting(static_ip=link.host, adc_ip=link.card)) as reader:
            reader.data_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 20)
            sender.start()
            with suppress(TimeoutError):
                while True:
                    reader.read(timeout=0.25)
        return reader.count

    peer = _highest_lossless(link.card, link.host, openradar)
    for kept, path in (("discarded", Path(os.devnull)), ("in a file", scratch / "adc_data.bin")):
        yield Figure(
            f"Highest lossless DCA1000 rate over {RUNG_S:g} s on loopback, frames {kept}",
            _highest_lossless(link.card, link.host, partial(ours, path)),
            "Mbit/s",
            at_least=2 * peer,
            beside=f"OpenRadar's reader {peer:.0f}, frames discarded, as large a socket buffer",
        )
