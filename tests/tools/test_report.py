import base64
import io
import json
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import rfcapture
import rfdataset
from rfcalib.poses.data.detections import Detections
from rfcalib.poses.reconstruct.reconstruction import reconstruct
from rfcapture.streamfiles import CLOCK_FILE, StreamWriter
from rfcore.skeleton import NECK
from rfdataset.storage.records import StoredTake
from rfrig.report import findings, scrubber
from rfrig.sim.bulk import Plan, simulate
from rfrig.web import pages, pictures
from tests.calibration.poses import scenes
from tests.dataset.studies import RADARS, SMALL, array_take, chip_study, contents
from tests.tools.browser import MARKUP, look
from tests.tools.filmed import REFUSED, pause
from tools.benchmarks.bench_pages import DRIFT, drifting_clock, logged_take

BROKEN_WORDS = """() => [...document.querySelectorAll("td, th")].filter((cell) => {
  const range = document.createRange();
  range.selectNodeContents(cell);
  return /^\\w+$/.test(cell.textContent) && range.getClientRects().length > 1;
}).map((cell) => cell.textContent)"""
PLACED = {
    "horizontal": {"position_m": [0, 0, 1], "axis": [1, 0, 0]},
    "vertical": {"position_m": [0, 0, 1], "axis": [0, 0, 1]},
}


def report(run, *words, cwd="."):
    """What the command printed, and the facts in its page."""
    outcome = json.loads(run("rfdataset report --json", *words, cwd=cwd).stdout)
    with open(outcome["path"], encoding="utf-8") as file:  # noqa: PTH123
        outcome["html"] = file.read()
    outcome["found"] = [found for group in outcome["findings"] for found in group["found"]]
    return outcome, json.loads(re.search('id="facts">(.*?)</script>', outcome["html"])[1])


def marks_of(facts):
    """The earliest time that is marked on each line of the first take's time line."""
    marks = sorted(facts["takes"][0][1]["marks"], key=lambda mark: -mark["at_s"])
    return {mark["source"]: mark["at_s"] for mark in marks}


def brightest_m(picture, spans_m):
    image = np.array(Image.open(io.BytesIO(base64.b64decode(picture.split(",")[1]))).convert("L"))
    row, column = np.unravel_index(image.argmax(), image.shape)
    shares = (column + 0.5) / image.shape[1], 1 - (row + 0.5) / image.shape[0]
    return [low + share * (high - low) for share, (low, high) in zip(shares, spans_m, strict=True)]


def test_a_takes_skeleton_lies_on_its_echo_and_the_study_is_left_alone(run, filmed):
    before = contents(filmed.dataset_path), sorted(filmed.root.glob(".*"))
    outcome, facts = report(run, "recordings/lab/0001", cwd=filmed.root)
    assert outcome["verdict"] != "needs fixing" and outcome["record_again"] == "No"
    assert (contents(filmed.dataset_path), sorted(filmed.root.glob(".*"))) == before
    ((name, take),) = facts["takes"]
    (shown,) = take["clip"]["maps"]
    peaks_m = np.array([brightest_m(picture, shown["spans_m"]) for picture in shown["pictures"]])
    apart_m = np.linalg.norm(np.array(shown["points_m"])[:, 0] - peaks_m[:, None], axis=-1)
    assert name == "lab/0001" and np.median(apart_m.min(axis=1)) < 0.3
    assert str(filmed.root) not in outcome["html"]


def test_streams_and_labels_come_first_and_a_still_person_is_no_weak_echo(run, tmp_path):
    study = chip_study(tmp_path)
    simulate(study, Plan(seconds=4, true_labels=True, activities=["breathe"], effects=[]))
    said = run("rfdataset report room1/1", cwd=study.root).stdout
    assert said.startswith("Streams: good.\nLabels: 1 person, with 100 % of the keypoints.\n")
    assert "weak echo" not in said
    rfdataset.build(study, workers=1, products=["heatmap"])
    assert "weak echo" in run("rfdataset report", cwd=study.root).stdout


