"""What holds for every command."""

import subprocess
import sys

import pytest

import rfcapture
from rfrig.sim.bulk import write_take
from rfrig.sim.people import Body, seeded, walker
from rfrig.sim.script import Script


def files_in(folder):
    return sorted(folder.rglob("*"))


def refusal(run, line, folder):
    before = files_in(folder)
    output = run(line, cwd=folder, exit_code=2).output
    assert files_in(folder) == before
    return output


@pytest.mark.parametrize(
    "line",
    [
        "rfcapture check",
        "rfcapture record --scene lab1",
        "rfcapture list",
        "rfcalib cameras",
        "rfcalib poses",
        "rfcalib radars",
        "rfdataset build --split 80/20",
        "rfdataset train-reference",
        "rfrig simulate",
    ],
)
def test_without_a_rig_a_command_names_init(run, tmp_path, line):
    assert "rfcapture init" in refusal(run, line, tmp_path)


@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("rfcalib cameras", "--board"),
        ("rfcalib poses", "rfcapture record"),
        ("rfcalib radars", "rfcapture record"),
        ("rfdataset build --split 80/20", "rfcapture record"),
        ("rfdataset info", "rfdataset build"),
        ("rfdataset train-reference", "rfdataset build"),
        ("rfdataset evaluate", "rfdataset train-reference"),
    ],
)
def test_without_takes_a_command_names_what_comes_first(run, tmp_path, line, first):
    rfcapture.create_study(tmp_path, simulated=True)
    assert first in refusal(run, line, tmp_path)


@pytest.mark.parametrize("line", ["rfcalib poses", "rfcalib radars", "rfdataset build"])
def test_without_a_calibration_a_command_asks_for_a_board_take(run, tmp_path, line):
    study = rfcapture.create_study(tmp_path, simulated=True, cameras=2)
    write_take(study, "lab1", Script(study.rig, 1, (walker(Body(), 1, seeded(0)),)))
    assert "--board" in refusal(run, line, tmp_path)


def test_help_needs_no_heavy_library():
    probe = "import sys, rfrig.cli; print({'numpy', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"
