import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rfradar
from rfcapture import create_study, new_take
from rfcapture.importing.stamps import read_stamps, stamps_of
from rfcore.files import file_sha256
from tests.capture.drivers.takes import film, frames_shown, noise

UNIX_NS = 1_750_000_000 * 10**9
ONE_LOOP = rfradar.PROFILES_DIR / "cascade-one-loop-77.toml"
CHIP = rfradar.PROFILES_DIR / "iwr6843isk.cfg"


def cascade(folder, time_us):
    profile = rfradar.load_profile(ONE_LOOP)
    frames = noise(profile, len(time_us))
    rfradar.write_cascade(folder, profile, frames, time_us, preallocate_bytes=2047 << 20)
    return frames


def table(path, header, rows):
    path.write_text("\n".join([header, *map(str, rows)]) + "\n")
    return path


def test_videos_with_timestamps_and_a_cascade_make_one_take(study, files, bring):
    film(files / "CAM_00.mp4", 10)
    film(files / "cam01.avi", 9, "mjpeg")
    first_ns = UNIX_NS + 40_000_000 * np.arange(10) + 7
    table(files / "cam_00.csv", "time_ns", first_ns)
    table(files / "cam01_timestamps.CSV", "timestamp", 1_750_000_000_013 + 40 * np.arange(9))
    beats = np.array([0, 1, 2, 4, 5, 6, 7, 8])
    frames = cascade(files / "Vertical", 353_000_000 + 50_000 * beats + 20_000 * (beats == 5))
    report = bring("--scene", "lab1", files, "--config", ONE_LOOP, "--start", "vertical=-0.1")
    (take,) = study.takes()
    assert (report["take"], take.simulated) == ("lab1/0001", False)
    assert take.cameras["cam00"].time_ns.tolist() == first_ns.tolist()
    assert take.cameras["cam01"].time_ns[0] == UNIX_NS + 13_000_000
    assert file_sha256(take.cameras["cam00"].video_path) == file_sha256(files / "CAM_00.mp4")
    radar = take.radars["vertical"]
    assert radar.time_ns - first_ns[0] == pytest.approx(50e6 * beats - 1e8, abs=1e4)
    assert radar.estimated and not take.cameras["cam00"].estimated
    assert np.array_equal(radar.open().raw(slice(None)), frames) and radar.profile.loops == 1
    assert sum(path.stat().st_size for path in radar.payload.glob("*data.bin")) == frames.nbytes


def test_a_video_without_timestamps_keeps_its_own_times(study, files, bring):
    film(files / "left view.mp4", 12, options={"bf": "3", "qp": "8"})
    film(files / "right.mkv", 6, fps=10)
    report = bring("--scene", "lab1", "--board", files, "--start", "right=0.25")
    (take,) = study.takes(board=True)
    left, right = take.cameras["left_view"], take.cameras["right"]
    assert (left.time_ns - take.start_ns).tolist() == [40_000_000 * k for k in range(12)]
    assert (right.time_ns - take.start_ns).tolist() == [250_000_000 + 10**8 * k for k in range(6)]
    assert frames_shown(left.video_path).tolist() == list(range(12))
    assert left.estimated and "when left_view started" in report["notes"][0]


def test_a_bare_stream_needs_its_rate(study, files, bring):
    path = film(files / "cam00.h264", 5)
    assert "--fps" in bring("--scene", "a", path, exit_code=2)
    bring("--scene", "a", path, "--fps", "10")
    assert np.diff(study.takes()[0].cameras["cam00"].time_ns).tolist() == [10**8] * 4


def test_caliscopes_videos_and_table(study, data, bring):
    folder = data / "cameras" / "caliscope" / "post_optimization"
    bring("--scene", "lab1", "--board", folder)
    cameras = study.takes()[0].cameras
    assert {name: len(stream) for name, stream in cameras.items()} == {
        f"cam_{number}": 57 for number in range(4)
    }
    # Its first rows have 25.0184798 s for camera 3 and 25.0009787 s for camera 2.
    assert cameras["cam_3"].time_ns[0] - cameras["cam_2"].time_ns[0] == 17_501_100


def test_real_index_files_lose_their_late_stamp(study, data, files, bring):
    config = files / "studio.toml"
    text = ONE_LOOP.read_text().replace("numLoops = 1", "numLoops = 64")
    config.write_text(text.replace("framePeriodicity = 50.0", "framePeriodicity = 100.0"))
    for index in (data / "radar" / "MMWCAS-RF-EVM-SP-chain").glob("*_idx.bin"):
        (files / index.name).write_bytes(index.read_bytes())
        with (files / index.name.replace("idx", "data")).open("wb") as file:
            file.write(np.random.default_rng(0).integers(-9, 9, 1 << 18, np.int16))
            file.truncate(2047 << 20)
    bring("--scene", "lab1", f"horizontal={files}")
    step_ms = np.diff(study.takes()[0].radars["horizontal"].time_ns) / 1e6
    assert step_ms == pytest.approx([100] * 7, abs=0.3)  # the last was stamped after 124.65 ms


def test_a_crashed_capture_is_copied_up_to_its_zeros(study, files, bring):
    frames = cascade(files, [50_000, 100_000, 150_000])
    for index in files.glob("*idx.bin"):
        index.unlink()
    bring("--scene", "a", f"horizontal={files}", "--config", ONE_LOOP)
    radar = study.takes()[0].radars["horizontal"]
    assert sum(path.stat().st_size for path in radar.payload.iterdir()) == frames.nbytes
    assert np.array_equal(radar.open().raw(slice(None)), frames)


