"""Draws every picture of the manual into docs/pictures. The screenshots need Chromium.

rfrig demo --quick demo
python -m tools.pictures demo [NAME...]
"""

import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Arc, Circle, Rectangle
from PIL import Image

from rfcapture import Study, create_study
from rfrig.overview import draw_overview
from rfrig.report.writing import report_take
from rfrig.review.page import Review, serve_review
from tests.tools import browser, manual

FOLDER = manual.ROOT / "docs/pictures"
MOST_BYTES = 140_000
RADAR, CAMERA, PERSON, GREY = "#c2410c", "#1d4ed8", "#15803d", "#64748b"


def save(name: str, png: bytes) -> None:
    """With a palette, and as large as fits the limit."""
    image, path = Image.open(io.BytesIO(png)).convert("RGB"), FOLDER / f"{name}.png"
    for width in range(1300, 400, -75):
        small = image.copy()
        small.thumbnail((width, 2 * width))
        small.quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)
        if path.stat().st_size < MOST_BYTES:
            return
    sys.exit(f"{path} stays over {MOST_BYTES} bytes.")


def sheet(size: tuple[float, float], *panels: tuple[str, tuple[float, ...]]) -> list[Axes]:
    """Panels side by side, to scale. Each has a title and (left, right, bottom, top)."""
    widths = [(right - left) / (top - low) for _, (left, right, low, top) in panels]
    row = Figure(size, layout="constrained").subplots(
        1, len(panels), squeeze=False, width_ratios=widths
    )[0]
    for axes, (title, limits) in zip(row, panels, strict=True):
        axes.set(title=title, aspect="equal", xlim=limits[:2], ylim=limits[2:])
        axes.axis("off")
    return list(row)


def finished(axes: Axes) -> bytes:
    axes.figure.savefig(file := io.BytesIO(), format="png", dpi=110, bbox_inches="tight")
    return file.getvalue()


def label(axes: Axes, x: float, y: float, text: str, colour: str = "black", **style: Any) -> None:
    axes.text(x, y, text, color=colour, **{"ha": "center", "va": "center", **style})


def arrow(axes: Axes, start: Any, end: Any, colour: str, text: str = "", style: str = "->") -> None:
    line = {"arrowstyle": style, "color": colour, "lw": 1.6, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=line)
    step = np.subtract(end, start)
    label(axes, *(end + 0.22 * step / np.hypot(*step)), text, colour)


def box(axes: Axes, x: float, y: float, width: float, height: float, colour: str) -> None:
    axes.add_patch(Rectangle((x - width / 2, y - height / 2), width, height, color=colour, lw=0))


def person(axes: Axes, x: float) -> None:
    axes.add_patch(Circle((x, 1.62), 0.12, color=PERSON))
    for limbs in ([(-0.25, 0), (0, 0.9), (0.25, 0)], [(-0.3, 0.9), (0, 1.45), (0.3, 0.9)]):
        axes.plot(*(np.array(limbs) + np.array([x, 0])).T, color=PERSON, lw=3)
    axes.plot([x, x], [0.9, 1.5], color=PERSON, lw=3)


def rig(_: Study) -> bytes:
    top, side = sheet(
        (11, 4.6), ("From above", (-5, 5, -5, 5)), ("From the side", (-4.8, 4.8, -2, 4))
    )
    box(top, 0, 0, 4, 4, "#dcfce7")
    box(top, 0, -0.6, 1.2, 0.8, GREY)
    top.plot(0.8, 1, "o", color=PERSON, ms=10)
    for angle in np.arange(12) * np.pi / 6 + np.pi / 12:
        place = 4 * np.array([np.cos(angle), np.sin(angle)])
        top.plot(*place, "s", color=CAMERA)
        arrow(top, place, 0.82 * place, CAMERA)
    box(top, -0.2, -3.1, 0.7, 0.16, RADAR)
    box(top, 0.45, -3.1, 0.16, 0.16, RADAR)
    label(top, 0, 4.5, "cameras all round, on a ring of 4 m radius", CAMERA)
    label(top, 0, 2.3, "capture area", PERSON)
    label(top, -0.2, 1, "person", PERSON)
    label(top, 0, -1.4, "board", GREY)
    label(top, 0, -2.6, "two radars", RADAR)
    side.plot([-4.6, 4.6], [0, 0], color=GREY)
    person(side, 0.5)
    for x in (-4, 4):
        side.plot([x, x], [0, 2.4], color=GREY, lw=1)
        side.plot(x, 2.4, "s", color=CAMERA)
        side.fill([x, 0.5, 0.5], [2.4, 1.9, 0], color=CAMERA, alpha=0.08, lw=0)
    side.plot([-3, -3], [0, 1], color=GREY, lw=1)
    box(side, -3, 1, 0.14, 0.5, RADAR)
    label(side, 0, 2.9, "cameras 2.0 to 2.6 m high; each sees head and feet", CAMERA)
    label(side, -2.8, 0.75, "radars,\n1 m high", RADAR, ha="left")
    arrow(side, (-3, -0.35), (0.5, -0.35), RADAR, style="<->")
    label(side, -1.25, -0.7, "2 to 6 m", RADAR)
    return finished(top)


