"""Gathering what is known about a take or a dataset into one page."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

import rfcalib
import rfdataset
from rfcapture import Study, Take, take_health
from rfcapture.corrections import Correction
from rfcapture.rig import RIG_FILE
from rfcore.errors import InputError, RigError
from rfcore.files import write_text
from rfcore.joints import side_of
from rfcore.progress import track
from rfcore.skeleton import BODY, Skeleton
from rfdataset import Dataset
from rfdataset.reading.summary import describe, split_table
from rfrig.report import charts, findings, scrubber
from rfrig.report.findings import Finding
from rfrig.report.samples import as_dataset
from rfrig.report.stills import stills
from rfrig.review.recorded import recorded_view
from rfrig.review.stored import StoredSamples
from rfrig.web import pages

MAX_DETAILED = 200  # takes with charts of their own; those with findings come first
_MARKS = 100  # on one time line


@dataclass
class _Page:
    title: str
    simulated: bool
    study: Study | None
    about: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    takes: dict[str, dict[str, Any]] = field(default_factory=dict)  # their charts
    calibrations: dict[str, dict[str, Any]] = field(default_factory=dict)  # by fingerprint
    whole: dict[str, Any] = field(default_factory=dict)  # the charts of all takes together
    card: dict[str, Any] | None = None
    skeleton: Skeleton = BODY
    typed: dict[str, Correction] = field(default_factory=dict)  # takes with notes, or excluded

    def add_streams(self, take: Take, fresh: bool) -> None:
        health = take_health(take)
        self.findings += findings.of_streams(take, health, fresh)
        self.takes.setdefault(take.id, {}).update(charts.streams(take, health))

    def add_calibration(self, calibration: rfcalib.CameraCalibration) -> None:
        report = self.calibrations[calibration.fingerprint] = calibration.report()
        self.findings += findings.of_calibration(report)

    def write(self, path: Path) -> dict[str, Any]:
        # A card is passed on, and should not tell where the study lies.
        home = f"{self.study.root}/" if self.study else ""
        found = [
            replace(f, found=f.found.replace(home, ""), advice=f.advice.replace(home, ""))
            for f in self.findings
        ]
        for name, shown in self.takes.items():
            marks = [vars(f) for f in found if f.take == name and f.at_s is not None]
            shown |= {
                "marks": marks[:_MARKS],
                "review": self.study and findings.review_command(name),
            }
        outcome: dict[str, Any] = {
            "verdict": findings.verdict(found),
            "record_again": None if self.card else findings.answer(found),
            "findings": findings.grouped(found),
        }
        facts: dict[str, Any] = {
            "sides": list(map(side_of, self.skeleton.keypoints)),
            "bones": self.skeleton.bones,
            "takes": list(self.takes.items()),
        }
        facts |= {"calibrations": self.calibrations, "whole": self.whole}
        plotly = Path(str(files("plotly"))) / "package_data" / "plotly.min.js"
        scripts = plotly, pages.TEMPLATES / "report.js"
        write_text(path, pages.render("report.html", scripts, page=self, facts=facts, **outcome))
        return {"path": path, **outcome}


def report_take(
    study: Study,
    take: Take,
    output: Path | None = None,
    images: bool = False,
    announce: Callable[[str], object] = lambda line: None,
) -> dict[str, Any]:
    """Calibrates, labels and places as a build would; what refuses the take is a finding.

    `announce` gets a line on the streams, and one on the labels, as soon as each is known.
    Returns the file's `path`, the `verdict`, the answer to `record_again` and the `findings`.
    """
    page = _Page(f"{'Board take' if take.is_board else 'Take'} {take.id}", take.simulated, study)
    page.add_streams(take, fresh=True)
    announce(_first_on_streams(page.findings))
    page.skeleton, page.typed = study.rig.label_skeleton, _typed([take])
    shown_as_dataset = False
    try:
        about = [f"{(take.end_ns - take.start_ns) / 1e9:.1f} s", f"{len(take.cameras)} cameras"]
        about += [f"{len(take.radars)} radars", *(f"subject {s}" for s in [take.subject] if s)]
        about += [*dict.fromkeys(activity.name for activity in take.activities), *take.tags]
        page.about.append(", ".join(about))
        if take.is_board:
            page.add_calibration(calibration := rfcalib.ensure_cameras(study, take))
            poses = [camera.camera_from_world.inverse() for camera in calibration.cameras]
            page.takes[take.id] |= {
                "calibration": calibration.fingerprint,
                "cameras": charts.cameras([c.name for c in calibration.cameras], poses),
            }
        else:
            announce(_first_on_labels(study, take))
            with as_dataset(study, take) as data:
                page.about.append(f"{len(data):,} samples; {_labels(data)}")
                _add_samples(page, data, {take.id: take}, images)
                shown_as_dataset = True
    except RigError as error:
        page.findings[:0] = findings.of_refusal(take, str(error))
    if not shown_as_dataset:
        _add_recorded(page, study, take, images)
    return page.write(output or study.reports_dir / f"{take.id.replace('/', '-')}.html")


def report_dataset(path: Path, output: Path | None = None, images: bool = False) -> dict[str, Any]:
    """Computes and changes nothing. A study that holds the dataset adds its takes' logs."""
    data, summary = rfdataset.open(path), rfdataset.summarize(path)
    home, name = Path(data.path).resolve().parent, Path(data.path).resolve().name
    study = Study(home) if (home / RIG_FILE).is_file() else None
    page = _Page(f"Dataset {name}", bool(summary["simulated_takes"]), study)
    records, takes = {record.id: record for record in data.takes}, {}
    if study and data.attrs["origin"] == "a study":
        catalog = study.catalog()
        takes = {take.id: take for take in catalog.takes}
        here = [takes[name] for name in records if name in takes]
        for take in track(here, "Reading the takes' logs", len(here)):
            page.add_streams(take, fresh=False)
        page.typed = _typed(catalog.everything)
        page.typed |= {
            n: Correction(exclude=True) for n in catalog.excluded_ids - page.typed.keys()
        }
        page.findings += findings.of_changes(study, catalog, records, summary["left_out"])
    if images and not takes:
        raise InputError(f"{path} holds no camera images, and no study's videos lie beside it.")
    balance = page.whole["balance"] = charts.balance(data)
    page.findings += findings.of_dataset(summary, balance["activity"])
    first, *lines = describe(summary | {"path": name})
    page.about = [first.removeprefix(f"{name}: "), _labels(data)]
    page.card = {"lines": lines, "splits": split_table(summary), "attrs": data.attrs}
    page.card["arrays"] = {k: v for k, v in summary["arrays"].items() if "/" not in k}
    _add_samples(page, data, takes, images)
    folder = study.reports_dir if study else home
    return page.write(output or folder / f"{Path(name).stem}.html")


