"""The configs that labs keep: mmWave Studio's files, the xWRL's grammar, and plain constants."""

import json
import shutil

import numpy as np
import pytest

import rfradar
from rfcore.errors import InputError
from rfradar.config.constants import TEMPLATE
from tests.radar.scenes import as_complex, echo, quantised, shipped, two_lane_bytes
from tests.radar.texts import LOG, LOW_POWER, XML, studio


def load(folder, name, text, board=None):
    (folder / name).write_bytes(text.encode("cp1252"))
    return rfradar.load_profile(folder / name, board)


@pytest.mark.parametrize(
    ("name", "fired", "samples", "loops", "msps", "mhz_per_us", "period_ms", "lanes"),
    [
        ("a_LogFile.txt", [(0, 1)], 256, 128, 5, 29.982, 40, 2),
        ("b_LogFile.txt", [(0,)], 256, 128, 10, 29.982, 40, 2),
        ("c_LogFile.txt", [(0, 1)], 128, 128, 10, 29.982, 50, 2),
        ("6843.xml", [(0,), (1,), (2,)], 64, 16, 2, 32.009, 40, 2),
        ("two-chirps.xml", [(1,), (0,)], 640, 128, 12, 65.998, 80, 2),
        ("two-tx-at-once.mmwave.json", [(0, 1)], 256, 491 * 120, 18.5, 64.985, 1340, 4),
        ("Cascade_Capture.txt", [(11 - n,) for n in range(12)], 256, 64, 8, 78.986, 100, 2),
    ],
)
def test_real_files(data, name, fired, samples, loops, msps, mhz_per_us, period_ms, lanes):
    profile = rfradar.load_profile(next(data.glob(f"radar/*/{name}")))
    assert (list(profile.fired), profile.samples, profile.loops) == (fired, samples, loops)
    found = profile.sample_rate_hz / 1e6, profile.slope_hz_per_s / 1e12, profile.frame_period_s
    assert found == pytest.approx((msps, mhz_per_us, period_ms / 1e3), abs=6e-4)
    assert profile.start_hz == pytest.approx(60e9 if "6843" in name else 77e9)
    assert (profile.lanes, profile.real) == (lanes, name[0] == "c")
    assert ("test source" in "".join(profile.notes)) == (name[0] == "a")
    assert rfradar.Profile.from_dict(json.loads(json.dumps(profile.to_dict()))) == profile


def test_the_real_xml_is_the_json_that_was_saved_with_it(data):
    xml, twin = map(rfradar.load_profile, sorted(data.glob("radar/mmWave-Studio/6843.*"))[::-1])
    assert xml == twin


def test_real_json_with_objects_for_lists(data, tmp_path):
    text = (data / "radar/mmWave-Studio/objects-for-lists.mmwave.json").read_text()
    with pytest.raises(InputError, match="chirps 0 to 3, and chirp 3 is not defined"):
        load(tmp_path, "a.json", text)
    content = json.loads(text)
    content["mmWaveDevices"]["rfConfig"]["rlFrameCfg_t"]["chirpEndIdx"] = 2
    assert load(tmp_path, "a.json", json.dumps(content)).transmitters == (1, 0, 2)


def test_a_log_gives_what_the_last_capture_ran_with(tmp_path):
    change = "API:ProfileConfig,0,1435384036,700,600,6000,0,0,1243,0,{},4000,0,0,30,0,\n"
    profile = load(tmp_path, "a.txt", f"{LOG}{change.format(96)}API:SensorStart,0,\n")
    assert (profile.samples, "settings change" in profile.notes[0]) == (96, True)
    profile = load(tmp_path, "a.txt", LOG + change.format(96))
    assert (profile.samples, profile.notes) == (64, ())


@pytest.mark.parametrize("chip", ["IWR6843", "AR1642"])
def test_a_log_of_a_60_ghz_chip_has_smaller_steps(tmp_path, chip):
    text = LOG.replace("AR1642", chip).replace("1435384036", "1509949440")
    profile = load(tmp_path, "a.txt", text)
    assert (profile.start_hz, profile.slope_hz_per_s) == pytest.approx((60.75e9, 45.009e12), 1e-4)


def test_bpm_in_json_and_cfg(tmp_path):
    content = json.loads(studio(1))
    rf = content["mmWaveDevices"][0]["rfConfig"]
    for chirp in rf["rlChirps"]:
        chirp["rlChirpCfg_t"]["txEnable"] = "0x5"
    bpm = {"chirpStartIdx": 0, "chirpEndIdx": 0, "constBpmVal": "0x30"}
    rf["rlBpmChirps"] = [{"rlBpmChirpCfg_t": bpm}]
    profile = load(tmp_path, "a.json", json.dumps(content))
    assert (profile.transmitters, profile.bpm_chirps) == ((2, 0), (1, 0))


