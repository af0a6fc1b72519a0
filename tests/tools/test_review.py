import base64
import json
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

import rfdataset
from rfcalib.footage.sources import stream_source
from rfcapture import Study, create_study
from rfcore.errors import InputError
from rfcore.skeleton import L_HIP, NECK, R_HIP
from rfrig.review.marks import Marks
from rfrig.review.page import Review, serve_review
from rfrig.review.ranking import Ranking
from rfrig.review.seeking import seeking_source
from rfrig.review.stored import StoredSamples
from rfrig.sim.bulk import Plan, simulate
from tests.dataset.reference.walks import walk, write
from tests.tools.browser import MARKUP, look
from tests.tools.filmed import REFUSED
from tests.tools.test_report import brightest_m
from tools.benchmarks.capture_rigs import RFCAPTURE

SECOND = 10**9
PINK_PIXELS = """() => {
  const canvas = document.querySelector(".radar canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((red, i) => i % 4 === 0 && red === 0xff && data[i + 2] === 0xd9).length;
}"""


@contextmanager
def reviewing(study, tab):
    with serve_review(Review(study), study) as url:
        tab.goto(url)
        yield url


def shown(tab, sample):
    """Wait for the pictures of "TAKE SECONDS"."""
    tab.locator(f"body:not(.waiting) #tiles[data-shown='{sample}']").wait_for()


def said(tab, words):
    tab.locator("#said", has_text=words).wait_for()


def enter(tab, selector, text):
    tab.fill(selector, text)
    tab.press(selector, "Enter")


def drawn(tab):
    return tab.evaluate(
        "() => [...document.querySelectorAll('figure canvas')].map((c) => c.toDataURL())"
    )


def tiles_at(review, take, at_s, **query):
    index = np.abs(np.array(review.take({"take": take})["time_s"]) - at_s).argmin()
    return {t["name"]: t for t in review.sample({"take": take, "index": index, **query})["tiles"]}


def test_the_worst_label_is_found_dropped_and_brought_back(filmed, tab):
    with reviewing(filmed, tab):
        shown(tab, "lab/0001 1.2")
        first, second = tab.locator("#worst li").all_inner_texts()[:2]
        assert first.startswith("l_wrist jumps") and first.endswith("lab/0001, 1.2 s")
        assert second == "r_ankle is uncertain by 30 cm\nlab/0002, 0.5 to 0.8 s"
        look(tab, "review-worst", "#timeline", "#worst li", "figure.camera", "figure.radar")
        tab.keyboard.press("d")
        tab.locator("#moment", has_text="labels dropped").wait_for()
        assert tab.inner_text("#worst li").startswith("r_ankle")
        assert "rfdataset build" in tab.inner_text("#notes")
        look(tab, "review-dropped", "#said", "#cells button")
        rfdataset.build(filmed, workers=1)
        data = rfdataset.open(filmed.dataset_path)
        (row,) = np.flatnonzero(np.isnan(data.array("pose")[:, 0, NECK, 0]))
        assert data.array("time_ns")[row] - data.takes[0].zero_ns == pytest.approx(1.2e9, abs=5e7)
        tab.click("#on")
        said(tab, "built again")
        assert "rfdataset build" not in tab.inner_text("#notes")
        tab.keyboard.press("u")
        said(tab, "Undone")
        assert not filmed.take("lab/1").correction.drop
    tab.keyboard.press("ArrowRight")
    said(tab, "No contact")
    look(tab, "review-lost", "#said")


def test_a_span_of_a_good_take_is_no_longer_than_its_fault(tmp_path):
    error_m = np.random.default_rng(0).uniform(0.07, 0.075, (100, 1, 14))
    error_m[40:45, 0, 3] = 0.09
    path = write(tmp_path, [walk(100, pose_error_m=error_m)], ratio="100/0")
    worst = Ranking(StoredSamples(rfdataset.open(path))).labels({})[0]
    assert worst.end_s - worst.start_s == pytest.approx(0.4)


