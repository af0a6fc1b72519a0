"""rig.toml: the nodes, devices, board and time server of a study."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import tomli_w
from pydantic import Field

from rfcapture.devices import CameraConfig, Port, RadarConfig, Section
from rfcore.errors import InputError, raise_problems, suggestion
from rfcore.files import write_text
from rfcore.skeleton import BODY, Skeleton
from rfcore.text import name_key, read_toml
from rfcore.validation import validated

RIG_FILE = "rig.toml"
NODE_PORT = 7460
MAX_CAMERAS = 64
MAX_RADARS = 16
NAME = re.compile(r"\w[\w-]{0,63}")
"""Of a node or device: it becomes a folder's and an array's name."""


class NodeConfig(Section):
    host: str | None = None  # None: this machine, where each command starts the node itself
    port: Port = NODE_PORT
    login: str | None = None  # ssh destination for installing; `host` if not given


class BoardConfig(Section):
    kind: Literal["charuco", "chessboard"] = "charuco"
    columns: int = Field(
        default=6, ge=2, le=100
    )  # squares of a ChArUco, inner corners of a chessboard
    rows: int = Field(default=4, ge=2, le=100)
    square_m: float = Field(default=0.2, gt=0, le=1)
    marker_m: float | None = Field(default=None, gt=0, le=1)
    dictionary: str = "4X4_50"


class TimeConfig(Section):
    server: str | None = None  # None: the coordinator answers NTP itself
    port: Port | None = None  # 123 for a named server, otherwise any free port
    max_error_s: float = Field(
        default=0.005, gt=0
    )  # `check` refuses a node whose clock is less certain


class AreaConfig(Section):
    """The capture area on the floor, in the world frame."""

    x_m: tuple[float, float]
    y_m: tuple[float, float]


class SkeletonConfig(Section):
    """The keypoints of the study's dataset, where they are not the usual 14."""

    keypoints: tuple[str, ...]
    bones: tuple[tuple[str, str], ...] = ()
    mirror_pairs: tuple[tuple[str, str], ...] | None = None  # by default, from the names


class Rig(Section):
    simulated: bool = False
    time: TimeConfig = TimeConfig()
    board: BoardConfig = BoardConfig(marker_m=0.15)
    area: AreaConfig | None = None
    areas: dict[str, AreaConfig] = Field(default_factory=dict)  # by scene, in place of `area`
    skeleton: SkeletonConfig | None = None
    nodes: dict[str, NodeConfig] = Field(default_factory=dict)
    radars: dict[str, RadarConfig] = Field(default_factory=dict, max_length=MAX_RADARS)
    cameras: dict[str, CameraConfig] = Field(default_factory=dict, max_length=MAX_CAMERAS)

    @property
    def devices(self) -> dict[str, CameraConfig | RadarConfig]:
        return {**self.radars, **self.cameras}

    @property
    def label_skeleton(self) -> Skeleton:
        return Skeleton.of(**self.skeleton.model_dump()) if self.skeleton else BODY


def load_rig(path: Path | str) -> Rig:
    """Read rig.toml, reporting all its problems at once. Radar files get absolute paths.

    Args:
        path: The file.

    Returns:
        The rig.

    Examples:
        >>> rfcapture.load_rig("rig.toml").radars
    """
    path = Path(path)
    rig = validated(Rig, read_toml(path), path)
    raise_problems(f"{path} cannot be used:", _conflicts(rig))
    folder = path.absolute().parent
    radars = {
        name: radar.model_copy(update={key: folder / file for key, file in _files(radar).items()})
        for name, radar in rig.radars.items()
    }
    return rig.model_copy(update={"radars": radars})


def save_snapshot(rig: Rig, folder: Path) -> None:
    """Keep the rig as it is now, with its radar files and without its passwords."""
    content = rig.model_dump(mode="json", exclude_none=True)
    for name, radar in rig.radars.items():
        for key, file in _files(radar).items():
            relative = Path(name, key, file.name)
            content["radars"][name][key] = relative.as_posix()
            if file.is_file():  # a board take needs no radar file
                (folder / relative).parent.mkdir(parents=True)
                shutil.copyfile(file, folder / relative)
    for camera in content["cameras"].values():
        camera["device"] = without_password(camera["device"])
    write_text(folder / RIG_FILE, tomli_w.dumps(content))


def without_password(text: str) -> str:
    """`text` less the login and the query of any URL in it, which is where cameras take one."""
    return re.sub(r"(\w+://)(?:\S*@)?([^\s?]*)(?:\?[^\s'\"]*)?", r"\1\2", text)


def _files(radar: RadarConfig) -> dict[str, Path]:
    files = {"config": radar.config, "calibration": radar.calibration}
    return {key: file for key, file in files.items() if file}


def _conflicts(rig: Rig) -> Iterator[str]:
    for names in (list(rig.nodes), [*rig.radars, *rig.cameras]):
        taken: dict[str, str] = {}
        for name in names:
            if not NAME.fullmatch(name):
                yield f"'{name}' cannot be a name: use up to 64 letters, digits, '_' and '-'"
            if name_key(name) in taken:
                yield f"'{taken[name_key(name)]}' and '{name}' count as one name: rename one"
            taken[name_key(name)] = name
    for name, device in rig.devices.items():
        if device.node not in rig.nodes:
            hint = suggestion(device.node, rig.nodes) if rig.nodes else ""
            yield f"{name} is on node '{device.node}', which has no [nodes.*] table. {hint}"
    try:
        _ = rig.label_skeleton
    except InputError as error:
        yield from (f"skeleton: {line.lstrip(' -')}" for line in str(error).splitlines()[1:])
    board = rig.board
    if board.kind == "charuco" and not (board.marker_m and board.marker_m < board.square_m):
        yield f"a ChArUco board needs a marker_m that is less than its square_m, {board.square_m}"
    areas = filter(None, [rig.area, *rig.areas.values()])
    if not all(low < high for area in areas for low, high in (area.x_m, area.y_m)):
        yield "area.x_m and area.y_m must each run from low to high, such as [-2, 2]"
