"""The cascade driver in front of an emulated board."""

import json
import threading
from dataclasses import asdict, replace
from pathlib import Path

from rfcapture.drivers.cascade.driver import CascadeDriver
from rfcapture.drivers.interface import Device, Readiness
from rfcapture.streamfiles import StreamWriter
from rfrig.emulators import mmwcas
from rfrig.emulators.board import BoardClocks, LocalShell
from rfrig.emulators.faults import CascadeTimings
from rfrig.emulators.replay import Replay, begin_scene


class EmulatedCascade(CascadeDriver):
    settle_s = 0.0

    def __init__(self, device: Device, rendering: Path, clocks: BoardClocks | None = None) -> None:
        self._rendering = rendering
        # An emulator that is set to start sooner than a real board needs less lead.
        self.lead_s *= CascadeTimings.load(rendering).start_s / CascadeTimings().start_s
        shell = LocalShell(device.work_dir / "board", clocks or BoardClocks.of(device.name))
        setup = {
            "name": device.name,
            "rendering": str(rendering.absolute()),
            "folder": str(shell.folder.absolute()),
            "clocks": asdict(shell.clocks),
        }
        device = replace(device, config=device.config.model_copy(update={"address": "simulated"}))
        super().__init__(device, shell, mmwcas.__name__, {mmwcas.SETUP: json.dumps(setup)})

    def prepare(self, seconds: float) -> Readiness:
        replay = Replay(self._rendering, self.device.name, self.profile.frame_period_s)
        replay.check_radar(self.profile.raw_shape)
        return super().prepare(seconds)

    def record(self, stream: StreamWriter, start_ns: int, stop: threading.Event) -> None:
        begin_scene(self._rendering, self.device.clock, start_ns)
        super().record(stream, start_ns, stop)
