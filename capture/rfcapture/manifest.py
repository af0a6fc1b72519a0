"""take.json: what a take is of, and how far its recording got."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from rfcore.errors import InputError
from rfcore.files import check_version, write_json
from rfcore.text import read_json

FORMAT_VERSION = 1
MANIFEST_FILE = "take.json"
RIG_FOLDER = "rig"
STREAMS_FOLDER = "streams"


class Activity(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    start_ns: int
    end_ns: int


class Fault(BaseModel):
    model_config = ConfigDict(frozen=True)

    source: str  # a stream or a node
    message: str
    time_ns: int | None = None
    harmless: bool = False  # by itself it costs no frame


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    # "recording" is still running or was killed; "stopped" awaits `fetch`.
    state: Literal["recording", "stopped", "complete"] = "complete"
    uid: str = ""  # the take's name on the nodes
    recorded_ns: int  # orders the takes of a study, even after the date was set back
    start_ns: int | None = None  # None where only the streams can tell
    end_ns: int | None = None
    is_board: bool = False
    simulated: bool = False
    subject: str | None = None
    activity: str | None = None  # of the whole take, where nothing was marked
    marks: list[Activity] = []
    tags: list[str] = []
    expected: dict[str, str] = {}  # the node of each stream that was armed
    dropped: dict[str, int] = {}  # frames, as the nodes counted them while recording
    faults: list[Fault] = []

    def save(self, folder: Path) -> None:
        write_json(folder / MANIFEST_FILE, self.model_dump(mode="json"))

    def missing(self, folder: Path) -> list[str]:
        """The armed streams that have not reached the take's folder."""
        return [name for name in self.expected if not (folder / STREAMS_FOLDER / name).is_dir()]


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    content = read_json(path)
    check_version(path, content.get("format_version"), FORMAT_VERSION)
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{path} is damaged at {first['loc'][0]}: {first['msg']}. Restore it from a backup."
        ) from error
