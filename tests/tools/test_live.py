import json
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import rfradar
from rfcapture import create_study, protocol
from rfcapture.coordinator import recording
from rfcapture.coordinator.readiness import RigCheck, plan_take
from rfcapture.coordinator.rehearsal import rehearse
from rfcore.errors import InputError
from rfrig.emulators import Faults
from rfrig.emulators.sensor import Sensor
from rfrig.terminal import livetable, streamstates
from rfrig.web import pages
from rfrig.web.live import page as live
from rfrig.web.live.painting import LAST_TAKE, Painter
from rfrig.web.live.server import serving
from tests.capture.rigs import thread_rig, wait_until
from tests.dataset.studies import point_frame, point_take
from tests.tools.browser import MARKUP, look
from tests.tools.test_report import brightest_m, marks_of, report
from tools.benchmarks.capture_network import TcpRelay
from tools.benchmarks.capture_rigs import (
    Daemon,
    decoded_frames,
    edit_rig,
    replay_study,
    running,
    truth,
    with_hosts,
)

GRID_M = [(-5, 5), (0, 8)]


@pytest.fixture
def usual_priority(monkeypatch):
    """On a loaded machine the painter would wait, as it should, and the tests with it."""
    monkeypatch.setattr(live, "NICENESS", 0)


def get(url):
    with urllib.request.urlopen(url) as reply:
        return reply.read().decode(), reply.headers


def tiles(url):
    return {tile["name"]: tile for tile in json.loads(get(url + "state")[0])["tiles"]}


def tile(tab, name, tone, text=""):
    """Wait until the device's tile has this tone and says this."""
    (found := tab.locator(f"[data-name={name}].{tone}", has_text=text)).wait_for()
    return found


def banner(tab, tone, title):
    (found := tab.locator(f"#status.{tone}:has(#title:has-text('{title}'))")).wait_for()
    return found.inner_text()


@pytest.fixture
def record(run, tab, monkeypatch):
    """`rfcapture record --live` beside the test, which goes on once the page is open."""
    seen, opened = SimpleNamespace(url=None, running=None), threading.Event()
    open_page, operate = live.open_page, livetable.operate

    @contextmanager
    def waiting(*arguments):
        with open_page(*arguments) as page:
            seen.url = page.url
            opened.wait()
            yield page

    def noting(running):
        seen.running = running
        return operate(running)

    monkeypatch.setattr(live, "open_page", waiting)
    monkeypatch.setattr(livetable, "operate", noting)

    @contextmanager
    def record(study, words="", exit_code=0):
        with ThreadPoolExecutor(1) as pool:
            line = f"rfcapture record --scene lab --live {words} --study"
            ended = pool.submit(run, line, study.root, exit_code=exit_code)
            try:
                wait_until(lambda: seen.url)
                tab.goto(seen.url.removesuffix("/"))
                banner(tab, "unknown", "Setting up")
                opened.set()
                yield seen
            finally:
                opened.set()
                if seen.running:
                    seen.running.stop()
            seen.output = ended.result().output

    return record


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


@pytest.mark.usefixtures("usual_priority")
def test_a_clean_take_is_shown_loses_no_frame_and_ends_on_its_verdict(tmp_path, tab, record):
    with thread_rig(tmp_path) as rig, serving("other", dict) as other:
        with record(rig.study) as seen:
            banner(tab, "good", "Recording lab/0001")
            seen.running.mark(MARKUP)
            tab.locator("img[src^='data:image/jpeg']").nth(1).wait_for()
            small = tile(tab, "cam01", "good", "Hz").bounding_box()
            assert tab.inner_text("#title").endswith(f"activity: {MARKUP}")
            assert tab.locator("#title *").count() == 0
            assert "GB free" in tab.inner_text(".node")
            look(tab, "live-recording", "#title", ".rates")
            tile(tab, "cam01", "good").click()
            assert tile(tab, "cam01", "large").bounding_box()["width"] > 3 * small["width"]
            tab.wait_for_function("() => document.querySelector('.large img').naturalWidth > 400")
            look(tab, "live-enlarged", ".large img")
            stranger = tab.context.new_page()
            stranger.goto(other)
            ask = "url => fetch(url, {mode: 'no-cors'}).then(() => 'read', () => 'refused')"
            assert stranger.evaluate(ask, seen.url + "state") == "refused"
        assert "rfdataset report lab/0001" in banner(tab, "good", "lab/0001 is clean")
        assert "no reason to repeat" not in seen.output and "streams only" in seen.output
        look(tab, "live-clean", "#step")
        for name, frames in decoded_frames(rig.study.takes()[0]).items():
            assert frames == len(truth(rig.rendering, name)["time_ns"]) > 0