def frames(_: Study) -> bytes:
    top, side = sheet(
        (10, 4.4), ("From above", (-3.2, 3.2, -3.6, 2)), ("From the side", (-3.8, 2, -1.6, 3.2))
    )
    for column, row in np.ndindex(6, 4):
        shade = "#cbd5e1" if (column + row) % 2 else "#f1f5f9"
        box(top, 0.3 * column - 0.75, 0.3 * row - 0.45, 0.3, 0.3, shade)
    arrow(top, (0, 0), (1.4, 0), "black", "x")
    arrow(top, (0, 0), (0, 1.2), "black", "y")
    label(top, 0.3, -0.95, "world frame: the centre of the board")
    turned = np.array([[0.94, -0.34], [0.34, 0.94]])
    radar_m = np.array([-1.4, -2.5])
    top.plot(*(radar_m + np.outer([-0.3, 0.3], turned[0])).T, color=RADAR, lw=7)
    for direction, name in zip(turned, "xy", strict=True):
        arrow(top, radar_m, radar_m + direction, RADAR, name)
    label(top, 0, -3.35, "radar frame: x along the first radar's array", RADAR)
    side.plot([-3.6, 1.9], [0, 0], color=GREY, lw=1)
    box(side, 0, 0, 0.8, 0.07, GREY)
    box(side, -2.5, 1.1, 0.12, 0.25, RADAR)
    for x, colour, name in ((0, "black", "world frame"), (-2.5, RADAR, "radar frame")):
        arrow(side, (x, 0), (x + 0.9, 0), colour)
        arrow(side, (x, 0), (x, 0.6), colour)
        label(side, x - 0.2, 0.55, "z", colour)
        label(side, x + 0.9, 0.2, "y", colour)
        label(side, x, -0.45, f"{name}:\non the floor", colour)
    label(side, -2.5, 1.45, "first radar", RADAR)
    side.plot(1.3, 2.4, "s", color=CAMERA, ms=9)
    arrow(side, (1.3, 2.4), (0.5, 2), CAMERA, "z")
    arrow(side, (1.3, 2.4), (1.6, 1.8), CAMERA, "y")
    label(side, 0.5, 2.8, "camera frame: at the lens", CAMERA)
    return finished(top)


def heatmap(_: Study) -> bytes:
    top, side = sheet(
        (10, 4.4),
        ("A level radar's heatmap, from above", (-2.9, 2.9, -0.9, 4.3)),
        ("The same radar, from the side", (-0.9, 4.2, -1.2, 3.4)),
    )
    for step in np.arange(0, 4.1, 0.5):
        top.plot([-2, 2], [step, step], [step - 2, step - 2], [0, 4], color="#e2e8f0", lw=1)
    box(top, 1.25, 2.75, 0.5, 0.5, PERSON)
    box(top, 0, 0, 0.8, 0.14, RADAR)
    arrow(top, (0, 0), (2.4, 0), "black")
    arrow(top, (0, 0), (0, 3.7), "black", "depth")
    label(top, 2.3, -0.3, "across")
    label(top, 1.25, 3.25, "a cell with an echo", PERSON)
    label(top, 0, -0.4, "row of antennas", RADAR)
    side.plot([-0.6, 4], [0, 0], color=GREY, lw=1)
    side.plot(0, 1, "o", color=RADAR, ms=10)
    side.add_patch(Arc((0, 1), 6, 6, theta1=-19, theta2=35, color=PERSON, lw=2, ls="--"))
    for angle in np.radians([-15, 0, 25]):
        place = 3 * np.cos(angle), 1 + 3 * np.sin(angle)
        side.plot(*place, "o", color=PERSON)
        arrow(side, (0, 1), place, GREY)
    label(side, 1.9, 1.2, "depth", GREY)
    label(side, 0, 0.55, "the row,\nseen from its end", RADAR)
    label(side, 1.7, -0.6, "These three points have the same depth,\nso they share a cell.", PERSON)
    return finished(top)


