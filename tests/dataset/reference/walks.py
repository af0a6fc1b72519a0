"""Small datasets with a known answer: a rigid figure circles, and shows as a blob in each map."""

import numpy as np

import rfdataset
from rfcore.skeleton import MIRROR

GRID = rfdataset.Grid(depth_m=(1.0, 5.0), across_m=(-2.4, 2.4), cell_m=0.1)
RADARS = {
    "horizontal": {"position_m": [0, 0, 1], "axis": [1, 0, 0]},
    "vertical": {"position_m": [0.4, 0, 1], "axis": [0, 0, 1]},
}
_RIGHT = {2: (0.2, 0, 1.4), 3: (0.3, 0, 1.1), 4: (0.3, 0.1, 0.9), 8: (0.1, 0, 0.9)}
_RIGHT |= {9: (0.1, 0.05, 0.5), 10: (0.1, 0, 0.1), 0: (0, 0.1, 1.6), 1: (0, 0, 1.4)}
BODY_M = np.zeros((14, 3))
for keypoint, point in _RIGHT.items():
    BODY_M[keypoint], BODY_M[MIRROR[keypoint]] = point, np.multiply(point, [-1, 1, 1])
BODY_M[:, :2] -= BODY_M[:, :2].mean(axis=0)


def blobs_db(floor_m, radar, grid=GRID):
    """[sample, lag, depth, across] of a reflector at the radars' height over each [sample, xy]."""
    depth_m, across_m = grid.axes_m
    x, y = floor_m.T
    depth, across = (y, x) if radar == "horizontal" else (np.hypot(x - 0.4, y), 0 * x)
    squares = (depth_m[:, None] - depth[:, None, None]) ** 2
    squares = squares + (across_m - across[:, None, None]) ** 2
    magnitude = np.exp(-squares / (2 * 0.15**2)) + 1e-3
    return rfdataset.to_decibels(np.stack([magnitude] * 2, axis=1))


def walk(count=60, start_rad=0.0, radars=tuple(RADARS), grid=GRID, **fields):
    angle = start_rad + 0.13 * np.arange(count)
    floor_m = np.c_[0.9 * np.cos(angle), 3 + 0.8 * np.sin(angle)]
    pose_m = BODY_M + np.c_[floor_m, np.zeros(count)][:, None]
    fields = {"pose_m": pose_m[:, None], "simulated": True} | fields
    heatmaps = {name: blobs_db(floor_m, name, grid) for name in radars}
    return rfdataset.ArrayTake(heatmaps, radars={n: RADARS[n] for n in radars}, **fields)


def write(folder, takes, grid=GRID, **rules):
    path = folder / "dataset.zarr"
    rfdataset.write_arrays(path, takes, grid, rfdataset.SplitRules(**rules))
    return path


def usual_takes():
    return [
        walk(100, split="train"),
        walk(20, 1.0, split="train"),
        walk(30, 2.0, split="test"),
    ]


def exercise(count, seed, **fields):
    """The figure crouches and raises its arms as it circles. Each keypoint is a reflector."""
    rng, take = np.random.default_rng(seed), walk(count, seed)
    phase = rng.uniform(0, 6, (2, 1)) + np.array([[0.21], [0.33]]) * np.arange(count)
    pose_m = take.pose_m[:, 0].copy()
    pose_m[:, [3, 4, 6, 7], 2] += 0.5 * (1 + np.sin(phase[0]))[:, None] * [0.6, 1, 0.6, 1]
    pose_m[..., 2] *= 0.8 + 0.2 * np.sin(phase[1])[:, None]
    (x, y, z), (depth_m, across_m), maps = pose_m.T[..., None, None], GRID.axes_m, {}
    for radar, depth, across in (("horizontal", y, x), ("vertical", np.hypot(x - 0.4, y), z - 1)):
        magnitude = np.exp(-((depth_m[:, None] - depth) ** 2 + (across_m - across) ** 2) / 0.03)
        maps[radar] = rfdataset.to_decibels(np.stack([magnitude.sum(axis=0) + 1e-3] * 2, axis=1))
    return rfdataset.ArrayTake(maps, radars=RADARS, pose_m=pose_m[:, None], **fields)
