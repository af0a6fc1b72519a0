"""A fresh take as a dataset, with no more products than its report shows."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import rfdataset
from rfcapture import Study, Take
from rfcore.errors import InputError
from rfcore.scratch import scratch_folder
from rfdataset import Dataset, Grid, SplitRules
from rfdataset.products.contents import Contents
from rfdataset.products.cubes import Cubes
from rfdataset.products.presence import Presence
from rfdataset.products.product import Radar
from rfdataset.sources.study import default_products
from rfdataset.sources.takes import take_samples
from rfdataset.splits.plan import SplitPlan
from rfdataset.writing.assembly import assembling
from rfdataset.writing.workers import Workers

_WORTH_PROCESSES_NS = 15_000_000_000  # a shorter take is done before they have started


class _ShownCubes(Cubes):
    def __init__(self, grid: Grid, radar: str) -> None:
        super().__init__(grid)
        self.radar = radar

    def lacking(self, radar: Radar) -> str | None:
        return super().lacking(radar) if radar.name == self.radar else "only one radar's are shown."


@contextmanager
def as_dataset(study: Study, take: Take) -> Iterator[Dataset]:
    """The take alone, through the very steps of a build, on the grid of the study's dataset."""
    grid = Grid()
    with suppress(InputError):
        grid = Grid.from_dict(rfdataset.open(study.dataset_path).attrs["grid"])
    whole = Contents.of(default_products([take]), grid, study.rig.label_skeleton)
    if Cubes.name in whole.products:
        whole.products[Cubes.name] = _ShownCubes(grid, next(iter(take.radars), ""))
    # Presence costs as much as all the rest, and only matters where the heatmaps show nobody.
    quick = replace(whole, products={n: p for n, p in whole.products.items() if n != Presence.name})
    with scratch_folder(study.root, "report") as folder:
        data = _assembled(study, take, quick, folder / "take.zarr")
        if quick != whole and data.takes[0].flagged["weak_echo"]:
            data = _assembled(study, take, whole, folder / "take.zarr")
        yield data


def _assembled(study: Study, take: Take, contents: Contents, path: Path) -> Dataset:
    try:
        samples = take_samples(study, take, contents)
    except InputError as error:
        raise InputError(f"{take.id}: " * (take.id not in str(error)) + str(error)) from error
    workers = Workers(None if take.end_ns - take.start_ns > _WORTH_PROCESSES_NS else 1)
    with assembling(path, "a take", workers) as assembly:
        assembly.run([samples], contents, SplitPlan(), SplitRules("100/0", "take", test_tags=()))
    return rfdataset.open(path)
