"""Following a page of the manual, as a reader with the demo's study and some files of their own."""

import re
import shlex
import shutil
import sys
import textwrap
import tomllib
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import click

import rfcapture
import rfdataset
from rfrig import cli
from rfrig.commands.rig.demo import CHAIN
from rfrig.sim.bulk import Plan, simulate
from tests.dataset import mars
from tests.dataset.reference.gaits import people

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PROGRAMS = {program.name: program for program in cli.PROGRAMS}

# These need a rig, a download or hours, so only their options are checked.
NOT_RUN = re.compile(
    r"rfcapture (install|check|record|recover|fetch)|rfrig demo|--reflector|--relocate|--paper"
    r"|rfdataset (import|publish|review)|mars.zarr|://|--live|\.onnx|--like|taught|MyDetector"
    r"|--seeds|--folds"
)
# These are costly, and run only on the pages that are named. The first match holds.
RUN_ONLY_ON = {
    "rfdataset train-reference": ("guides/train", "extending/model"),
    "rfdataset (evaluate|runs)": ("guides/train",),
    "rfdataset build --split": ("guides/record",),
    "rfdataset predict": ("guides/live",),
    "rfdataset report lab1": ("tutorial",),
    "rfdataset report": ("guides/record",),
    "rfdataset (heatmaps|cubes|points)": ("guides/import",),
    "rfcalib (cameras board-videos|poses (videos|pose))": ("guides/import",),
}
SHORTENED = {
    "rfrig simulate": "--seconds 2",
    "rfdataset train-reference": "--minutes 0.004",
    "rfdataset build": "--workers 1",
}
OWN_MODULE = "mylab"  # where the pages say to save a class


def name(page):
    return page.as_posix().removeprefix(f"{ROOT.as_posix()}/").removeprefix("docs/")[:-3]


def blocks(page):
    found = re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```$", page.read_text())
    return [(language, textwrap.dedent(text)) for language, text in found]


def has_examples(page):
    return any(language in ("sh", "python", "toml") for language, _ in blocks(page))


def follow(page, folder, run):
    """Returns how many commands and snippets were run or checked."""
    with patch.object(sys, "path", [*sys.path]):  # a command adds the folder of a lab's class
        try:
            return _follow_blocks(page, folder, run)
        finally:
            sys.modules.pop(OWN_MODULE, None)


def _follow_blocks(page, folder, run):
    count, names = 0, {}
    for language, text in blocks(page):
        if language == "toml":
            tomllib.loads(text)
            count += 1
        elif language == "python":
            code = compile(text, page.name, "exec")
            if re.search(r"(?m)^class ", text):
                (folder / f"{OWN_MODULE}.py").write_text(text)
            if not text.startswith("# Needs a rig"):
                with chdir(folder):
                    exec(code, names)
            count += 1
        elif language == "sh":
            count += _follow_lines(name(page), text, folder, run)
    return count


def _is_run(page_name, line):
    only = (pages for start, pages in RUN_ONLY_ON.items() if re.match(start, line))
    return not NOT_RUN.search(line) and page_name in next(only, [page_name])


def _follow_lines(page_name, text, folder, run):
    text = text.replace("\\\n", "").replace("&&", "\n")
    lines = [shlex.split(line, comments=True) for line in text.splitlines()]
    if tuple(map(" ".join, lines)) == CHAIN:  # the demo has run these
        return len(lines)
    for words in lines:
        if words[:1] == ["cd"]:
            folder = folder / words[1]
        elif words and words[0] in PROGRAMS:
            if _is_run(page_name, " ".join(words)):
                run(f"{shlex.join(words)} {SHORTENED.get(' '.join(words[:2]), '')}", cwd=folder)
            else:
                command = PROGRAMS[words[0]].commands[words[1]]
                command.make_parser(click.Context(command)).parse_args(words[2:])
    return sum(words[:1] in ([program] for program in PROGRAMS) for words in lines)


def write_own_files(folder, demo, data):
    """Every file and folder that the examples name."""
    files = folder / "files"
    for take, kind in zip(demo.takes(), ("board-videos", "videos"), strict=True):
        (files / kind).mkdir(parents=True)
        for camera in list(take.cameras)[:3]:
            shutil.copy(take.cameras[camera].video_path, files / kind / f"{camera}.mkv")
    shutil.copytree(data / "cameras/opencv", files / "photos")
    shutil.copytree(data / "cameras/pose2sim/single/pose", files / "pose")
    shutil.copy(data / "cameras/pose2sim/Calib_qualisys.toml", files / "Calib.toml")
    shutil.copy(data / "radar/MMWCAS-RF-EVM-SP-chain/calibration.mat", files / "board.mat")

    def streams(preset):
        study = rfcapture.create_study(folder / preset, simulated=True, preset=preset, cameras=0)
        (take,) = simulate(study, Plan(seconds=1.5))
        return [(take.path / "streams" / n, r.config) for n, r in study.rig.radars.items()]

    (level, level_config), (upright, upright_config) = streams("cascade")
    for stream, config, name in (
        (level, level_config, "capture"),
        (upright, upright_config, "upright"),
    ):
        shutil.move(stream / "capture", files / name)
        shutil.copy(config, files / name)
    shutil.copy(level_config, files / "radar.toml")
    shutil.copy(upright_config, files / "upright.toml")
    ((chip, config),) = streams("single-chip")
    shutil.move(chip / "adc_data.bin", files)
    shutil.copy(config, files / "radar.cfg")
    for file in mars.write_recording(data, folder / "mars", 2, 5, 100):
        shutil.move(file, files)
    rfdataset.write_arrays(files / "gaits.zarr", people(), split=rfdataset.SplitRules("100/0"))
    return files
