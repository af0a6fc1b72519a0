import json
import pickle
import shutil
import time

import numpy as np
import pytest

from rfcapture import Activity, Study, create_study, extend_take, new_take, take_health
from rfcore.errors import InputError

START_NS = 1_800_000_000 * 10**9
TIME_NS = START_NS + np.arange(101) * 10**8


@pytest.fixture
def study(tmp_path):
    return create_study(tmp_path / "étude 1", simulated=True, cameras=1)


def add(study, scene="lab1", time_ns=TIME_NS, missing=0, **labels):
    with new_take(study, scene, **labels) as draft:
        stream = draft.stream("cam00", "camera", payload="v.mkv", period_ns=10**8)
        (stream.folder / "v.mkv").write_bytes(b"video")
        stream.set_frames(time_ns, missing_bytes=missing)
    return draft.take


def table(study, text):
    (study.root / "takes.csv").write_text(text, encoding="utf-8")


def seconds(take):
    return [
        (a.name, (a.start_ns - START_NS) / 1e9, (a.end_ns - START_NS) / 1e9)
        for a in take.activities
    ]


def test_takes_keep_their_order_when_the_date_is_set_back(study, monkeypatch):
    add(study, "z")
    monkeypatch.setattr(time, "time_ns", lambda: 10**18)
    add(study, "a", board=True)
    add(study, "Z")
    assert [take.id for take in study.takes()] == ["z/0001", "a/0001", "z/0002"]
    assert [take.id for take in study.takes("Z", board=False)] == ["z/0001", "z/0002"]


def test_the_number_of_a_deleted_take_is_not_used_again(study):
    shutil.rmtree(add(study).path.parent)
    assert add(study).id == "lab1/0002"
    assert study.catalog().absent == ["lab1/0001"]


@pytest.mark.parametrize("scene", ["..", "a/b", "", " a", "a\\b", "x" * 200, "a\nb"])
def test_a_scene_cannot_leave_the_study(study, scene):
    with pytest.raises(InputError, match="cannot name a folder"):
        add(study, scene)
    assert not study.recordings_dir.exists()


def test_a_draft_that_fails_leaves_nothing(study):
    with pytest.raises(InputError, match="already has"), new_take(study, "lab1") as draft:
        draft.stream("cam00", "camera")
        draft.stream("Cam_00", "camera")
    assert not study.recordings_dir.exists()


def test_corrections_as_a_spreadsheet_saves_them(study):
    for _ in range(3):
        add(study, subject="s01", activity="walk", tags=["a"])
    table(
        study,
        "\ufeffTake;Subject;Activity;Placement;Tags;Start (s);End (s);Exclude;Operator\r\n"
        'LAB1/1;s07;"walk@0-4; sit@5,5-20";lab2;x, y;1,5;8;;Kim\r\n'
        "lab1\\0002;;;;;;;TRUE;\r\n;;;;;;;;\r\nlab1/0003;;;;;;;no;\r\n",
    )
    first, third = study.takes()
    assert (first.id, first.scene, first.subject, first.tags) == (
        "lab1/0001",
        "lab2",
        "s07",
        ("x", "y"),
    )
    assert (first.start_ns - START_NS, first.end_ns - START_NS) == (1.5e9, 8e9)
    assert seconds(first) == [("walk", 1.5, 4), ("sit", 5.5, 8)]
    assert (third.subject, third.tags, seconds(third)) == ("s01", ("a",), [("walk", 0, 10)])


def test_a_corrected_name_keeps_the_marked_times(study):
    mark = Activity(name="marked", start_ns=START_NS + 10**9, end_ns=START_NS + 3 * 10**9)
    add(study, marks=[mark])
    table(study, "take,activity\nlab1/0001,limp")
    assert seconds(study.takes()[0]) == [("limp", 1, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("take,exlude\nlab1/1,yes", "mean 'exclude'"),
        ("take,exclude\nlab/1,yes", "mean 'lab1'"),
        ("take,exclude\nlab1/7,yes", "no take 7"),
        ("take,exclude\n,yes", "line 2: take is ''"),
        ("take,exclude\nlab1/1,maybe", "write yes"),
        ("take,subject\nlab1/1,a\nlab1/0001,b", "also has a row on line 2"),
        ("take,start_s,end_s\nlab1/1,5,2", "leaves nothing"),
        ("take,activity\nlab1/1,a@0-5; b@4-6", "overlap"),
        ("take,placement\nlab1/1,../x", "cannot name a folder"),
    ],
)
def test_a_mistake_in_the_table_is_never_ignored(study, text, message):
    add(study)
    table(study, text)
    with pytest.raises(InputError, match=message):
        study.takes()


def test_rows_are_added_without_touching_the_users(run, study):
    add(study, "=1+1"), add(study)
    table(study, "take;end_s;Operator\nlab1/1;2,500;Kim\n")
    run("rfcapture list --add-rows", cwd=study.root)
    lines = (study.root / "takes.csv").read_text("utf-8").splitlines()
    assert lines[1].endswith("Kim") and lines[2].startswith("'=1+1/0001;")
    assert [take.end_ns - START_NS for take in study.takes()] == [10e9, 2.5e9]


def test_a_damaged_take_hides_no_other(run, study):
    (add(study).path / "take.json").write_text("{")
    newer = add(study).path / "take.json"
    newer.write_text(json.dumps({**json.loads(newer.read_text()), "format_version": 2}))
    add(study)
    assert [take.id for take in study.takes()] == ["lab1/0003"]
    output = run("rfcapture list", cwd=study.root / "recordings").output
    assert "lab1/0001 is damaged" in output and "Upgrade rfrig" in output


def test_the_fingerprint_follows_the_raw_files_alone(study, tmp_path):
    before = add(study).fingerprint
    table(study, "take,subject,end_s\nlab1/1,s9,3")
    take = pickle.loads(pickle.dumps(Study.find(study.root.rename(tmp_path / "moved")).takes()[0]))
    assert take.fingerprint == before
    with extend_take(take) as draft:
        draft.stream("extra", "camera").set_frames(TIME_NS)
    assert list(draft.take.cameras) == ["cam00", "extra"]
    assert draft.take.fingerprint != before


def test_a_log_torn_by_a_crash_keeps_its_whole_records(study):
    with (add(study).cameras["cam00"].folder / "frames.bin").open("ab") as log:
        log.write(bytes(24 * 3 + 5))
    assert np.array_equal(study.takes()[0].cameras["cam00"].time_ns, TIME_NS)


def test_every_gap_is_listed_with_its_time(study):
    time_ns = np.delete(TIME_NS, [20, 50, 51])
    health = take_health(add(study, time_ns=time_ns, missing=(time_ns == TIME_NS[70]) * 1456))
    gaps = [(gap.start_s, gap.end_s, gap.frames) for gap in health.streams["cam00"].gaps]
    assert gaps == [(1.9, 2.1, 1), (4.9, 5.2, 2), (6.9, 7.1, 1)]
    assert health.verdict == "usable"
    assert take_health(add(study)).verdict == "clean"
    assert take_health(add(study, time_ns=np.delete(TIME_NS, range(20, 35)))).verdict == "damaged"