def test_an_upright_radars_map_is_stood_up_with_its_skeleton(tmp_path):
    take = array_take(20, pose_m=np.tile([0, 3.25, 2.25], (20, 1, 14, 1)), radars=PLACED)
    take.heatmaps_db["vertical"][:, :, 6, 12] = 90  # 3.25 m deep and 1.25 m up the array
    rfdataset.write_arrays(tmp_path / "d.zarr", [take], SMALL, rfdataset.SplitRules("100/0"))
    shown = scrubber.clips(rfdataset.open(tmp_path / "d.zarr"), [])["scene/0001"]["maps"][1]
    assert brightest_m(shown["pictures"][0], shown["spans_m"]) == shown["points_m"][0][0][0]
    assert shown["points_m"][0][0][0] == [3.25, 1.25] and shown["axes"][0] == "depth (m)"


def test_a_dataset_that_lags_behind_its_study_says_so(run, filmed):
    assert not any("takes.csv" in found for found in report(run, cwd=filmed.root)[0]["found"])
    (filmed.root / "takes.csv").write_text("take,subject,exclude\nlab/1,s9,\nlab/2,,yes\n")
    outcome, _ = report(run, cwd=filmed.root)
    assert outcome["verdict"] == "needs fixing" and "lab/0002 is excluded</li>" in outcome["html"]
    assert outcome["findings"][0]["found"] == [
        "lab/0002 is excluded, and still in the dataset.",
        "lab/0001 has been corrected in takes.csv.",
    ]


def test_a_failed_take_gets_its_gaps_clock_fits_and_steps(run, tmp_path):
    study = rfcapture.create_study(tmp_path, simulated=True, cameras=2)
    logged_take(study, 20, {"cam01": range(50, 80)}, subject="s 7")
    outcome, facts = report(run, "lab/1", cwd=tmp_path)
    gap = "lab/0001: cam01 lost 30 frames; its longest gap is from 4.9 s to 8.0 s."
    assert gap in outcome["found"]
    assert run("rfdataset report lab/1", cwd=tmp_path).stdout.startswith(f"Streams: damaged. {gap}")
    assert [group["advice"] for group in outcome["findings"]] == [
        "Run `rfcapture record --scene lab --board` first.",
        "Run `rfcapture record --scene lab --subject 's 7'`.",
    ]
    stream = facts["takes"][0][1]["streams"][-1]
    assert np.allclose(stream["gaps_s"], [[4.9, 8.0]], atol=0.002)
    assert stream["drift_ms"][-1] == pytest.approx(1e3 * DRIFT * 19.9, abs=0.02)
    assert outcome["record_again"] == "Yes" and marks_of(facts) == pytest.approx(
        {"cam01": 4.9}, abs=0.01
    )
    for row in ("9,", ",4.9"):
        (tmp_path / "takes.csv").write_text(f"take,start_s,end_s\nlab/1,{row}\n")
        outcome = report(run, "lab/1", cwd=tmp_path)[0]
        assert not any("cam01" in found for found in outcome["found"])
        assert outcome["record_again"].startswith("Not yet")


def test_a_refused_take_has_its_answer_then_its_poses_and_last_its_clocks(run, filmed, tab):
    assert "repeat" not in run("rfcapture list", REFUSED, cwd=filmed.root).output
    clocked, torn, paused = filmed.take(REFUSED).cameras.values()
    torn.video_path.write_bytes(b"torn")
    pause(paused.folder)
    (clocked.folder / CLOCK_FILE).write_bytes(drifting_clock(4, int(clocked.time_ns[0])))
    writer = StreamWriter(clocked.folder)
    writer.set_frames(clocked.time_ns - clocked.time_ns[0], clocked.frame_number)
    writer.describe(clock="node")
    (filmed.root / "takes.csv").write_text(f"take,notes,exclude\n{REFUSED},<b>bag</b> fell,yes\n")
    outcome, facts = report(run, REFUSED, "--images", cwd=filmed.root)
    assert "cannot be put on its echoes" in outcome["found"][0]
    assert outcome["findings"][0]["advice"].endswith("--scene lab --activity walk --seconds 30`.")
    (shown,) = facts["takes"][0][1]["clip"]["maps"]
    peaks_m = [brightest_m(picture, shown["spans_m"]) for picture in shown["pictures"] if picture]
    necks_m = np.array(shown["points_m"], float)[list(map(bool, shown["pictures"])), 0, NECK]
    assert np.nanmedian(np.linalg.norm(peaks_m - necks_m, axis=1)) == pytest.approx(1, abs=0.3)
    assert np.isfinite(np.array(facts["takes"][0][1]["clip"]["pose_m"], float)).mean() > 0.9
    # WebGL takes seconds to start in software, and another test draws with it.
    tab.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
    tab.goto(f"file://{outcome['path']}")
    assert tab.inner_text("#typed li") == f"{REFUSED} is excluded: <b>bag</b> fell"
    assert tab.inner_text("#shown code") == f"rfdataset review {REFUSED}"
    assert tab.inner_text("h2") == "Record this again? Yes."
    assert tab.text_content("#timeline .textpoint") == f"{marks_of(facts)['cam02']:.1f} s"
    assert tab.locator("#stills img").count() == 2
    assert "cam01: its video cannot be read" in tab.inner_text("#stills")
    tops = [
        tab.locator(part).bounding_box()["y"]
        for part in ("#answer", "#maps", "#timeline", "#drift")
    ]
    assert tops == sorted(tops)
    look(tab, "report-refused", "#skeleton", "#maps image", last=True)


