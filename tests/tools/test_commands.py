"""What holds for every command."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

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


def test_a_board_take_cannot_be_labelled(run, tmp_path):
    study = rfcapture.create_study(tmp_path, simulated=True, cameras=2)
    write_take(study, "lab1", Script(study.rig, 1, board=True))
    assert "lab1/0001 is a board take" in refusal(run, "rfcalib poses --take lab1/1", tmp_path)


def test_help_needs_no_heavy_library():
    probe = "import sys, rfrig.cli; print({'numpy', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"


TYPED = {
    "rfdataset tra": ["train-reference"],
    "rfcalib poses --no-pr": ["--no-priors"],
    "rfcapture record --scene ": ["lab1"],
    "rfdataset report la": ["lab1/0001"],
}
SHELLS = {
    "bash": 'eval "$(rfrig completion bash)"; COMP_WORDS=({words}); COMP_CWORD={last}; '
    '_{program}_completion {program}; printf "%s\\n" "${{COMPREPLY[@]}}"',
    "zsh": "compdef() {{}}; compadd() {{ print -l -- $completions }}; "
    "_describe() {{ print -l -- ${{completions_with_descriptions%%:*}} }}; "
    'eval "$(rfrig completion zsh)"; words=({words}); CURRENT=$(({last} + 1)); '
    "_{program}_completion",
    "fish": "rfrig completion fish | source; complete -C '{typed}' | cut -f1",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_options_scenes_and_takes(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    study = rfcapture.create_study(tmp_path / "é 1", simulated=True, cameras=0)
    (study.recordings_dir / "lab1/0001").mkdir(parents=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for typed, expected in TYPED.items():
        words = typed.split(" ")
        script = SHELLS[shell].format(
            typed=typed, words=shlex.join(words), last=len(words) - 1, program=words[0]
        )
        environment = os.environ | {"PATH": path, "HOME": str(tmp_path)}
        said = subprocess.check_output([shell, "-c", script], cwd=study.root, env=environment)
        assert said.decode().split() == expected