def test_a_damaged_take_names_its_devices_and_their_true_times(
    tmp_path, tab, record, run, monkeypatch
):
    plugged_in, seen = Sensor.plugged_in.fget, threading.Event()

    def back_once_seen(sensor):
        unplugged = sensor.replay and sensor._from_ns != sensor._start_ns
        return plugged_in(sensor) and (not unplugged or seen.is_set())

    monkeypatch.setattr(Sensor, "plugged_in", property(back_once_seen))
    with thread_rig(tmp_path, radars=1) as rig:
        Faults(unplug_s=0.3, replug_s=1.6).save(rig.rendering, "cam01")
        Faults(unplug_s=0.8, dropped_frames=0).save(rig.rendering, "horizontal")
        with record(rig.study, "--subject 'Anna Lena'", exit_code=1):
            assert "cam01: unplugged: check its cable" in banner(tab, "fix", "Failed: cam01")
            look(tab, "live-unplugged", "#problems")
            seen.set()
            assert "unplugged" not in tile(tab, "cam01", "check", "back").inner_text()
            tile(tab, "horizontal", "unknown", "not known until the take ends")
            assert "Earlier, cam01" in banner(tab, "check", "Had a gap: cam01")
            look(tab, "live-back", "#problems")
    said = banner(tab, "fix", "lab/0001 is damaged: horizontal, cam01")
    assert "rfcapture record --scene lab --subject 'Anna Lena'" in said and "Errno" not in said
    tile(tab, "horizontal", "fix", "stopped recording by itself")
    tile(tab, "cam00", "good", "whole")
    look(tab, "live-damaged", "#problems", "#step")
    outcome, facts = report(run, "lab/1", cwd=rig.study.root)
    assert outcome["record_again"] == "Yes"
    assert marks_of(facts) == pytest.approx({"horizontal": 0.8, "cam01": 0.25}, abs=0.3)


def test_a_lost_node_claims_no_rate_and_the_take_ends_incomplete(
    tmp_path, tab, record, monkeypatch
):
    with thread_rig(tmp_path) as rig, closing(TcpRelay(rig.addresses["cam01"])) as relay:
        with record(with_hosts(rig.study, {"cam01": relay.address}), exit_code=1):
            tile(tab, "cam01", "good", "Hz")
            monkeypatch.setattr(streamstates, "SILENCE_S", recording.POLL_S + 0.7)
            monkeypatch.setattr(protocol, "PATIENCE_S", 1.0)
            monkeypatch.setattr(protocol, "ANSWER_S", 0.1)
            relay.cut.set()
            assert "Hz" not in tile(tab, "cam01", "fix", "no contact").inner_text()
            assert "cam01" in banner(tab, "fix", "Failed: ")
            look(tab, "live-no-contact", "#problems")
        relay.cut.clear()
    assert "rfcapture recover" in banner(tab, "fix", "lab/0001 is incomplete: cam01")
    look(tab, "live-incomplete", "#step")


def test_a_refused_take_ends_on_the_reason(tmp_path, tab, record):
    with thread_rig(tmp_path) as rig:
        (rig.rendering / "cam01.mkv").unlink()
        with record(rig.study, exit_code=1):
            assert "cam01.mkv" in banner(tab, "fix", "nothing was recorded: cam01")
    tile(tab, "cam01", "fix")
    look(tab, "live-refused", "#problems", "#step")