def test_images_appear_only_when_asked_for_and_never_stale(run, filmed):
    assert not any(take.get("stills") for _, take in report(run, cwd=filmed.root)[1]["takes"])
    takes = dict(report(run, "--images", cwd=filmed.root)[1]["takes"])
    assert ["picture" in still for still in takes["lab/0001"]["stills"]] == [True] * 3
    *_, stale = takes["lab/0002"]["stills"]
    assert stale.keys() == {"caption"} and "cam02: no frame at this time" in stale["caption"]


@pytest.mark.parametrize(("count", "trim_s"), [(8, 3), (5, 0)])
def test_a_bumped_camera_is_reported_at_its_true_time(count, trim_s):
    motion, whole = scenes.walker(12).motion, scenes.footage_of(scenes.ring(count), 12)
    cameras = [scenes.turned(c, (2 * (c.name == "cam02"), 0, 0)) for c in whole.cameras]
    before, after = (
        scenes.detections_of(whole, [motion], cameras=own, noise_px=3) for own in (None, cameras)
    )
    parts = vars(before[before.frame < 50]), vars(after[after.frame >= 50])
    detections = Detections(*(np.concatenate([p[key] for p in parts]) for key in parts[0]))
    footage = replace(whole, time_ns=whole.time_ns[10 * trim_s :], origin_ns=int(whole.time_ns[0]))
    notes = reconstruct(footage, footage.at_ticks(detections)).notes
    counts = {"unlabelled": 0, "flagged": defaultdict(int), "samples": {}, "guard_samples": 0}
    record = StoredTake.model_construct(
        id="hall/0007", scene="hall", radars={}, notes=notes, **counts
    )
    finding = next(findings.of_samples(record, 0.05))
    assert (finding.source, finding.at_s) == ("cam02", pytest.approx(5.0, abs=0.25))
    assert "cam02" in finding.advice and "--scene hall --board" in finding.advice
    assert "--relocate" not in finding.found


def test_the_charts_count_what_the_dataset_holds(run, tmp_path):
    def standing(x_m, error_m, **about):
        pose_m = np.tile([x_m, 3.1, 1.0], (40, 1, 14, 1))
        pose_m[:10, :, 4] = np.nan
        errors = np.where(np.isfinite(pose_m[..., 0]), error_m, np.nan)
        return array_take(40, pose_m=pose_m, pose_error_m=errors, **about)

    takes = [
        standing(-1.1, 0.02, activity="walk", subject="a", split="train"),
        standing(-1.1, 0.02, activity="sit", subject="a", split="train"),
        standing(2.1, 0.4, activity="walk", subject="b", split="test"),
    ]
    rfdataset.write_arrays(tmp_path / "d.zarr", takes, SMALL)
    outcome, facts = report(run, tmp_path / "d.zarr")
    assert "The test split has no sample of: sit." in outcome["found"]
    assert "scene/0003: its labels are known only to 40 cm." in outcome["found"]
    whole = facts["whole"]
    assert whole["balance"]["subject"] == {"train": {"a": 80}, "test": {"b": 40}}
    assert whole["keypoints"]["known"][3:5] == [1, 0.75]
    assert [spread[0] for spread in whole["keypoints"]["error_cm"]] == [2, 40]
    for split, x_m, seconds in zip(whole["floor"]["splits"], (-1.1, 2.1), (8, 4), strict=True):
        cells = np.array(split["seconds"], float)
        (cell,) = np.argwhere(cells > 0)
        assert np.nansum(cells) == seconds
        assert np.allclose(whole["floor"]["first_m"] + 0.25 * cell[::-1], [x_m, 3.1], atol=0.125)


