"""What the user marks on the review page, as cells of takes.csv, and undoing it."""

from dataclasses import dataclass, replace

from rfcapture import Study, Take
from rfcapture.corrections import PLACEHOLDERS, TABLE_FILE, cells_of, correct, decimal_mark
from rfcore.errors import InputError

SpanNs = tuple[int, int]
"""From the untrimmed start."""

CLEARABLE = ("drop", "start_s", "end_s", "exclude", "activity", "subject")


@dataclass(frozen=True)
class _Change:
    take: str
    said: str
    before: dict[str, str]
    after: dict[str, str]


class Marks:
    """The file is read afresh for each change, so the user may edit it meanwhile."""

    def __init__(self, study: Study) -> None:
        self._study, self._path = study, study.root / TABLE_FILE
        self._done: list[_Change] = []

    @property
    def last(self) -> str | None:
        """What `undo` would undo."""
        return self._done[-1].said if self._done else None

    def cells(self, take: str) -> dict[str, str]:
        return cells_of(self._path, take, self._study.last_numbers())

    def mark(self, take: Take, action: str, span_ns: SpanNs, name: str = "") -> None:
        """`name` is an activity or a subject, or the column to clear."""
        name, span = " ".join(name.split()), self._span(span_ns)
        if action in ("activity", "subject") and name.casefold() in ("", *PLACEHOLDERS):
            raise InputError(f"Type the name of the {action} first.")
        if action == "drop":
            spans = map(self._span, _merged([*take.correction.drop, span_ns]))
            said, cells = f"no labels at {span} s", {"drop": "; ".join(spans)}
        elif action == "trim":
            said, (start, end) = f"trimmed to {span} s", span.split("-")
            cells = {"start_s": start, "end_s": end}
        elif action == "exclude":
            said, cells = "excluded", {"exclude": "yes"}
        elif action == "activity":
            said, cells = f"{name} at {span} s", {"activity": self._named(take, span_ns, name)}
        elif action == "subject":
            said, cells = f"the subject is {name}", {"subject": name}
        elif action == "clear" and name in CLEARABLE:
            said, cells = f"{name} is cleared", {name: ""}
        else:
            raise InputError(f"There is no mark '{action}'.")
        now = self.cells(take.id)
        correct(self._path, take.id, cells, self._study.last_numbers())
        before = {column: now.get(column, "") for column in cells}
        self._done.append(_Change(take.id, f"{take.id}: {said}", before, cells))

    def undo(self) -> str:
        """Put the last mark's cells back, and say what it was."""
        if not self._done:
            raise InputError("There is nothing to undo.")
        change = self._done[-1]
        now = self.cells(change.take)
        if edited := [c for c, cell in change.after.items() if now.get(c, "") != cell]:
            self._done.pop()
            raise InputError(
                f"{edited[0]} of {change.take} has since been edited in {TABLE_FILE}, and is left "
                "as it is there."
            )
        correct(self._path, change.take, change.before, self._study.last_numbers())
        return self._done.pop().said

    def _span(self, span_ns: SpanNs) -> str:
        start, end = (f"{max(ns, 0) / 1e9:.3f}".removesuffix("0") for ns in span_ns)
        return f"{start}-{end}".replace(".", decimal_mark(self._path))

    def _named(self, take: Take, span_ns: SpanNs, name: str) -> str:
        """The take's intervals, with this one laid over them."""
        whole = replace(take, correction=replace(take.correction, start_ns=None, end_ns=None))
        intervals = [(span_ns, name)]
        for old in whole.activities:
            start_ns, end_ns = old.start_ns - take.span_ns[0], old.end_ns - take.span_ns[0]
            parts = (start_ns, min(end_ns, span_ns[0])), (max(start_ns, span_ns[1]), end_ns)
            intervals += [(part, old.name) for part in parts if part[1] - part[0] > 10**6]
        if odd := [text for _, text in intervals if ";" in text]:
            raise InputError(
                f"'{odd[0]}' has a ';', which separates activities. Choose another name."
            )
        return "; ".join(f"{text}@{self._span(span)}" for span, text in sorted(intervals))


def _merged(spans: list[SpanNs]) -> list[SpanNs]:
    merged: list[SpanNs] = []
    for start_ns, end_ns in sorted(spans):
        if merged and start_ns <= merged[-1][1] + 10**6:
            merged[-1] = merged[-1][0], max(merged[-1][1], end_ns)
        else:
            merged.append((start_ns, end_ns))
    return merged
