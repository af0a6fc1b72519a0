"""Our parsers, each with a sound file, and seeded ways to damage it."""

import random
import re
import struct
import warnings

import numpy as np

import rfradar
from rfcalib import load_cameras
from rfcapture.importing.keypoints.files import read_video_file
from rfcapture.importing.points import find_points
from rfcapture.importing.poses.files import read_pose_file
from rfcapture.importing.stamps import read_stamps, stamps_of
from rfcore.errors import InputError
from rfradar.config.constants import TEMPLATE
from tests.calibration.cameras.foreign_files import EASYMOCAP, QUALISYS, opencap, xcp
from tests.calibration.cameras.scenes import ring
from tests.radar.scenes import echo, quantised, shipped
from tests.radar.texts import LOG, LOW_POWER, XML, studio

ODD = ["-1", "0", "0.5", "1e14", "1e308", "1e999", "nan", "inf", "-inf", "9" * 30, "9" * 5000]
ODD += [
    "4294967296",
    "1e-320",
    '"x"',
    "[]",
    "{}",
    "[[]]",
    "null",
    "true",
    "",
    "é",
    "\0",
    "0x",
    "1,5",
]
_NUMBER = re.compile(rb"-?\d+(\.\d+)?")
_SMALL = shipped("iwr6843isk.cfg", loops=4, samples=32, transmitters=(0, 2), word_order="iqiq")


def _config(path):
    profile = rfradar.load_profile(path)
    assert np.isfinite([*profile.velocity_m_per_s, profile.max_range_m]).all()
    profile.problems()


def _points(path):
    _, clouds = find_points("radar", path, None, None)
    assert np.isfinite(clouds.points[:, :2]).all()


def _cameras(path):
    assert all(np.isfinite(camera.centre_m).all() for camera in load_cameras(path))


def _raw(path):
    capture = rfradar.open_capture(path, _SMALL)
    return capture[:], capture.notes


def _stream(kind, body):
    body = struct.pack("<2I", kind, len(body)) + body
    return b"".join(
        struct.pack("<8B8I", 2, 1, 4, 3, 6, 5, 8, 7, 3 << 24, 96, 0xA6843, n, n * 10**7, 2, 1, 0)
        + body.ljust(56, b"\0")
        for n in range(6)
    )


def _rows(header, row):
    return "\n".join([header, *(row.format(n=n, t=n / 10) for n in range(1, 7))]) + "\n"


def samples():
    """{file name: (content, reader)}"""
    chirps = quantised(echo(_SMALL, [(1, 2, 300)])).swapaxes(-2, -3).reshape(8, -1)
    header = struct.pack("<QHHIHH", 0x0CDA0ADC0CDA0ADC, 560, 0, 0, 3, 32).ljust(64, b"\x0f")
    trc = "PathFileType\t4\nDataRate\tUnits\n10\tm\nFrame#\tTime\tNose\t\t\n\t\tX1\tY1\tZ1"
    dlc = "scorer,a,a,a\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood"
    found = {
        "sdk.cfg": ((rfradar.PROFILES_DIR / "iwr6843isk.cfg").read_text(), _config),
        "xwrl.cfg": (LOW_POWER, _config),
        "cascade.toml": ((rfradar.PROFILES_DIR / "cascade-77.toml").read_text(), _config),
        "constants.toml": (TEMPLATE.replace("\n# ", "\n").replace("Optional:", ""), _config),
        "chip.json": (studio(1), _config),
        "cascade.json": (studio(4), _config),
        "a_LogFile.txt": (LOG, _config),
        "studio.xml": (XML, _config),
        "sdk.dat": (_stream(1, np.ones(8, "<f4").tobytes()), _points),
        "xwrl.dat": (_stream(301, struct.pack("<4f4x", *[0.01] * 4) + bytes(range(20))), _points),
        "headers.bin": (2 * b"".join(header + chirp.tobytes() for chirp in chirps), _raw),
        "points.csv": (_rows("frame,time_s,x,y,z,snr", "{n},{t},0.5,2.5,0.1,12"), _points),
        "polar.csv": (_rows("frame,range,azimuth,elevation", "{n},2.5,20,5"), _points),
        "stamps.csv": (
            _rows("frame,time", "{n},{t}"),
            lambda path: stamps_of(path, read_stamps(path), ["cam"], 6, 1e8),
        ),
        "poses.csv": (_rows("time,Head_X,Head_Y,Head_Z", "{t},0.5,2.5,1.7"), read_pose_file),
        "poses.trc": (_rows(trc, "{n}\t{t}\t0.5\t1.7\t2.5"), read_pose_file),
        "camDLC.csv": (_rows(dlc, "{n},100.5,200.5,0.9"), read_video_file),
        "rig.qca.txt": (QUALISYS, _cameras),
        "rig.xcp": (xcp(ring(2), "2e-7 1e-13 0"), _cameras),
        "cam.pickle": (opencap(ring(1)[0]), _cameras),
        "intri.yml": (EASYMOCAP, _cameras),
    }
    return {name: (c.encode() if isinstance(c, str) else c, r) for name, (c, r) in found.items()}


def damaged(content, seed):
    rng, content = random.Random(seed), bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        numbers, at = list(_NUMBER.finditer(bytes(content))), rng.randrange(len(content) + 1)
        lines = content.splitlines(keepends=True)
        match rng.randrange(10):
            case 0:
                del content[at : at + rng.choice([1, 8, len(content)])]
            case 1:
                content[at : at + 1] = rng.randbytes(1)
            case 2:
                content[at & ~3 : (at & ~3) + 4] = rng.choice(
                    [bytes(4), b"\xff" * 4, b"\xff\xff\xff\x7f"]
                )
            case 3:
                content[at:at] = content[rng.randrange(at + 1) : at] * rng.choice([1, 30])
            case 4 if lines:
                lines[rng.randrange(len(lines))] = rng.choice([b"", *lines])
                content = bytearray(b"".join(lines))
            case 5:
                content[at:at] = rng.choice([b"[", b"{", b"<a>", b'"', b",", b" "]) * 3000
            case _ if numbers:
                content[slice(*rng.choice(numbers).span())] = rng.choice(ODD).encode()
    return bytes(content)


def is_read(path, content, reader):
    """False for a refusal. Anything else that is raised, or warned of, is a fault."""
    path.write_bytes(content)
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            reader(path)
    except InputError:
        return False
    return True
