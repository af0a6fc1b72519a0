"""A second copy of a dataset's metadata and small arrays, inside the dataset.

One flipped bit there would cost the labels of every take whose raw files are gone.
"""

import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rfcore.errors import InputError
from rfcore.files import replacing
from rfcore.text import read_json

SPARE_FILE = ".spare.zip"


def write_spare(root: Path, files: Iterable[Path]) -> None:
    with replacing(root / SPARE_FILE) as partial, zipfile.ZipFile(partial, "w") as spare:
        for file in sorted(files):
            # A ZipInfo has a fixed date, so the same inputs give the same bytes.
            spare.writestr(zipfile.ZipInfo(file.relative_to(root).as_posix()), file.read_bytes())


def restore_from_spare(root: Path) -> list[str]:
    """Replace the files that differ from their sound copy, and name them."""
    restored = []
    damage = OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error
    with suppress(*damage), zipfile.ZipFile(root / SPARE_FILE) as spare:
        if _written_again(root / "zarr.json", len(spare.read("zarr.json"))):
            return []
        for name in spare.namelist():
            content, file = spare.read(name), root / name
            inside = file.resolve().is_relative_to(root.resolve())
            if inside and not (file.is_file() and file.read_bytes() == content):
                with replacing(file) as partial:
                    partial.write_bytes(content)
                restored.append(name)
    return restored


def _written_again(metadata: Path, size_bytes: int) -> bool:
    """Whether another program has stored the dataset in its own way, which is no damage."""
    with suppress(InputError, OSError):
        return metadata.stat().st_size != size_bytes and bool(read_json(metadata))
    return False
