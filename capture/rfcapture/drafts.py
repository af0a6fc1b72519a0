"""Making takes: numbering them, and writing them from files and known times, with no nodes."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from rfcapture.manifest import RIG_FOLDER, STREAMS_FOLDER, Activity, Manifest, read_manifest
from rfcapture.names import name_problem, same_name
from rfcapture.rig import NAME, Rig, save_snapshot
from rfcapture.streamfiles import StreamInfo, StreamWriter
from rfcapture.study import NUMBERS_FILE, Study
from rfcapture.take import Take
from rfcore.errors import InputError
from rfcore.files import write_json
from rfcore.scratch import scratch_folder
from rfcore.text import name_key


class Draft:
    """Streams being written. None is seen until all are whole."""

    take: Take  # once the `with` block has ended

    def __init__(self, folder: Path, taken: Sequence[str] = ()) -> None:
        self.folder = folder
        self._names = list(taken)

    def stream(self, name: str, kind: str, **info: Any) -> StreamWriter:
        """Begin a stream; `info` are fields of `StreamInfo`.

        Put its files into the writer's `folder`, name its `payload`, and give `set_frames` the
        reference time of each frame.
        """
        if not NAME.fullmatch(name):
            raise InputError(f"'{name}' cannot name a stream: use letters, digits, '_' and '-'.")
        if name_key(name) in map(name_key, self._names):
            raise InputError(f"The take already has a stream '{name}'; nothing is overwritten.")
        self._names.append(name)
        return StreamWriter(self.folder / STREAMS_FOLDER / name, StreamInfo(kind, **info))


@contextmanager
def new_take(
    study: Study,
    scene: str,
    *,
    board: bool = False,
    subject: str | None = None,
    activity: str | None = None,
    marks: Sequence[Activity] = (),
    tags: Sequence[str] = (),
    simulated: bool | None = None,
    recorded_ns: int | None = None,
    rig: Rig | None = None,
) -> Iterator[Draft]:
    """Write the scene's next take. It comes last in the study unless `recorded_ns` is given.

    Args:
        study: The study.
        scene: The scene's name.
        board: Whether it is a board take.
        subject: Who is in the take; `s07+s08` for two.
        activity: What they do, for the whole take.
        marks: Activities with their spans of time.
        tags: Words such as `occluded`, which can choose an extra test set.
        simulated: Whether to mark it as simulated; by default as the rig is.
        recorded_ns: When it was recorded, in Unix time.
        rig: The rig to keep with it; by default the study's.

    Yields:
        A draft to add the streams to. It becomes a take when the `with` block ends.

    Examples:
        >>> with rfcapture.new_take(study, "lab1", subject="s07") as draft:
        ...     add_my_streams(draft)
    """
    check_scene(scene)
    rig = rig or study.rig
    with _hidden_folder(study.recordings_dir) as folder:
        yield (draft := Draft(folder))
        manifest = Manifest(
            recorded_ns=recorded_ns or 0,
            is_board=board,
            simulated=rig.simulated if simulated is None else simulated,
            subject=subject,
            activity=activity,
            marks=list(marks),
            tags=list(tags),
        )
        draft.take = Take(_publish(study, scene, folder, manifest, rig), manifest)


@contextmanager
def extend_take(take: Take) -> Iterator[Draft]:
    """Add streams recorded elsewhere to a take, changing no file in it.

    An empty stream, which a failed driver leaves, is set aside for one of the same name.

    Args:
        take: The take.

    Yields:
        A draft to add the streams to. They join the take when the `with` block ends.

    Examples:
        >>> with rfcapture.extend_take(take) as draft:
        ...     add_my_streams(draft)
    """
    with _hidden_folder(take.path) as folder:
        yield (draft := Draft(folder, take.stream_names))
        for stream in (folder / STREAMS_FOLDER).iterdir():
            if (target := take.path / STREAMS_FOLDER / stream.name).exists():
                target.rename(target.with_name(f".{stream.name}.empty"))
            stream.rename(target)
        draft.take = Take(take.path, take.manifest, take.correction)


def reserve_take(study: Study, scene: str, manifest: Manifest) -> Path:
    """The folder of a take that nodes are about to record."""
    with _hidden_folder(study.recordings_dir) as folder:
        return _publish(study, scene, folder, manifest, study.rig)


def check_scene(scene: str) -> None:
    if problem := name_problem(scene):
        raise InputError(f"The scene {problem}")


@contextmanager
def _hidden_folder(parent: Path) -> Iterator[Path]:
    existed = parent.exists()
    try:
        with scratch_folder(parent, "draft") as folder:
            (folder / STREAMS_FOLDER).mkdir()
            yield folder
    finally:
        if not existed:
            with suppress(OSError):
                parent.rmdir()


def _publish(study: Study, scene: str, folder: Path, manifest: Manifest, rig: Rig) -> Path:
    save_snapshot(rig, folder / RIG_FOLDER)
    with FileLock(study.recordings_dir / ".numbers.lock"):
        numbers = study.last_numbers()
        scene = same_name(scene, numbers)
        numbers[scene] = numbers.get(scene, 0) + 1
        manifest.recorded_ns = manifest.recorded_ns or max(time.time_ns(), _latest_ns(study) + 1)
        manifest.save(folder)
        target = study.recordings_dir / scene / f"{numbers[scene]:04d}"
        target.parent.mkdir(exist_ok=True)
        shutil.move(folder, target)  # a rename, unless the scene is a link to another disk
        write_json(study.recordings_dir / NUMBERS_FILE, numbers)
    return target


def _latest_ns(study: Study) -> int:
    """Among the last take of each scene."""
    latest_ns = 0
    for folder in {folder.parent: folder for folder in study.take_folders()}.values():
        with suppress(InputError):
            latest_ns = max(latest_ns, read_manifest(folder).recorded_ns)
    return latest_ns
