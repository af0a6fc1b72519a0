"""Folders as people fill them, with videos whose frames show their own number."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from rfcalib import folder_sources
from rfcalib.cameras.boards import sightings
from rfcalib.footage.sources import Source, pairing_note
from rfcore.errors import InputError


def write_video(path, times_ms, b_frames=0, rotation=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", options={"bf": str(b_frames), "g": "5"})
        stream.codec_context.width, stream.codec_context.height = 64, 48
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, time_ms in enumerate(times_ms):
            image = np.full((48, 64, 3), 10 * index, np.uint8)
            image[:16, :16] = 255
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = time_ms
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.mark.parametrize(("name", "b_frames"), [("a.mkv", 0), ("a.mp4", 0), ("a.MP4", 2)])
def test_a_variable_rate_video_gives_its_own_times_and_the_frames_asked_for(
    tmp_path, name, b_frames
):
    times_ms = np.cumsum([0, *[30, 50, 33, 100] * 5]).tolist()
    write_video(tmp_path / name, times_ms, b_frames)
    (source,) = folder_sources(tmp_path)
    assert (source.time_ns // 10**6).tolist() == times_ms
    assert "own frame times" in pairing_note([source])
    shown = {i: round(image[40, 40, 0] / 10) for i, image in source.frames([20, 3, 4, 12, 21])}
    assert shown == {3: 3, 4: 4, 12: 12, 20: 20}


def test_a_phones_video_is_turned_as_opencv_turns_it(tmp_path):
    write_video(tmp_path / "phone.mp4", [0, 40, 80], rotation=-90)
    (source,) = folder_sources(tmp_path)
    expected = cv2.VideoCapture(str(tmp_path / "phone.mp4")).read()[1]
    assert source.size == (48, 64)
    assert np.array_equal(next(source.frames(gray=True))[1] > 128, expected[..., 0] > 128)


def test_images_group_by_folder_or_prefix_and_pair_by_number(tmp_path):
    picture = cv2.imencode(".png", np.zeros((6, 8), np.uint8))[1].tobytes()
    names = (
        "loose/cam10_9.png loose/cam10_10.PNG loose/cam2_9.png loose/cam2_11.png loose/._cam2_9.png"
    )
    for name in [*names.split(), "nested/caméra 1/7.png", "nested/b/x_08_int.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(picture)
    found = [s for folder in ("loose", "nested") for s in folder_sources(tmp_path / folder)]
    assert [(source.name, source.frame_number.tolist()) for source in found] == [
        ("cam2", [9, 11]),
        ("cam10", [9, 10]),
        ("b", [8]),
        ("caméra 1", [7]),
    ]


def test_timestamps_go_by_camera_whatever_the_rows_order(tmp_path):
    write_video(tmp_path / "cam_1.mp4", [0, 40])
    write_video(tmp_path / "cam_10.mp4", [0, 40])
    table = tmp_path / "timestamps.csv"
    table.write_text("port;frame_time\n10;1700000000,25\n1;7,5\n1;7,25\n10;1700000000,000000001\n")
    assert [source.time_ns.tolist() for source in folder_sources(tmp_path)] == [
        [7_250_000_000, 7_500_000_000],
        [1_700_000_000_000_000_001, 1_700_000_000_250_000_000],
    ]
    table.write_text("cam_id,frame_time\n1,7.5\n10,1\n10,1.04\n")
    with pytest.raises(InputError, match=r"1 rows .* cam_1, which has 2 frames"):
        folder_sources(tmp_path)


def test_unusable_folders_name_the_cause(tmp_path):
    with pytest.raises(InputError, match="one video, or one folder"):
        folder_sources(tmp_path)
    write_video(tmp_path / "cam1.mp4", [0, 40])
    write_video(tmp_path / "Cam_1.mkv", [0, 40])
    with pytest.raises(InputError, match="are both camera"):
        folder_sources(tmp_path)
    (tmp_path / "Cam_1.mkv").write_bytes(b"not a video")
    with pytest.raises(InputError, match=r"Cam_1\.mkv is not a readable video"):
        folder_sources(tmp_path)


def test_a_long_fast_recording_is_thinned_alike_for_all_cameras_and_keeps_its_end():
    number = np.arange(60 * 1800)
    sources = [
        Source("a", "video", (), (8, 6), number * 10**9 // 60 + phase_ns, number, "timestamps")
        for phase_ns in (0, 3_000_000)
    ]
    first, second = sightings.chosen_frames(sources, None)
    assert len(first) == sightings.MAX_TICKS
    assert np.array_equal(first, second)
    assert np.diff(first[-25:-1]).tolist() == [6] * 23
    assert first[-1] > len(number) - 6
