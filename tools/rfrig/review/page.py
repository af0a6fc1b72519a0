"""The review page: what it knows about a study, which it reads on demand."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import rfdataset
from rfcapture import Study, Take
from rfcapture.corrections import TABLE_FILE, Correction, read_corrections
from rfcapture.manifest import Manifest
from rfcapture.names import same_name
from rfcapture.study import NUMBERS_FILE
from rfcore.errors import InputError, RigError, suggestion
from rfrig.report.charts import rounded
from rfrig.report.findings import is_corrected
from rfrig.review import replies
from rfrig.review.footage import TakeFootage
from rfrig.review.marks import CLEARABLE, Marks
from rfrig.review.predictions import Predictions, finished_runs
from rfrig.review.ranking import Ranking
from rfrig.review.recorded import recorded_view
from rfrig.review.replies import Reply
from rfrig.review.stored import StoredSamples
from rfrig.review.views import TakeView
from rfrig.web import pages
from rfrig.web.live.server import serving


@dataclass(frozen=True)
class _Open:
    """The take that is being looked at."""

    id: str
    view: TakeView
    footage: TakeFootage | None  # None if its files are gone
    samples: slice | None  # its part of the stored samples


class Review:
    """Each method but `refresh` and `close` answers one request of the page."""

    def __init__(self, study: Study) -> None:
        self._study, self._marks = study, Marks(study)
        self._runs = finished_runs(study.runs_dir)
        self._stamps: dict[str, object] = {}
        self._stored: StoredSamples | None = None
        self._ranking: Ranking | None = None
        self._predictions: Predictions | None = None
        self._takes: dict[str, Take] = {}
        self._corrections: dict[str, Correction] = {}
        self._open: _Open | None = None
        self.refresh()
        if not self._takes:
            raise InputError("The study has no take of a person. Run `rfcapture record` first.")

    def refresh(self) -> None:
        """Follow a build, a new take or an edit of takes.csv."""
        study = self._study
        built = _stamp(study.dataset_path / "zarr.json")
        listed = built, _stamp(study.root / TABLE_FILE), _stamp(study.recordings_dir / NUMBERS_FILE)
        if built != self._stamps.get("built"):
            self.close()
            self._stored = self._ranking = self._predictions = None
            if built and (data := rfdataset.open(study.dataset_path)).attrs["origin"] == "a study":
                self._stored = StoredSamples(data)
                self._ranking = Ranking(self._stored)
            self._stamps["built"] = built
        if listed != self._stamps.get("listed"):
            self._list_takes()
            self._stamps["listed"] = listed

    def close(self) -> None:
        if self._open and self._open.footage:
            self._open.footage.close()
        self._open = None

    def state(self) -> Reply:
        self._runs = finished_runs(self._study.runs_dir) | self._runs
        return {
            "version": self._version,
            "built": self._stored is not None,
            "takes": [[name, self._about(take)] for name, take in self._takes.items()],
            "runs": list(self._runs),
            "run": self._predictions and self._predictions.run.name,
            "undo": self._marks.last,
        }

    def worst(self, query: Reply) -> list[Reply]:
        if not (ranking := self._ranking):
            return []
        if query["kind"] == "model" and self._predictions:
            spans = ranking.model(self._corrections, self._predictions)
        else:
            rank = ranking.flagged if query["kind"] == "flagged" else ranking.labels
            spans = rank(self._corrections)
        return list(map(vars, spans))

    def find(self, query: Reply) -> Reply:
        """The take and time of a sample's number."""
        count, number = len(self._stored.data) if self._stored else 0, str(query.get("sample", ""))
        if not (self._stored and number.isdecimal() and int(number) < count):
            known = f"They run from 0 to {count - 1}." if count else "Run `rfdataset build` first."
            raise InputError(f"The dataset has no sample {number}. {known}")
        data = self._stored.data
        record = data.takes[data.array("take")[int(number)]]
        return {
            "take": record.id,
            "at_s": (int(data.array("time_ns")[int(number)]) - record.zero_ns) / 1e9,
        }

    def take(self, query: Reply) -> Reply:
        take = self.named(query["take"])
        shown, cells = self._opened(take), self._marks.cells(take.id)
        reply = replies.timeline(take, shown.view) | {
            "id": take.id,
            "notes": self._notes(take, shown),
        }
        reply["cells"] = {column: cells[column] for column in CLEARABLE if cells.get(column)}
        if self._ranking and shown.samples:
            reply["jump_cm"] = rounded(100 * self._ranking.jump_m[shown.samples], 1)
        if self._predictions and shown.samples:
            reply["model_cm"] = rounded(100 * self._predictions.error_m[shown.samples], 1)
        return reply

    def sample(self, query: Reply) -> Reply:
        shown = self._opened(self.named(query["take"]))
        sample = min(int(query["index"]), len(shown.view.time_ns) - 1)
        predicted_m = shown.view.pose_m[sample, :0]
        if self._predictions and shown.samples:
            predicted_m = self._predictions.at(shown.samples.start + sample)
        stills = shown.footage.at(sample) if shown.footage else {}
        options = query.get("large", ""), query.get("zoom") == "true"
        tiles = replies.tiles(shown.view, sample, stills, predicted_m, *options)
        return {"version": self._version, "tiles": tiles}

    def mark(self, body: Reply) -> Reply:
        take = self.named(body["take"])
        # Halfway to the neighbours, so that rounding can neither add a sample nor lose one.
        half_ns = self._opened(take).view.period_ns // 2
        start_ns, end_ns = (round(1e9 * seconds) for seconds in body["span_s"])
        if body["action"] == "trim" and start_ns == end_ns:
            raise InputError("Choose the span to keep first: drag on the time line.")
        span_ns = start_ns - half_ns, end_ns + half_ns
        self._marks.mark(take, body["action"], span_ns, body.get("name", ""))
        return {"said": f"Written to {TABLE_FILE}. {self._marks.last}."}

    def undo(self, _: Reply) -> Reply:
        return {"said": f"Undone. {self._marks.undo()}."}

    def choose_run(self, body: Reply) -> Reply:
        """The page names one of the listed runs, or none."""
        if not body["run"]:
            self._predictions = None
        elif body["run"] in self._runs:
            self.predict(self._runs[body["run"]])
        else:
            raise InputError(
                f"There is no run '{body['run']}'. {suggestion(body['run'], self._runs)}"
            )
        return {}

    def predict(self, run: Path) -> None:
        if not self._stored:
            raise InputError(
                "A run is shown on the dataset's samples. Run `rfdataset build` first."
            )
        self._predictions = Predictions.of(run, self._stored)
        self._runs[run.name] = run

    def named(self, name: str) -> Take:
        scene, _, number = name.rstrip("/").rpartition("/")
        if (found := same_name(f"{scene}/{number.zfill(4)}", self._takes)) not in self._takes:
            hint = suggestion(name, self._takes)
            raise InputError(f"The study has no take '{name}' of a person. {hint}")
        return self._takes[found]

    @property
    def _version(self) -> str:
        return self._stored.data.attrs["fingerprint"] if self._stored else ""

    def _list_takes(self) -> None:
        study, catalog = self._study, self._study.catalog()
        corrections = read_corrections(study.root / TABLE_FILE, study.last_numbers())
        takes = {t.id: t for t in (*catalog.takes, *catalog.excluded) if not t.is_board}
        for record in self._stored.data.takes if self._stored else ():
            if record.id not in takes and record.recorded:  # its files have been moved away
                manifest, correction = Manifest(**record.recorded), corrections.get(record.id)
                path = study.recordings_dir / record.id
                takes[record.id] = Take(path, manifest, correction or Correction())
        self._takes, self._corrections = dict(sorted(takes.items())), corrections

    def _opened(self, take: Take) -> _Open:
        if self._open and self._open.id == take.id:
            return self._open
        self.close()
        stored, own, footage = self._stored, None, None
        if stored and take.id in stored.rows:
            own = stored.of_take(stored.rows[take.id])
        if stored and own and own.stop > own.start:
            view = stored.view(take.id)
        else:
            view, own = recorded_view(self._study, take), None
        if not len(view.time_ns):
            raise InputError(
                f"{take.id} is too short to hold a sample. Exclude it in {TABLE_FILE}."
            )
        with suppress(RigError, OSError):
            footage = TakeFootage(self._study, take, view)
        self._open = _Open(take.id, view, footage, own)
        return self._open

    def _about(self, take: Take) -> str:
        row = self._stored.rows.get(take.id) if self._stored else None
        splits = self._stored.data.takes[row].samples if self._stored and row is not None else None
        where = "not in the dataset" if splits is None else ", ".join(splits) or "in no split"
        words = take.subject, "excluded" if take.correction.exclude else where
        return " · ".join(filter(None, words))

    def _notes(self, take: Take, shown: _Open) -> list[str]:
        notes = [take.correction.notes and f"Your notes: {take.correction.notes}"]
        if self._stored and shown.samples:
            record = self._stored.data.takes[self._stored.rows[take.id]]
            if take.correction.exclude or is_corrected(take, record):
                notes.append(f"The dataset does not follow {TABLE_FILE} yet. Run: rfdataset build")
            if not shown.footage:
                notes.append("Its recorded files are gone or damaged, so there is no video.")
            if self._predictions and np.isnan(self._predictions.error_m[shown.samples]).all():
                notes.append("The run is shown on test samples only, and this take has none.")
            notes += record.notes
        else:
            where = "It is not in the dataset, and is shown from its own files."
            notes.append(f"{where} {shown.view.note} For its verdict: rfdataset report {take.id}")
        return list(filter(None, notes))


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None


@contextmanager
def serve_review(review: Review, study: Study, listen: str | None = None) -> Iterator[str]:
    """Give the page's link. Requests are answered one at a time, on the study as it then is."""
    lock = threading.Lock()

    def fresh(answer: Callable[..., Any], *values: Reply) -> Any:
        with lock:
            review.refresh()
            return answer(*values)

    def rank_early() -> None:
        with suppress(RigError, OSError):
            fresh(review.worst, {"kind": "labels"})

    reads = {
        "worst": review.worst,
        "find": review.find,
        "take": review.take,
        "sample": review.sample,
    }
    writes = {"mark": review.mark, "undo": review.undo, "run": review.choose_run}
    routes = (
        {name: partial(fresh, answer) for name, answer in own.items()} for own in (reads, writes)
    )
    scripts = [pages.TEMPLATES / f"review{part}.js" for part in ("-tiles", "-timeline", "")]
    values = {"study": study.root.name, "simulated": study.rig.simulated}
    html = pages.render("review.html", scripts, connect=True, **values)
    with closing(review), serving(html, partial(fresh, review.state), listen, *routes) as url:
        # While the browser is being opened. Whatever fails here, the page will ask for again.
        threading.Thread(target=rank_early, daemon=True).start()
        yield url