@pytest.mark.parametrize(
    ("old", "new", "loops", "loop_us", "msps", "receivers"),
    [
        ("", "", 32, 250, 10, 3),
        ("frameCfg 2 0 250 32", "frameCfg 8 4 2000 1", 4, 272, 10, 3),
        ("7 3 0\nchirpComnCfg 10 0 0 128 4", "153 15 0\nchirpComnCfg 10 0 0 128 1", 32, 250, 20, 4),
    ],
)
def test_the_xwrl_grammar(tmp_path, old, new, loops, loop_us, msps, receivers):
    profile = load(tmp_path, "a.cfg", LOW_POWER.replace(old, new))
    assert (profile.loops, profile.chirps, profile.receivers) == (loops, 2, receivers)
    assert (profile.loop_period_s, profile.sample_rate_hz) == pytest.approx(
        (loop_us / 1e6, msps * 1e6)
    )
    assert profile.max_range_m == pytest.approx(0.7495 * msps, abs=0.01)
    assert profile.adc_start_s == pytest.approx(32 / msps / 1e6)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.lua", "ar1.ProfileConfig(0, 77)", r"(?s)script.*_LogFile\.txt.*slope_mhz_per_us"),
        ("a.txt", LOG.replace("API:FrameConfig", "API:Other"), "advanced frame"),
        ("a.txt", LOG.replace("API:Sens", "API:BpmConfig,1,1,0,0,1,1,0,0,0,\nAPI:Sens"), "binary"),
        ("a.txt", LOG.replace("DCA1000", "TDA2XX"), "does not tell what each"),
        ("a.txt", "notes", "no API:FrameConfig"),
        ("a.xml", XML.replace('"tx1En" value="1"', '"tx1En" value="0"'), "only the last chirp"),
        ("a.json", '{"DCA1000Config": {}}', "card's own config"),
        ("a.cfg", LOW_POWER.replace("frameCfg 2 0 250", "frameCfg 4 0 250"), "unevenly spaced"),
        ("a.toml", TEMPLATE.replace("idle_us", "idle_ms"), "Did you mean 'idle_us'"),
        ("a.toml", TEMPLATE.replace("[1, 3, 2]", "[0, 2]"), "count from 1"),
        ("a.toml", "samples = 256", "(?s)is missing.*start_ghz = 77"),
    ],
)
def test_refusals_name_the_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, name, text)


def write_capture(path, transmitters):
    true = shipped("iwr6843isk.cfg", board="xwr1843boost", start_hz=77e9, samples=64, loops=8)
    true = rfradar.Profile.from_dict(true.to_dict() | {"transmitters": transmitters})
    signals = echo(true, [(1, 2, 300), (-2, 3, 200), (-0.4, 1.2, 200)])
    path.write_bytes(two_lane_bytes(as_complex(quantised(signals)), "iiqq"))


def test_the_printed_template_reads_a_capture(tmp_path):
    write_capture(tmp_path / "adc_data.bin", (0, 2, 1))
    (tmp_path / "rig.toml").write_text("[study]")
    (tmp_path / "capture.lua").write_text("")
    with pytest.raises(InputError, match=r"capture\.lua is a script") as caught:
        rfradar.open_capture(tmp_path)
    template = str(caught.value).partition("\n\n")[2]
    (tmp_path / "radar.toml").write_text(template.replace("= 64 ", "= 8 ").replace("256", "64"))
    assert rfradar.open_capture(tmp_path).profile.raw_shape == (8, 3, 64, 4, 2)


def test_each_recording_finds_its_own_log(tmp_path, run):
    write_capture(tmp_path / "walk_Raw_0.bin", (0, 2))
    (tmp_path / "walk_LogFile.txt").write_bytes(LOG.encode("cp1252"))
    (tmp_path / "sit_LogFile.txt").write_text(LOG.replace(",1243,", ",621,"))
    for name in ("sit.bin", "run.bin"):
        shutil.copy(tmp_path / "walk_Raw_0.bin", tmp_path / name)
    for name, bin_m in (("walk_Raw_0.bin", 0.1561), ("sit.bin", 0.3125)):
        run(f"rfdataset cubes {name} -o c.npz", cwd=tmp_path)
        assert np.load(tmp_path / "c.npz")["range_m"][1] == pytest.approx(bin_m, abs=1e-4)
    assert "has 0 config files" in run("rfdataset cubes run.bin", cwd=tmp_path, exit_code=2).output


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_echoes_tell_the_order_that_the_xml_lacks(tmp_path, order):
    write_capture(tmp_path / "adc_data.bin", order)
    (tmp_path / "1843.xml").write_text(XML)
    capture = rfradar.open_capture(tmp_path)
    assert capture.profile.transmitters == order
    assert f"taken to fire as TX{order[0] + 1}" in capture.notes[0]