def test_any_sample_is_reached_and_every_picture_follows(filmed, tab):
    data = rfdataset.open(filmed.dataset_path)
    with reviewing(filmed, tab):
        shown(tab, "lab/0001 1.2")
        before = drawn(tab)
        tab.keyboard.press("Shift+ArrowLeft")
        shown(tab, "lab/0001 0.2")
        assert len(before) == 5 and not set(before) & set(drawn(tab))
        row = len(data) - 3
        at_s = (data.array("time_ns")[row] - data.takes[1].zero_ns) / 1e9
        enter(tab, "#number", str(row))
        shown(tab, f"lab/0002 {at_s:.1f}")
        enter(tab, "#time", "1.5")
        shown(tab, "lab/0002 1.5")
        assert "gap in cam02" in tab.inner_text("#moment")
        assert tab.inner_text("[data-name=cam02]") == "cam02: no frame at this time"
        small = tab.locator("[data-name=cam01]").bounding_box()
        tab.click("[data-name=cam01]")
        assert tab.locator(".large").bounding_box()["width"] > 3 * small["width"]
        look(tab, "review-enlarged", ".large canvas")
        tab.keyboard.press("Escape")
        enter(tab, "#number", str(len(data)))
        said(tab, f"They run from 0 to {len(data) - 1}")
        tab.select_option("#kind", "flagged")
        shown(tab, "lab/0003 1.2")  # which is in no split
        assert "unlabelled person" in tab.inner_text("#moment") and not tab.input_value("#number")
        tab.keyboard.press("PageDown")
        tab.locator("#notes", has_text="not in the dataset").wait_for()
        tab.locator("#slider").evaluate(
            "s => { s.value = 3; s.dispatchEvent(new Event('input')); }"
        )
        shown(tab, f"{REFUSED} 3.0")
        tab.uncheck("#zoom")
        tab.locator("#tiles.whole").wait_for()
        look(tab, "review-refused", "figure.radar", "#notes")
        tab.keyboard.press("Space")
        shown(tab, f"{REFUSED} 3.4")


def test_a_span_is_named_and_trimmed_and_a_take_excluded(filmed, tab):
    with reviewing(filmed, tab):
        shown(tab, "lab/0001 1.2")
        tab.click("[data-action=trim]")
        said(tab, "Choose the span")
        box = tab.locator("#timeline").bounding_box()
        seconds = tab.evaluate("() => take.seconds")
        for at_s, button in ((0.5, tab.mouse.down), (1.0, tab.mouse.up)):
            tab.mouse.move(box["x"] + 96 + (box["width"] - 104) * at_s / seconds, box["y"] + 9)
            button()
        assert tab.inner_text("#span") == "Span 0.5 to 1.0 s"
        for action, name in (("activity", "=sit"), ("subject", MARKUP), ("trim", "")):
            tab.fill("#name", name)
            tab.click(f"[data-action={action}]")
            tab.locator("#cells", has_text=action.replace("trim", "end_s")).wait_for()
        take = filmed.take("lab/1")
        assert take.subject == MARKUP and tab.locator("img, a").count() == 0
        assert [name for name, *_ in take.correction.intervals] == ["walk", "=sit", "walk"]
        assert [one.name for one in take.activities] == ["=sit"]
        assert take.correction.start_ns == pytest.approx(0.45 * SECOND, abs=0.05 * SECOND)
        assert "lab/0001, 1.2" not in tab.inner_text("#worst")
        look(tab, "review-marked", "#cells button")
        tab.click("[data-action=subject]")
        said(tab, "Type the name")
        tab.click("[data-action=exclude]")
        tab.locator("#moment", has_text="excluded").wait_for()
        assert filmed.catalog().excluded_ids == {"lab/0001"}
        look(tab, "review-excluded", "#cells button")
        tab.click("#cells button:has-text('exclude')")
        said(tab, "exclude is cleared")
        assert not filmed.catalog().excluded_ids


