"""Poses [frame, keypoint, xyz] as other programs' files, written without the product."""

import ezc3d
import numpy as np

LIMBS = ("Shoulder", "Elbow", "Wrist"), ("Hip", "Knee", "Ankle")
NAMES = ["Nose", "Neck", *(side + part for limb in LIMBS for side in "RL" for part in limb)]


def y_up(pose_m):
    return pose_m[..., [0, 2, 1]] * [1, 1, -1]


def write_trc(path, pose, rate_hz, unit="m", names=NAMES):
    axes = [f"{axis}{number}" for number in range(1, len(names) + 1) for axis in "XYZ"]
    lines = [
        ["PathFileType", 4, "(X/Y/Z)", path.name],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units"],
        [rate_hz, rate_hz, len(pose), len(names), unit],
        ["Frame#", "Time", *(cell for name in names for cell in (name, "", ""))],
        ["", "", *axes],
        [],
        *([n + 1, round(n / rate_hz, 5), *row.ravel().round(5)] for n, row in enumerate(pose)),
    ]
    path.write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    return path


def write_c3d(path, pose, rate_hz, unit="m", names=NAMES):
    content = ezc3d.c3d()
    point = content["parameters"]["POINT"]
    point["RATE"]["value"], point["UNITS"]["value"] = [rate_hz], [unit]
    point["LABELS"]["value"] = names
    content["data"]["points"] = np.concatenate([pose.T, np.ones((1, *pose.T.shape[1:]))])
    content.write(str(path))
    return path


def write_csv(path, pose, rate_hz, unit=None, names=NAMES):
    header = ",".join(["time", *(f"{name}_{axis}" for name in names for axis in "XYZ")])
    rows = np.c_[np.arange(len(pose)) / rate_hz, pose.reshape(len(pose), -1)]
    np.savetxt(path, rows, "%.5f", ",", header=header, comments="")
    return path
