import json
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

import rfradar
from rfcapture import TakeRequest, create_study, record_take
from rfcore.errors import InputError
from rfrig.web.live import page as live
from rfrig.web.live.painting import LAST_TAKE, Painter
from rfrig.web.live.server import serving
from rfrig.wiring import replaying
from tests.capture.rigs import thread_rig, wait_until
from tests.dataset.studies import point_frame, point_take
from tests.tools.browser import MARKUP, chromium
from tests.tools.test_report import brightest_m
from tools.benchmarks.capture_rigs import RFCAPTURE, decoded_frames, truth

GRID_M = [(-5, 5), (0, 8)]


@pytest.fixture(autouse=True)
def usual_priority(monkeypatch):
    """On a loaded machine the painter would wait, as it should, and the tests with it."""
    monkeypatch.setattr(live, "NICENESS", 0)


def get(url):
    with urllib.request.urlopen(url) as reply:
        return reply.read().decode(), reply.headers


def tiles(url):
    return {tile["name"]: tile for tile in json.loads(get(url + "state")[0])["tiles"]}


def test_the_page_is_on_loopback_and_needs_its_link():
    with serving("page", lambda: "people") as url, serving("", dict) as other:
        root, secret, _ = url.rsplit("/", 2)
        assert root.startswith("http://127.0.0.1:") and secret not in other
        text, headers = get(url + "state")
        assert text == '"people"' and "Access-Control-Allow-Origin" not in headers
        assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert headers["Cache-Control"] == "no-store"
        for path in ("/", "/state", f"/{secret[:-1]}/state", f"/{secret}x/", "/%C3%A9/"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                get(root + path)


def test_an_address_that_cannot_be_used_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for listen in (f"127.0.0.1:{taken.getsockname()[1]}", "127.0.0.1:web", ":70000"):
            with pytest.raises(InputError, match="--listen"), serving("", dict, listen):
                pass


def test_a_watched_take_is_shown_in_a_browser_and_loses_no_frame(tmp_path):
    with thread_rig(tmp_path) as rig, chromium() as tab, serving("other", dict) as other:
        with live.open_page(rig.study, board=False) as page:

            @contextmanager
            def operator(running):
                with page.operate(running):
                    running.mark(MARKUP)
                    tab.goto(page.url)
                    tab.locator("img[src^='data:image/jpeg']").nth(1).wait_for()
                    tab.locator(".rates", has_text="Hz").nth(1).wait_for()
                    assert tab.inner_text("#title").endswith(f"activity: {MARKUP}")
                    assert tab.locator("#title *").count() == 0
                    assert "GB free" in tab.inner_text(".node")
                    running.stop()
                    yield

            take = record_take(rig.study, TakeRequest("lab"), operator).take
            stranger = tab.context.browser.new_page()
            stranger.goto(other)
            ask = "url => fetch(url, {mode: 'no-cors'}).then(() => 'read', () => 'refused')"
            assert stranger.evaluate(ask, page.url + "state") == "refused"
        tab.locator("#title", has_text="Not live").wait_for()
        for name, frames in decoded_frames(take).items():
            assert frames == len(truth(rig.rendering, name)["time_ns"]) > 0


def test_check_shows_the_cameras_round_after_round_and_keeps_nothing(tmp_path):
    with thread_rig(tmp_path, radars=1) as rig:
        words = [RFCAPTURE, "check", "--live", "--seconds", "1.5", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(words, cwd=rig.study.root, **pipes) as command:
            try:
                url, rounds = command.stderr.readline().split()[-1], set()
                wait_until(lambda: rounds.update(rig.held("cam00")) or len(rounds) > 1)
                wait_until(lambda: tiles(url)["cam01"].get("figures", [""])[0])
                assert not rig.held("horizontal")
            finally:
                command.send_signal(signal.SIGTERM)
            output, errors = command.communicate()
        assert command.returncode == bool(json.loads(output)["problems"]), errors
        assert "Traceback" not in errors
        assert not rig.held("cam00") and not rig.held("cam01")
        assert not rig.study.catalog().everything


def test_a_dca1000_shows_a_moving_point_where_it_is(tmp_path):
    study = create_study(tmp_path / "study", preset="single-chip", simulated=True, cameras=0)
    name, radar = next(iter(study.rig.radars.items()))
    profile, rendering = rfradar.load_profile(radar.config, radar.board), tmp_path / "rendering"
    rendering.mkdir()
    for each in study.rig.radars:
        frames = [point_frame(profile, np.array([1, 3 + step / 1000, 0]), 500) for step in range(2)]
        np.save(rendering / f"{each}.npy", frames)
        np.save(rendering / f"{each}.time.npy", [0, round(1e9 * profile.frame_period_s)])
    with live.open_page(study, board=False) as page:

        @contextmanager
        def operator(running):
            with page.operate(running):
                wait_until(lambda: "picture" in tiles(page.url)[name])
                running.stop()
                yield

        record_take(study, TakeRequest("lab"), operator, replaying(rendering))
        assert np.allclose(brightest_m(tiles(page.url)[name]["picture"], GRID_M), [1, 3], atol=0.25)


def test_a_cascade_shows_its_last_take(tmp_path):
    study = create_study(tmp_path, simulated=True, cameras=0, profile="one-loop")
    painter = Painter(study, board=False)
    assert "picture" not in painter.tile("horizontal", LAST_TAKE, b"")
    for x_m in (1, -2):
        point_take(study, lambda s, x_m=x_m: np.array([x_m, 4 + s / 50, 0]), range(4))
    tile = painter.tile("horizontal", LAST_TAKE, b"")
    assert "lab/0002" in tile["caption"]
    assert np.allclose(brightest_m(tile["picture"], GRID_M), [-2, 4], atol=0.15)


def test_board_coverage_adds_up_for_each_camera(tmp_path):
    painter = Painter(create_study(tmp_path, simulated=True, cameras=2), board=True)
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    board = cv2.aruco.CharucoBoard((6, 4), 0.2, 0.15, markers).generateImage((480, 320))

    def shown(camera, left):
        # Inner corners 80 px apart, in cells of 160 x 90: three columns and three rows of 8 x 8.
        image = np.full((720, 1280), 255, np.uint8)
        image[40:360, left : left + 480] = board
        return painter.tile(camera, "mjpeg", cv2.imencode(".jpg", image)[1].tobytes())["coverage"]

    assert [shown("cam00", 40), shown("cam00", 680), shown("cam01", 40)] == [
        9 / 64,
        18 / 64,
        9 / 64,
    ]
    assert "No picture" in painter.tile("cam00", "h264", b"torn")["caption"]
