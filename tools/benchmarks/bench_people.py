"""Labels on real people: Shelf and CMU Panoptic."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tools.benchmarks.harness import DATA, Figure, benchmark


@benchmark
def shelf(scratch: Path) -> Iterator[Figure]:
    from tests.calibration.poses.shelf import SCORING, errors_m, label_shelf

    error_m = errors_m(*label_shelf(DATA))[0]
    synchronised_mm = 1000 * float(np.nanmean(error_m))
    work = "Shelf (real), OpenPose's keypoints"
    yield Figure(
        f"{work}: mean error", round(synchronised_mm), "mm", 46, None, "4D Association: 49"
    )
    rng = np.random.default_rng(2027)
    late_mm = [
        1000 * np.nanmean(errors_m(*label_shelf(DATA, missed=rng.integers(0, 76, 5)))[0])
        for _ in range(20)
    ]
    yield Figure(
        f"{work}, 20 random starts of 0 to 3 s: within 10 % of that",
        sum(mm < 1.1 * synchronised_mm for mm in late_mm),
        "times",
        at_least=20,
        beside=f"worst {max(late_mm):.1f} mm",
    )
    for views in ([range(5)], [(0, 2, 4), (1, 2, 3)], [(0, 1), (1, 3), (2, 4)]):
        error_m, radius_m = np.concatenate(
            [np.array(errors_m(*label_shelf(DATA, own)))[:, SCORING] for own in views], axis=1
        )
        held = 100 * (error_m < radius_m).sum() / np.isfinite(error_m).sum()
        own = f"{work}, {len(views[0])} cameras"
        beside = f"median radius {1000 * np.nanmedian(radius_m):.0f} mm"
        yield Figure(f"{own}: errors within error_m", held, "%", at_least=90, beside=beside)
        ratio = float(np.nanmedian(radius_m) / np.nanmedian(error_m))
        yield Figure(f"{own}: median radius over median error", ratio, "x", at_most=3)


@benchmark
def panoptic(scratch: Path) -> Iterator[Figure]:
    from tests.calibration.poses.shelf import label_panoptic

    for moment in ("06859", "13007"):
        poses = label_panoptic(DATA, moment, 30)[1]
        labelled, counted = len(poses.person_id), int(poses.bystanders[-1])
        work = f"Panoptic (real), moment {moment}: people of three"
        beside = f"{labelled} labelled, {counted} counted"
        yield Figure(work, labelled + counted, "", at_least=3, beside=beside)
