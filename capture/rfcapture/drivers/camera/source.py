"""What the camera driver asks of each kind of camera."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from rfcapture.devices import CameraConfig


@dataclass(frozen=True)
class Shot:
    """One encoded frame: a JPEG, or H.264 or H.265 with start codes."""

    data: bytes
    key: bool  # decodable alone, parameter sets included
    monotonic_ns: int  # mid-exposure, before the measured latency is taken off


@dataclass(frozen=True)
class Session:
    """A camera that is running."""

    codec: str  # FFmpeg's name
    settings: dict[str, Any]  # as read back
    shots: Iterator[Shot]  # ends or raises when the camera is lost
    links: dict[str, tuple[float, float]] = field(default_factory=dict)


class Camera(ABC):
    unknown_latency_s: float
    """How late such a camera's stamps may be, until `latency_s` has been measured."""

    def __init__(self, config: CameraConfig) -> None:
        self.config = config

    @abstractmethod
    def find(self) -> str:
        """Say where the camera is, or raise `RigError` with what there is instead."""

    @abstractmethod
    def run(self) -> AbstractContextManager[Session]:
        """Lock the settings, read them back and stream."""