def test_clips_keep_to_their_budget_and_cover_every_split(tmp_path, monkeypatch):
    takes = [array_take(100, n, split="test" if n == 11 else "train") for n in range(12)]
    rfdataset.write_arrays(tmp_path / "d.zarr", takes, SMALL)
    monkeypatch.setattr(scrubber, "MAX_PICTURE_BYTES", 300_000)
    clips = scrubber.clips(rfdataset.open(tmp_path / "d.zarr"), ["scene/0004"])
    assert {"scene/0004", "scene/0012"} <= clips.keys() and len(clips) <= scrubber.MAX_CLIPS
    maps = [(clip, shown) for clip in clips.values() for shown in clip["maps"]]
    assert 150_000 < sum(len("".join(shown["pictures"])) for _, shown in maps) < 330_000
    assert all(len(shown["pictures"]) == len(clip["time_s"]) for clip, shown in maps)


def test_names_like_html_stay_text_and_the_scrubber_moves(run, tmp_path, tab, monkeypatch):
    named = {"scene": MARKUP, "subject": MARKUP, "activity": MARKUP, "radars": PLACED}
    takes = [
        array_take(20, split="train", **named),
        array_take(20, 1, split="test", pose_m=None, **named),
        array_take(20, 2, split="test", subject="Anna-Lena Müller", scene="laboratory"),
    ]
    rfdataset.write_arrays(tmp_path / "d.zarr", takes, SMALL)
    monkeypatch.setattr(scrubber, "MAX_CLIPS", 2)
    monkeypatch.setattr(scrubber, "MAX_SAMPLES", 38)
    outcome, _ = report(run, tmp_path / "d.zarr")
    tab.goto(f"file://{outcome['path']}")
    assert tab.locator("img, a").count() == 0
    assert tab.text_content("#by-scene .xtick text") == MARKUP
    assert "Anna-Lena Müller" in tab.text_content("#by-subject")
    assert "holds 19 of the take's 20 samples" in tab.inner_text("#shown")
    assert tab.text_content("#take option").startswith(f"{MARKUP}/0001")
    assert tab.locator("#skeleton canvas").count() and tab.locator("#rig canvas").count()
    shown = tab.locator("#maps .layer-subplot image, #maps .layer-below image")
    assert shown.count() == len(RADARS)
    before = shown.first.get_attribute("href")
    tab.fill("#slider", "3")
    assert tab.inner_text("#moment").startswith(f"0.3 s, train, {MARKUP}")
    assert shown.first.get_attribute("href") != before
    tab.select_option("#take", index=1)
    assert tab.locator("#skeleton").is_hidden() and ", test, " in tab.inner_text("#moment")
    tab.select_option("#take", index=2)
    assert "no viewer" in tab.inner_text("#shown")
    tab.click("summary:has-text('Every take')")
    look(tab, "report-dataset", "#shown", "details table", last=True)
    assert tab.evaluate(BROKEN_WORDS) == []
    assert [url for url in tab.requested if not url.startswith("data:")] == [tab.url]


def test_a_map_without_any_echo_is_dark():
    picture = pictures.heat_picture(np.full((8, 8), -60.0))
    assert np.array(Image.open(io.BytesIO(base64.b64decode(picture.split(",")[1])))).max() < 10


@given(st.text("<>/&\"'{}%scriptb ", max_size=30))
def test_no_text_adds_markup_to_a_page(name):
    def tags(study):
        return re.findall("<[^>]*>", pages.render("live.html", [], study=study, simulated=False))

    assert tags(name) == tags("plain")


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "rfdataset build"), (["lab/7"], "no take"), (["-o", "rig.toml"], ".html")],
)
def test_a_report_that_cannot_be_made_writes_nothing(run, tmp_path, words, message):
    rfcapture.create_study(tmp_path, simulated=True, cameras=0)
    before = contents(tmp_path)
    assert message in run("rfdataset report", *words, cwd=tmp_path, exit_code=2).output
    assert contents(tmp_path) == before
