"""`rfdataset publish`, on a study with a marker wherever a lab types anything."""

import json
import re
import shutil
import subprocess
from contextlib import chdir

import mlcroissant
import numpy as np
import pytest
import xarray
import yaml

import rfcapture
import rfdataset
from rfrig.sim.bulk import Plan, simulate

PEOPLE = ["Zzmark Ada", "Zzmark Bruno", "Zzmark Chen", "Zzmark Dara"]
PUBLISH = "rfdataset publish --licence cc-by-4.0 --author 'Family, Given' -o"
TRAIN = "rfdataset train-reference --model mm-pose --minutes 0.01 --json"


def consent(study, *answers):
    rows = [
        f"{name};{answer};zzmark@example.org" for name, answer in zip(PEOPLE, answers, strict=True)
    ]
    (study.root / "subjects.csv").write_text("\n".join(["Subject;Consent;Mail", *rows]))


@pytest.fixture(scope="module")
def marked(tmp_path_factory, run):
    root = tmp_path_factory.mktemp("zzmark") / "zzmark-study"
    study = rfcapture.create_study(root, simulated=True, cameras=0)
    rig = root / "rig.toml"
    rig.write_text(
        rig.read_text().replace("[nodes.", "[nodes.zzmark").replace('node = "', 'node = "zzmark')
    )
    study = rfcapture.Study(root)
    simulate(study, Plan(subjects=[f"zzmark{n}" for n in range(4)], seconds=3, true_labels=True))
    for folder in (study.recordings_dir, study.poses_dir):
        (folder / "room1").rename(folder / "zzmark-flat")
    (study.recordings_dir / ".numbers.json").unlink()
    rows = [
        f"zzmark-flat/{n},{name},walk <b>|,zzmark-tag,zzmark" for n, name in enumerate(PEOPLE, 1)
    ]
    (root / "takes.csv").write_text("\n".join(["take,subject,activity,tags,notes", *rows]))
    consent(study, "yes", "yes", "yes", "")
    rfdataset.build(study, rfdataset.SplitRules(test_subjects=(PEOPLE[2],)), cell_m=0.2, workers=1)
    run(TRAIN, cwd=root)
    run(PUBLISH, root.parent / "walks", cwd=root)
    return study


@pytest.fixture
def release(marked):
    return marked.root.parent / "walks"


@pytest.fixture
def study(marked, tmp_path):
    return rfcapture.Study(shutil.copytree(marked.root, tmp_path / "study"))


def test_no_marker_or_date_is_in_any_byte_of_a_release_its_export_or_a_model(marked, release, run):
    run("rfdataset export -o", release.parent / "out/walks.h5", release / "walks.zarr")
    run(f"{TRAIN} -o", release.parent / "out/run", release / "walks.zarr")
    start_ns = marked.takes()[0].start_ns
    found = [
        *release.rglob("*"),
        *(release.parent / "out").rglob("*"),
        *marked.runs_dir.glob("*/model*"),
    ]
    for file in filter(lambda path: path.is_file(), found):
        content = file.name.encode() + file.read_bytes()
        assert b"zzmark" not in content.lower(), file
        assert not re.search(rb"\b%s\d{14}\b" % str(start_ns)[:5].encode(), content), file
    data = rfdataset.open(release / "walks.zarr")
    assert max(data.array(p).max() for p in data.store.paths if p.endswith("time_ns")) < 4e9


def test_it_holds_the_consenting_people_s_samples_as_they_were(marked, release, run):
    ours, theirs = rfdataset.open(marked.dataset_path), rfdataset.open(release / "walks.zarr")
    kept, published = ours.read(ours.array("take") < 3), theirs.read()
    for field in ("time_ns", "pose_time_ns"):
        shift_ns = kept.pop(field) - published.pop(field)
        assert len(np.unique(np.c_[kept["take"], shift_ns], axis=0)) == 3
    np.testing.assert_equal(published, kept)
    run("rfdataset verify", release / "walks.zarr")
    assert xarray.open_datatree(release / "walks.zarr", engine="zarr").pose.shape[0] == len(theirs)
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=release, check=True)


def test_its_documents_are_valid_and_the_card_s_code_runs(release):
    croissant = mlcroissant.Dataset(release / "croissant.json")
    counts = [row["splits/samples"] for row in croissant.records("splits")]
    assert sum(counts) == len(rfdataset.open(release / "walks.zarr"))
    _, header, card = (release / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(header)["license"] == "cc-by-4.0"
    assert r"walk \<b\>\|" in card
    assert "3 of the 3 takes are simulated" in card
    with chdir(release):
        for code in re.findall(r"(?s)```python\n(.*?)```", card):
            exec(code, {})
    authors = yaml.safe_load((release / "CITATION.cff").read_text())["authors"]
    assert authors == [{"family-names": "Family", "given-names": "Given"}]


def test_a_model_of_the_study_knows_the_published_samples_that_it_saw(study, run, tmp_path):
    run("rfdataset build --resplit --test-subject", PEOPLE[0], cwd=study.root)
    run(PUBLISH, tmp_path / "again", cwd=study.root)
    report = run(
        "rfdataset evaluate --json --study .", tmp_path / "again/again.zarr", cwd=study.root
    )
    score = json.loads(report.stdout)["splits"]["test"]
    assert (score["samples"], score["skipped"]["seen in training"] > 20) == (0, True)


def test_a_withdrawal_names_what_holds_them_and_pseudonyms_outlast_a_rename(study, release, run):
    consent(study, "no", "yes", "yes", "no")
    for name in ("takes.csv", "subjects.csv"):
        (study.root / name).write_text((study.root / name).read_text().replace("Bruno", "Brunhild"))
    result = rfdataset.publish(study, study.root / "second", "CC0-1.0", sample=True)
    assert [place.split()[0] for place in result.holders[PEOPLE[0]]] == ["release", "run"]
    assert [place.split()[0] for place in result.holders[PEOPLE[3]]] == ["run"]
    first = rfdataset.open(release / "walks.zarr").takes
    second = rfdataset.open(study.root / "second/second.zarr").takes
    assert [(t.id, t.subject) for t in second] == [(t.id, t.subject) for t in first[1:]]
    assert sum(f.stat().st_size for f in (study.root / "second").rglob("*")) < 6e6
    run("rfdataset verify", study.root / "second/second.zarr")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o out", "needs a licence"),
        ("-o out --licence CC-BY", "Did you mean"),
        ("-o recordings --licence CC0-1.0", "holds other files"),
        ("-o bruno-walks --licence CC0-1.0", "holds a subject's name"),
    ],
)
def test_what_cannot_be_published_is_refused(study, run, words, cause):
    assert cause in run(f"rfdataset publish {words}", cwd=study.root, exit_code=2).output
