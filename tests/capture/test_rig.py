import re

import pytest

from rfcapture import create_study, load_rig, new_take
from rfcore.errors import InputError
from tools.benchmarks.capture_rigs import edit_rig


@pytest.mark.parametrize(
    ("preset", "radars", "cameras"), [("cascade", 2, 13), ("single-chip", 1, 3)]
)
def test_a_real_preset_has_no_live_address_and_no_guessed_mounting(
    run, tmp_path, preset, radars, cameras
):
    run(f"rfcapture init --preset {preset}", cwd=tmp_path)
    rig = load_rig(tmp_path / "rig.toml")
    assert (len(rig.radars), len(rig.cameras), rig.simulated) == (radars, cameras, False)
    assert not re.search(r"\d+\.\d+\.\d+\.\d+", (tmp_path / "rig.toml").read_text())
    assert not any(node.host for node in rig.nodes.values())
    assert all(
        r.config.is_file() and not r.address and not r.position_m for r in rig.radars.values()
    )
    assert (tmp_path / "rig.key").stat().st_mode & 0o777 == 0o600


def test_init_overwrites_nothing_but_replaces_a_key_on_request(run, tmp_path):
    run("rfcapture init --simulated", cwd=tmp_path)
    rig, key = (tmp_path / "rig.toml").read_text(), (tmp_path / "rig.key").read_text()
    assert "study already" in run("rfcapture init", cwd=tmp_path, exit_code=2).output
    assert (tmp_path / "rig.key").read_text() == key
    run("rfcapture init --new-key", cwd=tmp_path)
    assert (tmp_path / "rig.toml").read_text() == rig
    assert (tmp_path / "rig.key").read_text() != key


@pytest.mark.parametrize(
    "line", ["record --scene a", "check", "fetch", "recover", "list", "install"]
)
def test_a_command_before_init_names_it_and_writes_nothing(run, tmp_path, line):
    assert "rfcapture init" in run(f"rfcapture {line}", cwd=tmp_path, exit_code=2).output
    assert not list(tmp_path.iterdir())


def test_all_mistakes_are_listed_with_the_right_spelling(tmp_path):
    (tmp_path / "rig.toml").write_text(
        'simulatd = true\n[board]\nsquare_m = 200\n[cameras.a]\nnode = "n"\nwidht = 3\n[radars.r]\n'
        'node = "n"\naxis = [0, 0, 0]\n[area]\nx = [0, 1]'
    )
    with pytest.raises(InputError) as error:
        load_rig(tmp_path / "rig.toml")
    for part in ("mean 'simulated'", "mean 'width'", "square_m is 200", "r.config is missing"):
        assert part in str(error.value)
    assert "needs a direction" in str(error.value)


def test_names_must_be_safe_distinct_and_known(tmp_path):
    cameras = "".join(f'[cameras."{name}"]\nnode = "pi1"\n' for name in ("../x", "Cam_1", "cam1"))
    (tmp_path / "rig.toml").write_text(f"[nodes.pi01]\n{cameras}")
    with pytest.raises(InputError, match=r"(?s)cannot be a name.*one name.*mean 'pi01'"):
        load_rig(tmp_path / "rig.toml")


def test_a_take_keeps_the_rig_as_it_was_and_no_secret(tmp_path):
    study = create_study(tmp_path, simulated=True, cameras=1)
    url = "rtsp://127.0.0.1/live?user=admin&password=hunter2"
    study = edit_rig(study, lambda rig: rig["cameras"]["cam00"].update(device=url))
    config = study.rig.radars["vertical"].config
    text = config.read_text()
    with new_take(study, "lab") as draft:
        draft.stream("cam00", "camera").set_frames([1, 2])
    config.write_text("changed")
    assert draft.take.rig.radars["vertical"].config.read_text() == text
    assert list(draft.take.rig.devices) == ["horizontal", "vertical", "cam00"]
    assert draft.take.rig.cameras["cam00"].device == "rtsp://127.0.0.1/live"


def test_keywords_are_read_as_people_spell_them(tmp_path):
    (tmp_path / "rig.toml").write_text(
        '[board]\nkind = "ChArUco"\nmarker_m = 0.1\n[nodes.pi]\n'
        '[cameras.a]\nnode = "pi"\ndriver = "V4L2"\ncodec = "H.264"\n'
    )
    rig = load_rig(tmp_path / "rig.toml")
    camera = rig.cameras["a"]
    assert (rig.board.kind, camera.driver, camera.codec) == ("charuco", "v4l2", "h264")
