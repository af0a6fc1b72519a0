"""Writes the tiny simulated study that a release leaves for the tests of all later ones.

Run it with that release installed: `python tests/releases/write_study.py 0.1.0.tar.xz`.
"""

import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(sys.executable).parent
GAITS = "--labels truth --activity slow --activity fast --takes 2"
POSE_RUN = "rfdataset train-reference --minutes 0.05"
STOPPED_RUN = "rfdataset train-reference --model rf-pose3d --minutes 0.1"
ACTIVITY_RUN = (
    "rfdataset train-reference --model efficientnet-spectrogram --minutes 0.02 --max-folds 1"
)


def start(line, study):
    program, *words = line.split()
    return subprocess.Popen([PROGRAMS / program, *words], cwd=study)


def run(line, study):
    assert start(line, study).wait() == 0, line


def edit(path, *replacements):
    text = path.read_text()
    for pattern, new in replacements:
        text = re.sub(pattern, new, text)
    path.write_text(text)


def write(study):
    run("rfcapture init --simulated --preset single-chip", study)
    edit(study / "rig.toml", ("width = 1280", "width = 960"), ("height = 720", "height = 540"))
    edit(
        study / "iwr6843isk.cfg",
        ("profileCfg .*", "profileCfg 0 60.25 30 7 60 0 0 14 1 32 625 0 0 30"),
        ("frameCfg .*", "frameCfg 0 2 4 0 50 1 0"),
    )
    run("rfcapture record --scene lab1 --board --seconds 12", study)
    run("rfcalib cameras", study)
    run("rfcapture record --scene lab1 --subject ana --activity slow --seconds 8", study)
    run(f"rfrig simulate --scenes lab2 --subjects bo,cy,di --seconds 4.5 {GAITS}", study)
    run("rfrig simulate --scenes lab3 --subjects ed --seconds 3 --labels truth", study)
    (study / "takes.csv").write_text("take,tags,end_s\nlab1/0002,first,7.5\n")
    run("rfdataset build --test-subject ed --depth 1:7 --across -3:3 --cell 0.4", study)
    run(POSE_RUN, study)
    run(ACTIVITY_RUN, study)
    with start(STOPPED_RUN, study) as training:
        while not any(study.glob("runs/*/checkpoint.safetensors")):
            time.sleep(0.01)
        training.kill()
    for unwanted in ("recordings/lab2", "simulation", ".nodes"):
        shutil.rmtree(study / unwanted)
    for unwanted in ("rig.key", ".gitignore", "**/*.png", "**/*.lock"):
        for path in study.glob(unwanted):
            path.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        with tarfile.open(sys.argv[1], "w:xz") as archive:
            archive.add(folder, "study")