def test_a_dca1000_recording_in_parts_and_in_another_word_order(tmp_path, files, run):
    study = create_study(tmp_path / "chip", "single-chip")
    (files / "walk.cfg").write_text(CHIP.read_text().replace("frameCfg 0 2 64", "frameCfg 0 2 4"))
    profile = replace(rfradar.load_profile(files / "walk.cfg"), word_order="iqiq")
    frames = noise(profile, 5)
    words = rfradar.dca1000_words(frames, profile)
    for number, part in enumerate(np.split(words, [20_000])):
        part.tofile(files / f"walk_Raw_{number}.bin")
    run("rfcapture import --scene a --iq-order iqiq", files / "walk_Raw_0.bin", cwd=study.root)
    radar = study.takes()[0].radars["horizontal"]
    assert np.array_equal(radar.open().raw(slice(None)), frames)
    assert np.diff(radar.time_ns).tolist() == [50_000_000] * 4


def test_radar_files_stand_in_for_a_failed_driver_and_replace_nothing(study, files, bring):
    with new_take(study, "lab1") as draft:
        camera = draft.stream("cam00", "camera", payload="video.mkv")
        film(camera.folder / "video.mkv", 5)
        camera.set_frames(UNIX_NS + 10**8 * np.arange(5))
        draft.stream("horizontal", "radar").set_frames([UNIX_NS])
        draft.stream("vertical", "radar").fault("the board records nothing")
    kept = {path: path.read_bytes() for path in draft.take.path.rglob("cam00/*")}
    cascade(files, [50_000, 100_000, 150_000])
    attach = ("--take", "lab1/1", "--config", ONE_LOOP)
    assert "already has" in bring(*attach, f"horizontal={files}", exit_code=2)
    assert "shares no moment" in bring(*attach, files, "--start", "3600", exit_code=2)
    bring(*attach, files, "--start", "2025-06-15T17:06:40.125+02:00")
    assert study.takes()[0].radars["vertical"].time_ns[0] == UNIX_NS + 125_000_000
    assert kept and all(path.read_bytes() == content for path, content in kept.items())


def test_one_recording_cannot_become_two_takes(study, files, bring):
    bring("--scene", "a", film(files / "cam00.mkv", 5))
    renamed = (files / "cam00.mkv").rename(files / "other.mkv")
    assert "a/0001" in bring("--scene", "b", renamed, exit_code=2)
    (study.root / "takes.csv").write_text("take,exclude\na/0001,yes\n")
    assert bring("--scene", "b", renamed)["take"] == "b/0001"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("{0}/none.mp4", "does not exist"),
        ("{0}/notes.doc", "not a readable video"),
        ("{0}/radar", "horizontal="),
        ("horizontal={0}/radar", "--config"),
        ("horizontl={0}/radar", "Did you mean 'horizontal'"),
        ("horizontal={0}/radar --config {1}/cascade-77.toml", "does not fit"),
        ("{0}/cam00.mkv CAM00={0}/cam00.mkv", "both cam00"),
        ("{0}/cam00.mkv --timestamps {0}/short.csv", "2 rows for cam00, which has 3"),
        ("{0}/cam00.mkv --timestamps {0}/rounded.csv", "line 3"),
        ("{0}/cam00.mkv --timestamps {0}/ticks.csv", "rises by 3600 a frame"),
        ("{0}/cam00.mkv --start soon", "--start is 'soon'"),
        ("{0}/cam00.mkv --start cam0=1", "Did you mean 'cam00'"),
        ("{0}/cam00.mkv --fps nan", "positive number"),
        ("{0}/cam00.mkv --lanes 4", "applies to nothing"),
        ("{0}/cam00.mkv --take a/1", "--scene for a new take"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(study, files, bring, arguments, message):
    film(files / "cam00.mkv", 3)
    cascade(files / "radar", [50_000])
    (files / "notes.doc").write_text("")
    table(files / "short.csv", "time_s", [0, 0.04])
    table(files / "rounded.csv", "time_ns", ["1.75E+18"] * 3)
    table(files / "ticks.csv", "timestamp", [0, 3600, 7200])  # of a 90 kHz clock
    words = [word.format(files, rfradar.PROFILES_DIR) for word in arguments.split()]
    assert message in bring("--scene", "a", *words, exit_code=2)
    assert not study.recordings_dir.exists()


@given(
    steps_ms=st.lists(st.integers(15, 120), min_size=1, max_size=8),
    spelling=st.sampled_from(["s", "ms", "us", "ns", "date"]),
    named=st.booleans(),
    separator=st.sampled_from([",", ";", "\t"]),
)
def test_every_spelling_of_a_time_is_exact(tmp_path_factory, steps_ms, spelling, named, separator):
    time_ms = (1_750_000_000_000 + np.cumsum([1, *steps_ms])).tolist()
    cells = {
        "s": [f"{ms // 1000}{',' if separator == ';' else '.'}{ms % 1000:03d}" for ms in time_ms],
        "ms": time_ms,
        "us": [ms * 10**3 for ms in time_ms],
        "ns": [ms * 10**6 for ms in time_ms],
        "date": [datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ms) for ms in time_ms],
    }[spelling]
    column = f"Time ({spelling})" if named and spelling != "date" else "Timestamp"
    rows = [f"{frame}{separator}{cell}" for frame, cell in enumerate(cells)]
    path = tmp_path_factory.getbasetemp() / "spelling.csv"
    table(path, f"Frame{separator}{column}", rows[::-1])
    time_ns = stamps_of(path, read_stamps(path), ["cam"], len(rows), 40e6)
    assert time_ns.tolist() == [ms * 10**6 for ms in time_ms]


def test_importing_loads_no_driver_which_would_need_linux():
    code = "import sys, rfcapture; rfcapture.import_take; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "rfcapture.importing.takes" in loaded and "rfcapture.drivers" not in loaded