def test_check_shows_a_radar_then_names_it_dead_goes_on_and_keeps_nothing(tmp_path, tab):
    rendering = replay_study(tmp_path, cameras=1, radars=0)[1]
    study = create_study(tmp_path / "rig", preset="single-chip", simulated=True, cameras=1)
    ((name, radar),) = study.rig.radars.items()

    def share(rig):
        rig["cameras"]["cam00"] |= {"node": radar.node, "width": 64, "height": 48}

    study, profile = edit_rig(study, share), rfradar.load_profile(radar.config, radar.board)
    frames = [point_frame(profile, np.array([1, 3 + step / 1000, 0]), 500) for step in range(2)]
    np.save(rendering / f"{name}.npy", frames)
    np.save(rendering / f"{name}.time.npy", [0, round(1e9 * profile.frame_period_s)])
    Faults(last_packet_s=0.05).save(rendering, name)
    node = Daemon(study, radar.node, rendering)
    code = "from rfrig import cli; from rfrig.web.live import page; "
    code += "page.NICENESS, page.PICTURE_S = 0, 0.2; cli.rfcapture()"
    words = [sys.executable, "-c", code, "check", "--live", "--seconds", "1"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with (
        running(study, {radar.node: node}),
        subprocess.Popen(words, cwd=study.root, **pipes) as command,
    ):
        try:
            tab.goto(command.stderr.readline().split()[-1])
            banner(tab, "good", "Ready for a take")
            picture = tab.get_attribute(f"[data-name={name}] img[src]", "src")
            assert np.allclose(brightest_m(picture, GRID_M), [1, 3], atol=0.25)
            Faults(unplug_s=0.2, last_packet_s=0.05).save(rendering, name)
            look(tab, "live-ready", "#title")
            banner(tab, "fix", f"Not ready: {name}")
            videos = "takes/*/cam00/video.mkv"
            wait_until(
                lambda: any(not (v.parents[1] / name).exists() for v in node.folder.glob(videos))
            )
            tile(tab, "cam00", "good", "running")
            assert tab.inner_text("#title") == f"Not ready: {name}"
            assert "Errno" not in tab.inner_text("#problems")
            look(tab, "live-not-ready", "#problems")
        finally:
            command.send_signal(signal.SIGTERM)
        assert f"Not ready: {name}" in command.communicate()[1] and command.returncode == 1
    assert not list(node.folder.glob("takes/*")) and not study.catalog().everything
    banner(tab, "fix", f"The check has ended. Not ready: {name}")
    look(tab, "live-check-ended", "#problems")


def test_a_page_that_loses_its_command_says_so(tab):
    state = {"title": "Recording", "tone": "good", "step": "", "problems": []}
    state["tiles"] = [{"name": "cam00", "tone": "good", "text": "recording", "rate": "10.0 Hz"}]
    html = pages.render("live.html", [pages.TEMPLATES / "live.js"], True, study="s", simulated=True)
    with serving(html, lambda: state, reads={"next": lambda _: time.sleep(0.1) or state}) as url:
        tab.goto(url)
        tile(tab, "cam00", "good", "10.0 Hz")
    assert "rfcapture list" in banner(tab, "check", "Not live")
    assert "Hz" not in tab.inner_text("#tiles")
    look(tab, "live-lost", "#step")


@pytest.mark.parametrize(
    "line", ["record --scene lab", "record --scene lab --live", "check --live"]
)
def test_windows_is_told_that_it_needs_linux(run, tmp_path, monkeypatch, line):
    create_study(tmp_path, simulated=True, cameras=1)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setitem(sys.modules, "termios", None)
    for module in (live, livetable):
        monkeypatch.delitem(sys.modules, module.__name__)
        monkeypatch.delattr(module.__name__)
    assert "needs Linux" in run(f"rfcapture {line}", cwd=tmp_path, exit_code=1).output


def test_a_cascade_is_not_run_to_be_looked_at(tmp_path):
    plan = plan_take(create_study(tmp_path, simulated=True, cameras=0))
    assert not rehearse(None, plan, RigCheck(1, [], devices=plan.node_of), None)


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
