"""What describes a release: its card, licence, citation, Croissant metadata and checksums."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml

import rfradar
from rfcore.disk import in_units
from rfcore.errors import InputError, suggestion
from rfcore.files import file_sha256, write_json, write_text
from rfcore.text import name_key
from rfcore.workers import in_threads
from rfdataset.publishing.croissant import croissant
from rfdataset.reading.dataset import Dataset
from rfdataset.reading.summary import SPLIT_UNITS, split_table, summarize
from rfdataset.storage.store import Store

FILES = ("README.md", "LICENSE", "CITATION.cff", "croissant.json", "SHA256SUMS")
_CC = "https://creativecommons.org/"
LICENCES = {
    **{
        f"CC-{terms}-4.0": f"{_CC}licenses/{terms.lower()}/4.0/legalcode"
        for terms in ("BY", "BY-SA", "BY-NC", "BY-NC-SA", "BY-ND", "BY-NC-ND")
    },
    "CC0-1.0": f"{_CC}publicdomain/zero/1.0/legalcode",
    "ODC-By-1.0": "https://opendatacommons.org/licenses/by/1-0/",
    "ODbL-1.0": "https://opendatacommons.org/licenses/odbl/1-0/",
    "CDLA-Permissive-2.0": "https://cdla.dev/permissive-2-0/",
}
_ON_THE_HUB = {"ODC-By-1.0": "odc-by", "ODbL-1.0": "odbl"}


@dataclass(frozen=True)
class Imprint:
    name: str
    licence: str  # an SPDX id
    authors: Sequence[str]
    number: int  # of the release
    sample: bool

    @property
    def makers(self) -> Sequence[str]:
        return self.authors or [f"The makers of {self.name}"]


def licence_id(typed: str) -> str:
    if found := [known for known in LICENCES if name_key(known) == name_key(typed)]:
        return found[0]
    raise InputError(f"rfrig does not know the licence '{typed}'. {suggestion(typed, LICENCES)}")


def write_documents(folder: Path, imprint: Imprint) -> None:
    """`folder` already holds the dataset."""
    store = folder / f"{imprint.name}.zarr"
    data, summary, url = (
        Dataset(Store(store), None, None),
        summarize(store),
        LICENCES[imprint.licence],
    )
    write_text(folder / "README.md", _card(data, summary, imprint))
    write_text(
        folder / "LICENSE",
        f"{imprint.name}, by {'; '.join(imprint.makers)}, is licensed under {imprint.licence}.\n"
        f"The terms are at {url}\n\nSPDX-License-Identifier: {imprint.licence}\n",
    )
    citation = {
        "cff-version": "1.2.0",
        "message": "If you use this dataset, please cite it as below.",
        "type": "dataset",
        "title": imprint.name,
        "version": str(imprint.number),
        "authors": [_author(name) for name in imprint.makers],
    }
    # CITATION.cff 1.2 knows no licence that is newer than itself.
    citation |= {"license-url": url} if "CDLA" in imprint.licence else {"license": imprint.licence}
    write_text(folder / "CITATION.cff", _yaml(citation))
    about = imprint.name, imprint.makers, url, imprint.number
    write_json(
        folder / "croissant.json", croissant(summary, file_sha256(store / "zarr.json"), *about)
    )
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    sums = zip(in_threads(file_sha256, paths), paths, strict=True)
    lines = (f"{digest}  {path.relative_to(folder).as_posix()}\n" for digest, path in sums)
    write_text(folder / "SHA256SUMS", "".join(lines))


def _author(name: str) -> dict[str, str]:
    family, comma, given = map(str.strip, name.partition(","))
    return {"family-names": family, "given-names": given} if comma else {"name": name}


def _yaml(content: dict[str, Any]) -> str:
    return str(yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def _card(data: Dataset, summary: dict[str, Any], imprint: Imprint) -> str:
    sizes = ["n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M"]
    header = {
        "pretty_name": imprint.name,
        "license": _ON_THE_HUB.get(imprint.licence, imprint.licence.lower()),
        "task_categories": ["keypoint-detection"],
        "tags": ["radar", "mmwave", "human-pose", "zarr"],
        "size_categories": [sizes[np.clip(len(str(len(data))) - 3, 0, len(sizes) - 1)]],
        "viewer": False,
    }
    radars = {name: [take.radars[name] for take in data.takes] for name in data.radars}
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"text": _as_text, "cm": _median_cm}
    template = environment.from_string(files(__package__).joinpath("card.md.j2").read_text("utf-8"))
    return f"---\n{_yaml(header)}---\n" + template.render(
        imprint=imprint,
        summary=summary,
        size=in_units(summary["bytes"]),
        data=data,
        people=len({name for take in data.takes for name in take.subjects}),
        scenes=len({take.scene for take in data.takes}),
        table=split_table(summary),
        unit=SPLIT_UNITS[summary["split_unit"]],
        radars=radars,
        profiles={key: rfradar.Profile.from_dict(p) for key, p in data.attrs["profiles"].items()},
        cameras=sorted({len(cameras) for cameras in data.attrs["calibrations"].values()}),
        modelled=any(take.is_model_labelled for take in data.takes),
        unchecked=sum(any(r.checked is not True for r in t.radars.values()) for t in data.takes),
        label_errors_m=data.array("pose_error_m"),
        licence_url=LICENCES[imprint.licence],
    )


def _as_text(value: object) -> str:
    """So that Markdown shows it as it is."""
    return re.sub(r"([\\`*\[\]<>|&~#])", r"\\\1", " ".join(str(value).split()))


def _median_cm(values_m: Any) -> str:
    values_m = np.array(values_m, float)
    known_m = values_m[np.isfinite(values_m)]
    return f"{100 * np.median(known_m):.1f} cm" if known_m.size else "not known"
