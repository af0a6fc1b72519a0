"""The single-chip driver in front of an emulated radar and DCA1000."""

import itertools
import math
import threading
import time
from array import array
from functools import lru_cache
from pathlib import Path

from rfcapture.drivers.interface import Device, Readiness
from rfcapture.drivers.single_chip.driver import SingleChipDriver
from rfcapture.streamfiles import StreamWriter
from rfradar import Profile, dca1000_words
from rfrig.emulators.dca1000 import BURST_PACKETS, PAYLOAD_BYTES, Dca1000
from rfrig.emulators.firmware import Firmware
from rfrig.emulators.replay import Replay, begin_scene, sleep_until


class Radar:
    """A chip and its card. `wiring` has the entries of rig.toml that reach them."""

    def __init__(self, rendering: Path, name: str, profile: Profile) -> None:
        self._rendering, self._name, self._profile = rendering, name, profile
        self.card, self.firmware = Dca1000(), Firmware(self._start, self._stop, profile.board)
        self.card.reset_radar = self.firmware.reset
        self.wiring = {
            "address": self.card.address,
            "host_address": self.card.host,
            "uart": self.firmware.path,
            "command_port": 4096,
            "data_port": 4098,
        }
        self._stop_ns: float = 0
        self._thread: threading.Thread | None = None

    def close(self) -> None:
        self._stop()
        self.firmware.close()
        self.card.recording = False
        self.card.close()

    def _start(self, frames: int) -> None:
        self._stop_ns = math.inf
        arguments = frames, time.monotonic_ns()
        self._thread = threading.Thread(target=self._chirp, args=arguments, daemon=True)
        self._thread.start()

    def _stop(self) -> None:
        """Like the firmware, it answers once the frame under way has ended."""
        self._stop_ns = min(self._stop_ns, time.monotonic_ns())
        if self._thread:
            self._thread.join()
            if self.card.recording:
                threading.Thread(target=self.card.flush, daemon=True).start()
        self._thread = None

    def _chirp(self, frames: int, start_ns: int) -> None:
        replay = Replay(self._rendering, self._name, self._profile.frame_period_s)
        self.card.faults, beats, free_ns = replay.faults, array("q"), 0

        @lru_cache(maxsize=8)  # a short rendering then replays at the card's top rate
        def stream_of(frame: int) -> bytes:
            raw = replay.radar_frame(frame, self._profile.raw_shape)
            return dca1000_words(raw, self._profile).tobytes()

        for beat in itertools.islice(itertools.count(replay.beat_after(start_ns)), frames or None):
            samples = stream_of(beat % replay.frames)
            sleep_until((first_chirp_ns := replay.monotonic_ns(beat)) - 1_000_000)
            # On a busy machine it may be behind; it gets a second to catch up.
            now_ns = max(first_chirp_ns, time.monotonic_ns() - 10**9)
            if now_ns > self._stop_ns or replay.faults.records_nothing:
                break
            if replay.faults.unplugged(first_chirp_ns - start_ns):
                self.firmware.unplug()
                break
            free_ns = self._stream(samples, first_chirp_ns, free_ns)
            beats.append(beat)
        replay.save_truth(beats)

    def _stream(self, samples: bytes, first_chirp_ns: int, free_ns: int) -> int:
        """No byte leaves before its chirp has ended or the link is free. Returns when it is."""
        profile, card = self._profile, self.card
        chirp_bytes = len(samples) // (profile.loops * profile.chirps)
        ends = [*range(card.room, len(samples), BURST_PACKETS * PAYLOAD_BYTES), len(samples)]
        for start, end in itertools.pairwise([0, *ends]):
            sampled_ns = round(math.ceil(end / chirp_bytes) * profile.chirp_period_s * 1e9)
            sleep_until(due_ns := max(first_chirp_ns + sampled_ns, free_ns))
            card.feed(samples[start:end])
            free_ns = due_ns + round((end - start) / card.bytes_per_s * 1e9)
        return free_ns


class EmulatedSingleChip(SingleChipDriver):
    def __init__(self, device: Device, rendering: Path) -> None:
        super().__init__(device)
        self._rendering = rendering
        self.radar: Radar | None = None

    def prepare(self, seconds: float) -> Readiness:
        replay = Replay(self._rendering, self.device.name, self.profile.frame_period_s)
        replay.check_radar(self.profile.raw_shape)
        readiness = super().prepare(seconds)
        readiness.settings["device"] = "simulated"
        return readiness

    def record(self, stream: StreamWriter, start_ns: int, stop: threading.Event) -> None:
        begin_scene(self._rendering, self.device.clock, start_ns)
        super().record(stream, start_ns, stop)

    def close(self) -> None:
        super().close()
        if self.radar:
            self.radar.close()
        self.radar = None

    def _connect(self) -> str:
        self.radar = self.radar or Radar(self._rendering, self.device.name, self.profile)
        self.config = self.config.model_copy(update=self.radar.wiring)
        return super()._connect()