def test_a_runs_poses_lie_beside_the_labels_with_its_worst_first(filmed, tab):
    from rfdataset import reference

    settings = reference.Settings("rfpose-zoom", minutes=0.001)
    trained = reference.train_reference(filmed.dataset_path, settings, runs_dir=filmed.runs_dir)
    with reviewing(filmed, tab):
        shown(tab, "lab/0001 1.2")
        tab.select_option("#run", trained["run"].name)
        tab.wait_for_function("() => tiles[0].model.length")
        errors_cm, pose = tab.evaluate("() => [take.model_cm, tiles[0]]")
        scored_m = trained["splits"]["test"]["model"]["absolute_m"]["overall"]
        assert np.nanmean(np.array(errors_cm, float)) == pytest.approx(100 * scored_m, abs=0.1)
        apart_cm = 100 * np.linalg.norm(np.subtract(pose["model"], pose["label"]), axis=-1).mean()
        assert apart_cm == pytest.approx(max(filter(None, errors_cm)), abs=0.2)
        assert tab.inner_text("#worst .chosen").startswith("the model is")
        look(tab, "review-run", "#run", "#worst li")
        tab.keyboard.press("PageUp")
        tab.locator("#notes", has_text="test samples only").wait_for()


@pytest.mark.parametrize(("take", "built"), [("lab/2", True), ("lab/3", True), ("lab/2", False)])
def test_the_skeleton_lies_on_the_person_and_on_the_echo(filmed, take, built):
    if not built:
        shutil.rmtree(filmed.dataset_path)
    review = Review(filmed)
    for at_s, zoom in ((2.0, "true"), (0.4, "false")):  # backwards, as a slider may go
        tiles = tiles_at(review, take, at_s, zoom=zoom)
        radar, camera = tiles["horizontal"], tiles["cam00"]
        apart_m = np.array(radar["label"][0]) - brightest_m(radar["picture"], radar["spans"])
        assert np.linalg.norm(apart_m, axis=1).min() < 0.3
        content = np.frombuffer(base64.b64decode(camera["picture"].split(",")[1]), np.uint8)
        image = cv2.imdecode(content, cv2.IMREAD_COLOR).astype(int)
        x, y = np.array(camera["label"][0])[[NECK, NECK, R_HIP, L_HIP]].mean(axis=0).astype(int)
        backdrop = np.minimum(*(np.abs(image[y, x] - image[row, 0]).max() for row in (0, -1)))
        assert backdrop > 40 and (image.shape[1] < 320) == (zoom == "true")
    review.close()


def test_a_radars_points_lie_round_the_skeleton_with_a_dataset_or_without(tmp_path, tab):
    study = create_study(tmp_path, simulated=True, preset="point-cloud", cameras=0)
    simulate(study, Plan(seconds=1, true_labels=True, effects=()))
    with reviewing(study, tab):
        tab.locator("#tiles[data-shown]").wait_for()
        assert "rfdataset build" in tab.inner_text("#empty")
        assert tab.evaluate(PINK_PIXELS) > 20
        look(tab, "review-points", "figure.radar")
    for _ in range(2):
        _, radar = tiles_at(Review(study), "room1/1", 0.5).values()
        apart_m = np.linalg.norm(np.array(radar["points"]) - radar["label"][0][NECK], axis=1)
        assert (apart_m < 0.7).sum() >= 3
        rfdataset.build(study, "100/0", workers=1)


def test_a_jump_finds_the_frame_that_labelling_read(filmed):
    stream = filmed.take("lab/4").cameras["cam01"]
    read_in_turn = np.array([image for _, image in stream_source(stream).frames()], np.int16)
    with ExitStack() as files, seeking_source(stream, files).reader() as read:
        for index in (25, 26, 26, 3, 34, 0, 9, 10, 21):
            assert np.abs(read_in_turn - read(index)).mean(axis=(1, 2, 3)).argmin() == index


