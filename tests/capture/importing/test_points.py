"""`rfcapture import` of a radar's own points."""

import numpy as np
import pytest

import rfradar
from tests.radar.texts import LOG

POINTS = np.array([[0.5, 2.0, 0.25, -0.5, 12], [-0.75, 3.0, 0, 0.25, 20], [0.25, 2.5, -0.5, 1, 9]])
FRAMES = np.array([7, 7, 9])
X, Y, Z, VELOCITY, INTENSITY = POINTS.T
RANGE = np.linalg.norm(POINTS[:, :3], axis=1)
SPHERICAL = [RANGE, np.degrees(np.arctan2(X, Y)), np.degrees(np.arcsin(Z / RANGE))]


def table(path, header, columns, separator=",", decimal="."):
    rows = (separator.join(f"{value:.9g}" for value in row) for row in np.transpose(columns))
    lines = [header.replace(",", separator), *(row.replace(".", decimal) for row in rows), ""]
    path.write_text("\r\n".join(lines))
    return path


@pytest.mark.parametrize(
    ("header", "columns", "spelling"),
    [
        ("frame,x,y,z,velocity,intensity", [FRAMES, *POINTS.T], {}),
        ("Frame #,# Obj,X,Y,Z,Doppler,Intensity", [FRAMES, FRAMES, *POINTS.T], {}),
        ("SNR,v,frame_id,X [m],Y [m],Z [m]", [INTENSITY, VELOCITY, FRAMES, X, Y, Z], {}),
        ("frame,x,y,z,v,snr", [FRAMES, *POINTS.T], {"separator": ";", "decimal": ","}),
        ("frame,x_mm,y_mm,z_mm,vel,snr", [FRAMES, *(POINTS * [1e3, 1e3, 1e3, 1, 1]).T], {}),
        ("frame,range,azimuth,elevation,v,snr", [FRAMES, *SPHERICAL, VELOCITY, INTENSITY], {}),
        ("frame,x,y,z,v,snr", [FRAMES, Y, -X, Z, VELOCITY, INTENSITY], {"separator": "\t"}),
    ],
)
def test_tables_give_the_same_points_however_they_are_spelt(
    study, files, bring, header, columns, spelling
):
    file = table(files / "cloud.csv", header, columns, **spelling)
    bring("--scene", "a", f"radar={file}", "--fps", 10)
    stream = study.takes()[0].radars["radar"]
    assert np.diff(stream.time_ns).tolist() == [200_000_000]
    clouds = stream.open()
    np.testing.assert_allclose(clouds[0], POINTS[:2], atol=1e-6)
    np.testing.assert_allclose(clouds[1], POINTS[2:], atol=1e-6)


def test_times_of_arrival_are_put_on_the_radars_beat(study, files, bring):
    number = np.delete(np.arange(200), [50, 51])
    late_s = np.random.default_rng(0).uniform(0, 0.06, len(number))
    columns = [number, 0.1 * number + late_s, 0 * number, 2 + 0 * number]
    bring("--scene", "a", f"radar={table(files / 'p.csv', 'frame,time_s,x,y', columns)}")
    time_ns = study.takes()[0].radars["radar"].time_ns
    assert np.ptp(time_ns - time_ns[0] - 10**8 * number) < 15e6


@pytest.mark.parametrize(
    ("header", "columns", "words"),
    [
        ("frame,x,y", [FRAMES, 1e3 * X, 1e3 * Y], "x_mm"),
        ("frame,x,y", [FRAMES, X, -Y], "behind the radar"),
        ("x,y,z", [X, Y, Z], "a frame number or a time"),
        ("frame,x,y", [FRAMES, X, Y], "--fps"),
        ("frame,x,y", [11 + FRAMES / 1000, X, Y], "whole numbers"),
    ],
)
def test_doubtful_tables_are_refused(study, files, bring, header, columns, words):
    file = table(files / "cloud.csv", header, columns)
    assert words in bring("--scene", "a", f"radar={file}", exit_code=2)


def test_the_real_uart_stream_is_known_by_its_content_and_timed_by_its_cycles(
    data, study, files, bring
):
    (files / "log.bin").write_bytes(next((data / "radar/uart").glob("*.dat")).read_bytes())
    bring("--scene", "a", f"radar={files / 'log.bin'}")
    stream = study.takes()[0].radars["radar"]
    assert (len(stream), len(stream.open()[0])) == (101, 7)
    assert np.diff(stream.time_ns) == pytest.approx(1e8, rel=0.01)


def test_a_stream_of_an_unknown_kind_is_kept_and_ignored(study, files, bring):
    file = table(files / "cloud.csv", "frame,x,y", [FRAMES, X, Y])
    bring("--scene", "a", f"radar={file}", "--fps", 10)
    (study.takes()[0].path / "streams/lidar").mkdir()
    (study.takes()[0].path / "streams/lidar/stream.json").write_text('{"kind": "lidar"}')
    take = study.takes()[0]
    assert (list(take.streams), sorted(take.stream_names)) == (["radar"], ["lidar", "radar"])


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"ply\nformat ascii 1.0\n", "PLY format"),
        (b"# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS x y z\n", "PCD format"),
        (b"#ROSBAG V2.0\n", "ROS bag"),
        (b"\x93NUMPY\x01\x00", "NumPy array"),
    ],
)
def test_known_kinds_of_file_are_not_taken_for_videos(files, bring, content, kind):
    (files / "cloud").write_bytes(content)
    assert kind in bring("--scene", "lab", files / "cloud", exit_code=2)


def test_studios_parts_and_log_make_a_take(study, files, bring, data):
    for part in (data / "radar/cases/studio-parts").glob("*.bin"):
        (files / part.name).write_bytes(part.read_bytes())
    log = LOG.replace(",64,4000", ",128,4000").replace("0,1,1,8,", "0,1,8,16,")
    (files / "adc_data_LogFile.txt").write_bytes(log.encode("cp1252"))
    bring("--scene", "lab", f"horizontal={files}")
    (take,) = study.takes()
    whole = rfradar.open_capture(data / "radar/cases/reference")
    assert np.array_equal(take.streams["horizontal"].open()[:], whole[:])
