"""A build reads only the takes that have changed, and gives what a fresh build would."""

import os
import shutil
from dataclasses import replace

import pytest

import rfcalib
import rfdataset
from rfcapture import Study
from rfdataset.sources import aligning
from rfrig.sim.bulk import Plan, simulate
from tests.dataset.studies import chip_study, contents
from tests.dataset.test_losses import flip

SHORT = Plan(seconds=1, true_labels=True, effects=[])


@pytest.fixture
def study(tmp_path):
    study = chip_study(tmp_path)
    simulate(study, replace(SHORT, takes=2))
    rfdataset.build(study, "100/0", products=["heatmap"], cell_m=0.5, workers=1)
    return study


@pytest.fixture
def rebuild(study, monkeypatch):
    """Gives the numbers of the takes that were read, once the result is shown to be right."""
    read, take_samples = set(), aligning.take_samples

    def counting(study, take, *rest):
        read.add(int(take.id[-4:]))
        return take_samples(study, take, *rest)

    def rebuild(compared=True):
        read.clear()
        report = rfdataset.build(Study(study.root), workers=1)
        if not compared:
            return read
        found, fresh = set(read), study.root / "fresh.zarr"
        shutil.rmtree(fresh, ignore_errors=True)
        other = rfdataset.build(study, products=["heatmap"], cell_m=0.5, output=fresh, workers=1)
        assert contents(study.dataset_path) == contents(fresh)
        assert (report.failed, report.lost) == (other.failed, [])
        return found

    monkeypatch.setattr(aligning, "take_samples", counting)
    return rebuild


def test_each_kind_of_change_is_seen(study, rebuild):
    assert rebuild() == set()
    simulate(study, SHORT)
    assert rebuild() == {3}
    (study.root / "takes.csv").write_text("take,activity\nroom1/2,limp\n")
    assert rebuild() == {2}
    flip(next(study.dataset_path.glob("heatmap_*/c.*")), 9)
    assert rebuild() == {1}

    path = rfcalib.poses_path(study, study.take("room1/2"))
    poses, before = rfcalib.Poses.load(path), path.stat()
    replace(poses, position_m=poses.position_m + 0.01).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rebuild() == {1, 2, 3}
    flip(next(study.take("room1/1").path.rglob("adc_data.bin")), 99, keep_time=True)
    assert rebuild() == {1, 2, 3}
    (study.root / ".dataset.zarr.stamps").write_text("{")
    assert rebuild() == {1, 2, 3}


def test_a_first_walk_places_the_earlier_takes_anew_and_then_they_rest(study, rebuild):
    def sources():
        takes = rfdataset.open(study.dataset_path).takes
        return {radar.source for take in takes for radar in take.radars.values()}

    assert sources() == {"taped"}
    simulate(study, replace(SHORT, seconds=12))
    assert rebuild() == {1, 2, 3}
    assert sources() == {"walk and tape"}
    simulate(study, replace(SHORT, seconds=12))
    assert rebuild(compared=False) == {4}
