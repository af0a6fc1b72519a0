import ctypes
import errno
import struct
import threading
import time
from contextlib import closing

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from rfcapture.devices import CameraConfig
from rfcapture.drivers import make_driver as make_real_driver
from rfcapture.drivers.camera.driver import CameraDriver
from rfcapture.drivers.camera.source import Shot
from rfcapture.drivers.camera.usb import Control, Linux
from rfcapture.drivers.camera.v4l2 import V4l2Camera
from rfcapture.drivers.camera.video import VideoWriter, repair
from rfcapture.streamfiles import StreamWriter, read_frames
from rfcore.errors import RigError
from rfrig.emulators import Faults, make_driver
from rfrig.emulators.sensor import Sensor
from rfrig.emulators.webcam import Webcam
from tests.capture.drivers import takes
from tests.capture.drivers.rtsp import network_camera


def packets(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def recorded(tmp_path, seconds, faults=None, **settings):
    device, rendering = takes.camera(tmp_path, **settings)
    (faults or Faults()).save(rendering, "cam")
    with closing(make_driver(device, rendering)) as driver:
        readiness = driver.prepare(seconds)
        stream = takes.record(driver, tmp_path / "take", seconds)
    truth = takes.truth(rendering, "cam")
    assert takes.frames_shown(stream.folder / "video.mkv").tolist() == truth["frame"].tolist()
    return readiness, stream, truth


@pytest.mark.parametrize("driver", ["v4l2", "picamera2"])
def test_frames_are_stamped_at_mid_exposure(tmp_path, driver):
    readiness, stream, truth = recorded(tmp_path, 0.8, driver=driver, exposure_s=0.02)
    assert not readiness.problems and not stream.faults
    assert readiness.settings["exposure_s"] == pytest.approx(0.02, abs=2e-5)
    assert truth["frame"][0] == 0 and len(truth["frame"]) >= 15
    assert np.abs(takes.errors_ms(stream.folder, truth["time_ns"])).max() < 0.25


def test_a_pi_camera_uses_its_whole_sensor_and_locks_its_lens(tmp_path):
    settings = make_driver(*takes.camera(tmp_path, driver="picamera2")).prepare(1).settings
    assert settings["sensor_mode"] == [2304, 1296, 10]
    assert (settings["zoom"], settings["focus"]) == ([0, 0, 4608, 2592], 0.25)
    with pytest.raises(RigError, match=r"0: \(1536, 864\)"):
        make_driver(*takes.camera(tmp_path, driver="picamera2", sensor_mode=7)).prepare(1)


def test_an_unplugged_camera_is_one_fault_and_rejoins_the_same_video(tmp_path):
    _, stream, truth = recorded(tmp_path, 1.8, Faults(unplug_s=0.4, replug_s=0.9))
    assert len(stream.faults) == 1
    # Frame 10 is the first after 0.4 s, and 25 the first key frame after 0.9 s.
    assert truth["frame"][:12].tolist() == [*range(10), 25, 26]
    assert np.abs(takes.errors_ms(stream.folder, truth["time_ns"])).max() < 0.25


def test_frames_that_depend_on_a_damaged_one_are_left_out(tmp_path):
    _, _, truth = recorded(tmp_path, 1.2, Faults(damaged_frames=0.15))
    after_gap = truth["frame"][1:][np.diff(truth["frame"]) > 1]
    assert len(after_gap) and not (after_gap % 5).any()


def test_jpegs_are_stored_byte_for_byte_and_a_measured_latency_is_taken_off(tmp_path):
    device, rendering = takes.camera(tmp_path, "mjpeg", device="S1", latency_s=0.03, fps=25)
    sensor = Sensor(rendering, "cam", 25)
    driver = CameraDriver(device, V4l2Camera(device.config, Webcam(sensor, "S1", 1)))
    sensor.begin(time.monotonic_ns())
    stream = takes.record(driver, tmp_path / "take", 0.4)
    shown, source = takes.frames_shown(stream.folder / "video.mkv"), packets(rendering / "cam.mkv")
    assert packets(stream.folder / "video.mkv") == [source[k] for k in shown]
    true_ns = np.array([takes.CLOCK.from_monotonic(sensor.replay.monotonic_ns(k)) for k in shown])
    late_ns = read_frames(stream.folder)["stamp_ns"] - true_ns
    assert np.median(late_ns) == pytest.approx(-30e6, abs=2e5)


def test_a_camera_is_judged_by_the_frames_it_delivers(tmp_path):
    readiness = make_driver(*takes.camera(tmp_path, width=1280, height=720)).prepare(1)
    assert "64 x 48" in readiness.problems[0]
    device, rendering = takes.camera(tmp_path, device="S1", fps=10)
    webcam = Webcam(Sensor(rendering, "cam", 30), "S1", 1)
    config = device.config.model_copy(update={"codec": "h264"})
    assert "30.0 frames" in CameraDriver(device, V4l2Camera(config, webcam)).prepare(1).problems[0]


def test_a_setting_out_of_range_names_the_range(tmp_path):
    steps = list(make_driver(*takes.camera(tmp_path, exposure_s=0.5)).diagnose())
    assert [step.ok for step in steps] == [True, False]
    assert "0.0003 to 0.2047" in steps[1].detail


def test_a_take_that_is_called_off_leaves_an_empty_stream(tmp_path):
    driver = make_driver(*takes.camera(tmp_path))
    stream, stop = takes.begin(driver, tmp_path / "take"), threading.Event()
    stop.set()
    driver.record(stream, takes.CLOCK.now_ns() + 500_000_000, stop)
    assert not len(read_frames(stream.folder)) and not (stream.folder / "video.mkv").exists()


def test_a_killed_recorder_loses_two_frames_at_most(tmp_path):
    device, rendering = takes.killed(
        "camera", tmp_path, lambda: len(read_frames(tmp_path / "take")) > 13
    )
    received = len(read_frames(tmp_path / "take"))
    make_driver(device, rendering).finish(StreamWriter(tmp_path / "take"))
    stamp_ns = read_frames(tmp_path / "take")["stamp_ns"]
    shown = takes.frames_shown(tmp_path / "take" / "video.mkv")
    assert shown.tolist() == [k % 50 for k in range(len(stamp_ns))]
    assert len(stamp_ns) >= received - 2


@pytest.fixture(scope="module")
def unclosed(tmp_path_factory):
    """A video's bytes as a crash leaves them, and its length after each frame was written."""
    folder = tmp_path_factory.mktemp("unclosed")
    takes.film(folder / "cam.mkv")
    exposures = Sensor(folder, "cam", 1000).exposures()
    shots = [Shot(e.data, e.key, k * 10**8) for k, e in zip(range(12), exposures, strict=False)]
    writer, sizes = VideoWriter(folder / "video.mkv", "h264", shots[0]), []
    for shot in shots:
        writer.write(shot)
        sizes.append((folder / "video.mkv").stat().st_size)
    return folder / "torn.mkv", (folder / "video.mkv").read_bytes(), sizes


@settings(max_examples=60)
@given(share=st.floats(0, 1), logged=st.integers(0, 14), zeros=st.sampled_from([0, 0, 4096]))
def test_a_video_cut_anywhere_is_repaired_to_its_whole_frames(unclosed, share, logged, zeros):
    path, content, sizes = unclosed
    cut = round(share * len(content))
    if zeros:  # a power cut ends a file with whole blocks of them
        cut = max([0, *(size for size in sizes if size <= cut)])
    path.write_bytes(content[:cut] + bytes(zeros))
    frames = repair(path, logged)
    assert min(logged, sum(size <= cut for size in sizes) - 1) <= frames <= logged
    assert (takes.frames_shown(path).tolist() if path.exists() else []) == list(range(frames))


def sysfs(folder, cameras):
    for number, (port, serial, index) in enumerate(cameras):
        usb = folder / "devices" / port
        (usb / f"{port}:1.0").mkdir(parents=True, exist_ok=True)
        (usb / "speed").write_text("480\n")
        (usb / "serial").write_text(f"{serial}\n")
        node = folder / "class" / "video4linux" / f"video{number}"
        node.mkdir(parents=True)
        (node / "device").symlink_to(usb / f"{port}:1.0")
        (node / "index").write_text(f"{index}\n")
        (node / "name").write_text("C920\n")
    return Linux(folder)


def test_a_camera_is_found_by_serial_or_port(tmp_path):
    plugged = [("1-2", "AA", 0), ("1-2", "AA", 1), ("3-1.4", "0001", 0), ("3-1.2", "0001", 0)]
    system = sysfs(tmp_path, plugged)

    def find(device):
        return V4l2Camera(CameraConfig(node="n", device=device), system).find()

    assert "port 1-2" in find("AA") and "port 3-1.2" in find("3-1.2")
    with pytest.raises(RigError, match="Several cameras"):
        find("0001")
    for absent in ("BB", ""):
        with pytest.raises(RigError, match=r"AA, port 1-2.*3-1\.4.*3-1\.2"):
            find(absent)


@pytest.mark.parametrize("device", ["/dev/video0", "rtsp://admin:secret@camera/live"])
def test_fleeting_names_and_passwords_are_refused(device):
    with pytest.raises(ValidationError):
        CameraConfig(node="n", device=device)


def test_control_requests_have_the_layout_of_videodev2(monkeypatch):
    class Query(ctypes.Structure):
        _fields_ = (
            ("id_and_type", ctypes.c_uint32 * 2),
            ("name", ctypes.c_char * 32),
            ("minimum_maximum_step_default", ctypes.c_int32 * 4),
            ("flags_and_reserved", ctypes.c_uint32 * 3),
        )

    def ioctl(self, path, request, argument):
        assert request >> 8 == 3 << 22 | len(argument) << 8 | ord("V")
        if struct.unpack_from("I", argument)[0] != 0x009A0900 + 10:  # V4L2_CID_FOCUS_ABSOLUTE
            raise OSError(errno.EINVAL, "")
        answers = {
            36: bytes(Query((0, 1), b"Focus", (-5, 250, 5, 30))),
            27: struct.pack("Ii", 0, -5),
        }
        assert len(answers[request & 0xFF]) == len(argument)
        return answers[request & 0xFF]

    monkeypatch.setattr(Linux, "ioctl", ioctl)
    assert Linux().limits("", Control.FOCUS) == (-5, 250, 30)
    assert Linux().limits("", Control.ZOOM) is None
    assert Linux().get("", Control.FOCUS) == -5


def test_ffmpeg_takes_the_v4l2_options(tmp_path):
    (tmp_path / "node").touch()
    options = {"input_format": "mjpeg", "video_size": "1280x720", "framerate": "10"}
    with pytest.raises(av.FFmpegError) as error:
        Linux().open(str(tmp_path / "node"), options)
    assert error.value.errno == errno.ENOTTY  # it got as far as asking the device


def test_a_network_camera_keeps_its_own_beat_and_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with network_camera(takes.film(tmp_path / "film.mkv"), takes.FPS) as server:
        device, _ = takes.camera(tmp_path, driver="rtsp", device=f"{server.url}?token=secret")
        driver = make_real_driver(device)
        with pytest.raises(RigError, match="netrc") as refusal:
            driver.prepare(1)
        (tmp_path / ".netrc").write_text("machine 127.0.0.1 login lab password p@ss/word\n")
        (tmp_path / ".netrc").chmod(0o600)
        readiness = driver.prepare(1)
        stream = takes.record(driver, tmp_path / "take", 0.8)
    assert not readiness.problems and not stream.faults
    assert not any(word in f"{refusal.value} {readiness}" for word in ("secret", "word"))
    shown = np.unwrap(takes.frames_shown(stream.folder / "video.mkv"), period=50)
    assert shown[0] % 5 == 0 and len(shown) > 15 and (np.diff(shown) == 1).all()
    true_ns = takes.CLOCK.from_monotonic(server.start_ns + shown * 40_000_000)
    late_ms = (read_frames(stream.folder)["stamp_ns"] - true_ns)[-10:] / 1e6 % 2000
    assert late_ms.max() < stream.info.stamp_error_ns / 1e6
    assert np.median(np.abs(np.diff(late_ms))) < 1  # every fourth frame arrived 30 ms late
