"""The entries of rig.toml that describe one camera or radar."""

import math
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Port = Annotated[int, Field(ge=0, le=65535)]
Vector = tuple[float, float, float]


class Section(BaseModel):
    """A table of rig.toml."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class CameraConfig(Section):
    node: str
    driver: Literal["v4l2", "rtsp", "picamera2"] = "v4l2"
    device: str = ""  # serial number, USB port or URL
    width: int = Field(1280, gt=0, le=16384)
    height: int = Field(720, gt=0, le=16384)
    fps: float = Field(10.0, gt=0, le=1000)


class RadarConfig(Section):
    node: str
    driver: Literal["cascade", "dca1000"] = "cascade"
    config: Path  # the chirp configuration; relative to rig.toml in the file, absolute once loaded
    board: str | None = None  # the antenna layout, where the configuration does not imply it
    calibration: Path | None = None  # TI's channel calibration
    address: str = ""  # of the cascade or the DCA1000
    position_m: Vector | None = None  # taped: the array's centre in the world frame
    axis: Vector | None = None  # taped: the direction of rising `across`

    @field_validator("axis")
    @classmethod
    def _unit_length(cls, axis: Vector | None) -> Vector | None:
        if axis is None:
            return None
        length = math.hypot(*axis)
        if length < 1e-6:
            raise ValueError("an axis needs a direction, such as [1, 0, 0]")
        if math.isclose(length, 1):
            return axis
        return axis[0] / length, axis[1] / length, axis[2] / length