def test_a_take_whose_files_are_gone_is_still_shown_and_marked(filmed):
    shutil.rmtree(filmed.take("lab/1").path)
    review = Review(filmed)
    assert list(tiles_at(review, "lab/1", 1)) == ["3D pose", "horizontal"]
    review.mark({"take": "lab/1", "action": "exclude", "span_s": [1, 1]})
    assert filmed.catalog().excluded_ids == {"lab/0001"}


def test_marks_keep_the_rest_of_the_users_file(filmed):
    table, marks = filmed.root / "takes.csv", Marks(filmed)
    lines = [
        "Gait study",
        "Take;Größe;Notes",
        "# ask Wei",
        'lab/2;1,82;"two\r\nlines"',
        "lab/1;1,70",
    ]
    table.write_bytes("\r\n".join(lines).encode())
    for span in ((1, 2), (4, 5), (2, 3)):
        marks.mark(filmed.take("lab/1"), "drop", (span[0] * SECOND // 2, span[1] * SECOND // 2))
    marks.mark(filmed.take("lab/3"), "subject", (0, 1), "@home")
    lines[1], lines[4] = f"{lines[1]};drop;subject", 'lab/1;1,70;;"0,50-1,50; 2,00-2,50"'
    assert table.read_bytes().decode() == "\r\n".join([*lines, "lab/0003;;;;'@home", ""])

    table.write_text(table.read_text().replace("1,70", "1,71").replace("'@home", "s9"))
    with pytest.raises(InputError, match="has since been edited"):
        marks.undo()
    marks.undo()
    assert filmed.take("lab/1").correction.drop == (
        (SECOND // 2, SECOND),
        (2 * SECOND, 2.5 * SECOND),
    )
    assert "1,71" in table.read_text() and filmed.take("lab/3").subject == "s9"

    before = table.read_bytes()
    with pytest.raises(InputError, match="separates activities"):
        marks.mark(filmed.take("lab/1"), "activity", (0, SECOND), "sit; stand")
    with pytest.raises(InputError, match="leaves nothing"):
        marks.mark(filmed.take("lab/1"), "trim", (SECOND, SECOND))
    assert table.read_bytes() == before


def test_the_command_serves_behind_its_link_until_ctrl_c(filmed_once, tmp_path):
    study = Study(shutil.copytree(filmed_once.root, tmp_path / "study"))
    words = [Path(RFCAPTURE).with_name("rfdataset"), "review", "lab/2", "--at", "1.5"]
    body = json.dumps({"take": "lab/2", "action": "exclude", "span_s": [1, 1]}).encode()

    def post(url, kind):
        urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": kind})).close()

    with subprocess.Popen(words, cwd=study.root, stdout=subprocess.PIPE, text=True) as command:
        try:
            url, start = command.stdout.readline().split()[-1].split("#")
            assert url.startswith("http://127.0.0.1:") and start == "take=lab/0002&at_s=1.5"
            for address, kind in (
                (f"{url[:-2]}/mark", "application/json"),
                (f"{url}mark", "text/plain"),
            ):
                with pytest.raises(urllib.error.HTTPError):
                    post(address, kind)
            assert not study.catalog().excluded_ids
            post(f"{url}mark", "application/json")
            assert study.catalog().excluded_ids == {"lab/0002"}
        finally:
            command.send_signal(signal.SIGINT)
    assert command.returncode == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [("lab/9", "no take 'lab/9'"), ("--sample 999", "no sample 999"), ("--at 3", "Give a TAKE")],
)
def test_a_place_that_does_not_exist_is_refused(run, filmed_once, words, message):
    assert message in run(f"rfdataset review {words}", cwd=filmed_once.root, exit_code=2).output