def _typed(takes: Iterable[Take]) -> dict[str, Correction]:
    return {t.id: t.correction for t in takes if t.correction.notes or t.correction.exclude}


def _add_recorded(page: _Page, study: Study, take: Take, images: bool) -> None:
    """Whatever can be shown of a board take or a refused one. What cannot is among the findings."""
    shown = page.takes[take.id]
    with suppress(RigError, OSError):
        view = recorded_view(study, take)
        shown["stills"] = stills(study, take, view) if images else []
        shown["clip"] = scrubber.recorded_clip(view)


def _first_on_streams(found: list[Finding]) -> str:
    if harmful := [finding.found for finding in found if finding.again]:
        return f"Streams: damaged. {harmful[0]}"
    return "Streams: usable, with points to check." if found else "Streams: good."


def _first_on_labels(study: Study, take: Take) -> str:
    if not rfcalib.can_be_labelled(study, take):
        return "Labels: none."
    summary = rfcalib.summarize_poses(rfcalib.ensure_poses(study, take))
    if not summary["people"]:
        return "Labels: nobody was found."
    people = "1 person" if summary["people"] == 1 else f"{summary['people']} people"
    return f"Labels: {people}, with {100 * summary['keypoints_known']:.0f} % of the keypoints."


def _labels(data: Dataset) -> str:
    sources = sorted({record.labels for record in data.takes if record.labels})
    modelled = any(record.is_model_labelled for record in data.takes)
    kind = "poses are model-labelled" if modelled else "poses"
    return f"{kind}: {', '.join(sources)}" if sources else "no poses"


def _add_samples(page: _Page, data: Dataset, takes: Mapping[str, Take], images: bool) -> None:
    records, page.skeleton = data.takes, data.skeleton
    edges = np.searchsorted(data.array("take"), np.arange(len(records) + 1))
    own = {record.id: slice(*edges[row : row + 2]) for row, record in enumerate(records)}
    for record in records:
        error_m = charts.median(data.array("pose_error_m")[own[record.id]])
        page.findings += findings.of_samples(record, error_m)
    calibrations = _stored_calibrations(page.study, {r.calibration for r in records})
    for stored in calibrations.values():
        page.add_calibration(stored)

    worst_last = sorted(page.findings, key=lambda finding: finding.level == "fix")
    levels = {finding.take: finding.level for finding in worst_last}
    clips = scrubber.clips(data, [take for take, level in levels.items() if level == "fix"])
    rank = {"fix": 0, "check": 1, None: 2}
    ranked = sorted(records, key=lambda r: (r.id not in clips, rank[levels.get(r.id)]))
    logs, page.takes, samples = page.takes, {}, StoredSamples(data)
    for record in ranked[:MAX_DETAILED]:
        name = record.id
        shown = page.takes[name] = logs.get(name, {}) | {"level": levels.get(name)}
        shown |= charts.rig(data, record, data.array("pose")[own[name]])
        shown |= {"calibration": record.calibration, "clip": clips.get(name)}
        if images and page.study and name in clips and name in takes:
            with suppress(InputError):  # files that are gone are among the findings
                shown["stills"] = stills(page.study, takes[name], samples.view(name))
    summary = rfdataset.summarize(data.path)
    page.whole |= {key: summary[key] for key in ("samples", "dropped", "flagged")}
    page.whole |= {"keypoints": charts.keypoints(data), "floor": charts.floor(data)}


def _stored_calibrations(
    study: Study | None, wanted: set[str | None]
) -> dict[str, rfcalib.CameraCalibration]:
    """Those that the labels were made with, by fingerprint, if the study still has them."""
    found = {}
    for path in sorted(study.calibration_dir.glob("cameras/*/*.toml")) if study else ():
        with suppress(InputError):
            if (calibration := rfcalib.CameraCalibration.load(path)).fingerprint in wanted:
                found[calibration.fingerprint] = calibration
    return found
