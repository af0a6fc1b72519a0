import json
import shutil

import pytest

import rfcapture
import rfdataset
from rfrig.sim.bulk import Plan, simulate


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Five people walk for two seconds each, labelled with the truth."""
    study = rfcapture.create_study(tmp_path_factory.mktemp("built"), simulated=True, cameras=0)
    simulate(study, Plan(subjects=[f"s0{n}" for n in range(1, 6)], seconds=2, true_labels=True))
    rfdataset.build(study, "80/20", cell_m=0.1, workers=1)
    return study


@pytest.fixture
def study(built, tmp_path):
    shutil.copytree(built.root, tmp_path / "étude 1")
    return rfcapture.Study(tmp_path / "étude 1")


@pytest.fixture
def build(run, study):
    def build(words="", exit_code=0):
        line = f"rfdataset build --workers 1 --json {words}"
        return json.loads(run(line, cwd=study.root, exit_code=exit_code).stdout)

    return build
