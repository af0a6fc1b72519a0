"""The entries of rig.toml that describe one camera or radar."""

import math
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from rfcore.text import name_key

Port = Annotated[int, Field(ge=0, le=65535)]
Vector = tuple[float, float, float]


class Section(BaseModel):
    """A table of rig.toml."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("driver", "codec", "kind", mode="before", check_fields=False)
    @classmethod
    def _in_any_spelling(cls, keyword: object) -> object:
        return name_key(keyword) if isinstance(keyword, str) else keyword


class CameraConfig(Section):
    node: str
    driver: Literal["v4l2", "rtsp", "picamera2"] = "v4l2"
    device: str = ""  # serial number, USB port or URL
    width: int = Field(1280, gt=0, le=16384)
    height: int = Field(720, gt=0, le=16384)
    fps: float = Field(10.0, gt=0, le=1000)
    codec: Literal["mjpeg", "h264"] = "mjpeg"  # v4l2: what the camera itself encodes
    exposure_s: float = Field(0.01, gt=0, le=1)  # one period of the lights on 50 Hz mains
    gain: float | None = Field(None, ge=0)  # in the camera's own units, as is the next
    focus: float | None = Field(None, ge=0)
    sensor_mode: int | None = Field(None, ge=0)  # picamera2: an index into its sensor_modes
    latency_s: float | None = Field(None, ge=-1, le=10)  # measured: by how much stamps are late

    @field_validator("device")
    @classmethod
    def _lasting_and_public(cls, device: str) -> str:
        if re.fullmatch(r"(/dev/)?video\d+", device):
            raise ValueError(
                "the kernel hands out these numbers anew at every boot: give the camera's serial "
                "number or USB port, which `rfcapture check --device NAME` lists"
            )
        if re.match(r"\w+://[^/]*@", device):
            raise ValueError(
                "every take keeps a copy of rig.toml: put the camera's login and password in "
                "~/.netrc on its node, not in the URL"
            )
        return device


class RadarConfig(Section):
    node: str
    driver: Literal["cascade", "dca1000", "uart"] = "cascade"
    config: Path  # the chirp configuration; relative to rig.toml in the file, absolute once loaded
    board: str | None = None  # the antenna layout, where the configuration does not imply it
    calibration: Path | None = None  # TI's channel calibration
    address: str = ""  # of the cascade or the DCA1000
    uart: str = ""  # a single chip's command port, under /dev/serial/by-id/
    data_uart: str | None = None  # uart: its data port
    host_address: str = ""  # dca1000: the node's own address, to which the card sends
    command_port: Port = 4096  # dca1000: these two are stored in the card as well
    data_port: Port = 4098
    position_m: Vector | None = None  # taped: the array's centre in the world frame
    axis: Vector | None = None  # taped: the direction of rising `across`
    facing: Vector | None = None  # its boresight, for points; by default level, towards the people

    @field_validator("axis", "facing")
    @classmethod
    def _unit_length(cls, axis: Vector | None) -> Vector | None:
        if axis is None:
            return None
        length = math.hypot(*axis)
        if length < 1e-6:
            raise ValueError("it needs a direction, such as [1, 0, 0]")
        if math.isclose(length, 1):
            return axis
        return axis[0] / length, axis[1] / length, axis[2] / length
