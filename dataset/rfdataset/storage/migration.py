"""Earlier datasets' attributes in today's form. No file is changed."""

import copy
from typing import Any

from rfcore.skeleton import BODY
from rfdataset.storage.layout import Grid, radar_path


def upgraded(attrs: dict[str, Any]) -> dict[str, Any]:
    return _from_version_1(copy.deepcopy(attrs)) if attrs["format_version"] == 1 else attrs


def _from_version_1(attrs: dict[str, Any]) -> dict[str, Any]:
    """It had the 14 keypoints, and two products of float16."""
    arrays, shapes = {}, dict[str, Any]()
    for take in attrs["takes"]:
        take["lacking"] = {"cube": take["no_cubes"]} if "no_cubes" in take else {}
        for radar, about in take["radars"].items():
            for product, path, axes, prefix in (
                ("heatmap", f"heatmap_{radar}", ["sample", "lag", "depth", "across"], ""),
                ("cube", radar_path(radar, "range_doppler"), ["frame", "range", "doppler"], "row_"),
            ):
                if rows := take["rows"].get(path):
                    whose = {"product": product, "radar": radar}
                    rows |= whose | {"axes": axes, "dtype": "float16"}
                    rows["steps"] = about["cube_axes"] if product == "cube" else {}
                    arrays[path] = whose | {"mean": radar_path(radar, f"{prefix}mean_db")}
                    shapes.setdefault(product, rows["shape"])
    radars, descriptions = ", ".join(attrs["radars"]), []
    if "heatmap" in shapes:
        descriptions.append(f"Heatmaps: {radars}; {Grid.from_dict(attrs['grid'])}")
    if "cube" in shapes:
        descriptions.append("Cubes: {} range x {} Doppler bins".format(*shapes["cube"]))
    return attrs | {
        "products": ["heatmap", "cube"],
        "row_arrays": arrays,
        "descriptions": descriptions,
        "lacking": {"cube": attrs["no_cubes"]} if attrs["no_cubes"] else {},
        "mirror_pairs": [list(pair) for pair in BODY.mirror_pairs],
        "split_leak": None,
    }
