"""Whether a test set shares people with training, which makes every score on it too good."""

from collections.abc import Sequence

from rfdataset.storage.layout import TEST, TRAIN, VALIDATION
from rfdataset.storage.records import StoredTake


def leak_of(takes: Sequence[StoredTake], split: str = TEST) -> str | None:
    """A clause that says how, if it does or may. It names nobody, as it goes into results."""
    learning = [take for take in takes if take.samples.keys() & {TRAIN, VALIDATION}]
    tested = [take for take in takes if split in take.samples]
    known, new = ({name for take in side for name in take.subjects} for side in (learning, tested))
    if known & new:
        count = (
            f"{len(known & new)} of its {len(new)} people are" if len(new) > 1 else "its person is"
        )
        return f"{count} also in training"
    if {take.recording for take in learning} & {take.recording for take in tested}:
        return "it is cut from the takes of training"
    if learning and tested and not all(take.subjects for take in (*learning, *tested)):
        return "not every take names its subject, so a person may be on both sides"
    return None