def samples(_: Study) -> bytes:
    (axes,) = sheet((10, 4.2), ("", (-2.9, 9.6, -0.7, 4.5)))
    rows = {"camera 1": (4, 0.5), "camera 2": (3.4, 1.4), "radar frames": (2.6, 0.3)}
    for name, (y, first) in rows.items():
        colour, period = (RADAR, 1) if "radar" in name else (CAMERA, 2)
        times = np.arange(first, 9, period)
        axes.plot(times, np.full_like(times, y), "o", color=colour, alpha=0.45)
        label(axes, -0.5, y, name, colour, ha="right")
    axes.plot([3.3, 4.3, 5.3], [2.6] * 3, "o", color=RADAR, ms=10)
    for lag, x in enumerate((3.8, 4.8)):
        for frame in (x - 0.5, x + 0.5):
            arrow(axes, (frame, 2.6), (x, 1.95), RADAR)
        box(axes, x, 1.7, 0.8, 0.45, RADAR)
        label(axes, x, 1.7, f"lag {lag}", "white")
    axes.plot(4.3, 1, "*", color=PERSON, ms=16)
    label(axes, 5.5, 1.7, "each is a frame minus the one before", RADAR, ha="left")
    label(axes, 5.5, 1, "the pose at the middle frame's time", PERSON, ha="left")
    for y, name, colour in ((1.7, "heatmaps", RADAR), (1, "label", PERSON), (0.2, "samples", "k")):
        label(axes, -0.5, y, name, colour, ha="right")
    arrow(axes, (-0.2, 0.2), (9.2, 0.2), "black")
    for x in range(0, 9, 2):
        axes.plot(x, 0.2, "s", color="black", ms=11 if x == 4 else 5)
        label(axes, x, -0.25, "this sample" if x == 4 else f"{50 * x} ms")
    return finished(axes)


def overview(study: Study) -> bytes:
    return draw_overview(study).read_bytes()


def tutorial(study: Study) -> bytes:
    """What the tutorial's own code draws."""
    (code,) = (text for _, text in manual.blocks(FOLDER.parent / "tutorial.md") if "plt." in text)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("dataset.zarr").symlink_to(study.dataset_path)
        exec(code, {})
        return Path("sample.png").read_bytes()


def screenshot(url: str, ready: str, height: int = 900) -> bytes:
    with browser.chromium() as tab:
        tab.set_viewport_size({"width": 1300, "height": height})
        tab.goto(url)
        tab.locator(ready).first.wait_for()
        tab.wait_for_timeout(3000)
        return tab.screenshot()


def report(study: Study) -> bytes:
    path = report_take(study, study.takes(board=False)[0])["path"]
    return screenshot(Path(path).as_uri(), "h2")


def review(study: Study) -> bytes:
    with serve_review(Review(study), study, None) as url:
        return screenshot(url, "body:not(.waiting) #tiles[data-shown]")


def live(_: Study) -> bytes:
    """Of a small rig of its own, which is quick to render."""
    words = [sys.executable, "-c", "from rfrig.cli import rfcapture; rfcapture()"]
    words += ["record", "--scene", "lab1", "--seconds", "12", "--live"]
    with tempfile.TemporaryDirectory() as folder:
        root = create_study(Path(folder, "my-study"), "single-chip", simulated=True).root
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(words, cwd=root, text=True, **pipes) as command:
            link = next(filter(None, (re.search(r"http://\S+", line) for line in command.stdout)))
            picture = screenshot(link[0], "[data-name] img[src^='data:']", 420)
            command.communicate()
    return picture


PICTURES: dict[str, Callable[[Study], bytes]] = {
    draw.__name__: draw
    for draw in (rig, frames, heatmap, samples, overview, tutorial, report, review, live)
}


def main(folder: str, *names: str) -> None:
    study = Study.find(Path(folder).resolve())
    if not study.rig.simulated:
        sys.exit(f"{folder} is not simulated. The manual shows no real person.")
    for name in names or PICTURES:
        save(name, PICTURES[name](study))


if __name__ == "__main__":
    main(*sys.argv[1:])
