import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import rfradar
from rfcore.errors import InputError
from tests.radar.scenes import shipped
from tests.radar.texts import studio

CFG = (rfradar.PROFILES_DIR / "iwr6843isk.cfg").read_text()
TOML = (rfradar.PROFILES_DIR / "cascade-77.toml").read_text()


def load(folder, name, text, board=None):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return rfradar.load_profile(folder / name, board)


@pytest.mark.parametrize(
    ("name", "transmitters", "frame_bytes", "range_bin_m", "board"),
    [
        ("xwr18xx_profile_*", (0, 2), 131_072, 0.0436, "xwr1843boost"),
        ("1843_range_v0", (0, 2, 1), 107_520, 0.0431, "xwr1843boost"),
        ("1843aop_doppler_v0", (0, 1, 2), 98_304, 0.2141, "awr1843aop"),
        ("6843aop_range_v0", (0, 1, 2), 215_040, 0.0403, "iwr6843aop"),
        ("6843ods_doppler_v0", (0, 1, 2), 61_440, 0.0468, "iwr6843ods"),
        ("2944_v0", (0, 2, 3), 196_608, 0.0436, "unknown"),
        ("xWR1843_profile_3D", (0, 2, 1), 98_304, 0.0468, "xwr1843boost"),
        ("1843_human_movement", (0, 2), 256_032, 0.0625, "xwr1843boost"),
        ("6843_hand_ods_30Hz", (0, 1, 2), 134_400, 0.0475, "iwr6843ods"),
        ("RadarHD", (0, 2), 131_072, 0.0422, "xwr1843boost"),
        ("indoor_human_rcs", (0, 2), 311_296, 0.0468, "xwr1443boost"),
    ],
)
def test_real_cfg_files(data, name, transmitters, frame_bytes, range_bin_m, board):
    (path,) = data.glob(f"radar/*/{name}.cfg")
    profile = rfradar.load_profile(path)
    assert (profile.transmitters, profile.frame_bytes) == (transmitters, frame_bytes)
    assert round(profile.range_bin_m, 4) == range_bin_m
    assert profile.board == board
    assert 0.03 < profile.frame_period_s < 0.21
    assert not profile.problems()


def test_real_cfg_with_lvds_header_is_read_but_not_recorded(data):
    profile = rfradar.load_profile(next(data.glob("radar/mmwavelab-dca1000/*.cfg")))
    assert (profile.frame_bytes, round(profile.range_bin_m, 4)) == (65_536, 0.0376)
    assert ["LVDS header" in problem for problem in profile.problems()] == [True]


def test_real_toml_files(data):
    short, very_short = map(rfradar.load_profile, sorted(data.glob("radar/mmwave-cli/*.toml")))
    assert short.range_bin_m == pytest.approx(0.0593, abs=5e-5)
    assert very_short.max_range_m == pytest.approx(9.26, abs=0.02)  # as its own comment says


def test_register_rounding(tmp_path):
    assert shipped("cascade-77.toml").slope_hz_per_s == pytest.approx(38.479e12, rel=2e-5)
    rounded_up = load(tmp_path, "a.toml", TOML.replace("38.454", "38.5"))
    assert rounded_up.slope_hz_per_s == pytest.approx(38.527e12, rel=2e-5)
    from_studio = load(tmp_path, "a.mmwave.json", studio(4))
    assert from_studio.slope_hz_per_s == pytest.approx(78.986e12, rel=1e-5)


def test_studio_files(tmp_path):
    cascade = load(tmp_path, "a.mmwave.json", studio(4))
    assert cascade.transmitters == tuple(range(11, -1, -1))
    assert cascade.frame_bytes == 4 * 3_145_728
    chip = load(tmp_path, "b.mmwave.json", studio(1))
    assert (chip.transmitters, chip.lanes, chip.word_order) == ((0, 2), 4, "iiqq")


def test_chirp_table_of_mmwcas(tmp_path):
    table = "[mimo.chirp]\ntxAntennaTable = [[0, -1], [-1, -1], [-1, -1], [-1, 2]]\n"
    text = TOML.replace("idleTime = 5.0", "idleTimes = [7, 7, 7]")
    profile = load(
        tmp_path, "a.toml", text.replace("numLoops", "chirpEndIdx = 1\nnumLoops") + table
    )
    assert (profile.transmitters, profile.idle_s) == ((0, 11), 7e-6)


@pytest.mark.parametrize("path", sorted(rfradar.PROFILES_DIR.iterdir()), ids=lambda p: p.name)
def test_shipped_profiles_are_recordable_and_survive_json(path):
    profile = rfradar.load_profile(path)
    assert not profile.problems()
    assert not profile.board_assumed
    assert rfradar.Profile.from_dict(json.loads(json.dumps(profile.to_dict()))) == profile


def test_limits_of_the_shipped_waveforms():
    full, activity = shipped("cascade-77.toml"), shipped("cascade-activity-77.toml")
    assert (round(full.range_bin_m, 4), round(full.max_range_m, 1)) == (0.1217, 31.2)
    assert round(full.max_velocity_m_per_s, 1) == 1.8
    assert (activity.chirps, activity.loops, round(activity.max_velocity_m_per_s)) == (1, 128, 6)
    assert full.band_hz[1] < shipped("cascade-79.toml").band_hz[0]


def test_cascade_antennas_fill_86_positions():
    profile = shipped("cascade-77.toml")
    virtual = (profile.tx_position_m[:, None] + profile.rx_position_m) / 1.95177e-3
    assert len(np.unique(virtual.reshape(-1, 3).round(1), axis=0)) == 134
    assert np.array_equal(np.unique(virtual[:9, :, 0].round(1)), np.arange(86) - 42.5)


def test_the_ssd_takes_tis_stock_profile_and_no_more(tmp_path):
    stock = load(tmp_path, "a.mmwave.json", studio(4))
    assert (round(stock.bytes_per_s / 1e6), stock.problems()) == (126, [])
    assert "SSD" in replace(stock, loops=65).problems()[0]


def test_the_fingerprinted_keys_are_those_of_the_first_release():
    assert " ".join(shipped("iwr6843isk.cfg", notes=("a",)).to_dict()) == (
        "start_hz slope_hz_per_s sample_rate_hz samples adc_start_s idle_s ramp_end_s loops "
        "frame_period_s board transmitters enabled_rx calibration_range_m real bits lanes "
        "word_order range_bias_m measured_gain board_assumed"
    )


def test_problems_are_listed_together():
    changes = {"ramp_end_s": 30e-6, "loops": 128, "start_hz": 80.5e9}
    found = " ".join(shipped("cascade-77.toml", **changes).problems())
    assert all(words in found for words in ("after the ramp", "period", "81 GHz", "SSD"))


def test_cfg_as_people_save_it(tmp_path):
    untidy = "\ufeff" + CFG.replace("\n", "  \r\n\r\n").replace(" ", " \t").lower()
    untidy = untidy.replace("sensorstop", "profileCfg 0 61 1 1 9 0 0 9 1 8 2500 0 0 30 % replaced")
    assert load(tmp_path, "é x.CFG", untidy) == shipped("iwr6843isk.cfg")


@pytest.mark.parametrize(
    ("spelling", "board"),
    [
        ("IWR6843ISK-ODS", "iwr6843ods"),
        ("AWR1843BOOST", "xwr1843boost"),
        ("iwr1843", "xwr1843boost"),
    ],
)
def test_boards_as_ti_spells_them(tmp_path, spelling, board):
    assert load(tmp_path, "a.cfg", CFG, spelling).board == board


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("a.cfg", "dfeDataOutputMode 1", "dfeDataOutputMode 3", "advanced frame"),
        ("a.cfg", "bpmCfg -1 0", "bpmCfg -1 1", "binary phase"),
        ("a.cfg", "0 0 0 0 0 4", "0 0 0 0 0 5\nddmCfg 4", "as in DDM"),
        ("a.cfg", "chirpCfg 1 1 0 0", "chirpCfg 1 1 0 9", "variation"),
        ("a.cfg", "chirpCfg 1 1 0", "chirpCfg 1 1 1", "differ in profile"),
        ("a.cfg", "chirpCfg 1 1", "chirpCfg 1 99999999999", "not within"),
        ("a.cfg", "lvdsStreamCfg -1 0 1", "lvdsStreamCfg -1 1 4", "other than ADC"),
        ("a.cfg", "frameCfg", "%", "no frameCfg"),
        ("a.cfg", "36.6", "36,6", "'36,6'; a number"),
        ("a.cfg", "36.6", "nan", "a number"),
        ("a.cfg", " 128 2500", " 4000000000 2500", "samples is 4000000000"),
        ("a.toml", "numLoops = 16", "numLoops = 4000", "the limit is"),
        ("a.toml", "numLoops = 16", "numLoops = true", "a number"),
        ("a.toml", "numLoops", "numloops", "Respell 'numloops'"),
        ("a.toml", "= 77.0", "= 77e9", "start_hz"),
        ("a.json", "legacyFrameChirp", "advancedFrameChirp", "advancedFrameChirp"),
        ("a.json", "digOutSampleRate", "rate", "rlProfileCfg_t.digOutSampleRate is missing"),
        ("a.json", 'SwapSel": 0', 'SwapSel": 1', "I/Q-swapped"),
    ],
)
def test_refusals_name_the_cause(tmp_path, name, old, new, message):
    text = {"a.cfg": CFG, "a.toml": TOML, "a.json": studio(4)}[name]
    with pytest.raises(InputError, match=message):
        load(tmp_path, name, text.replace(old, new))


def test_measured_gains_replace_the_wiring_signs(tmp_path):
    gains = " ".join(f"0.{k + 10} -0.5" for k in range(12))
    profile = load(
        tmp_path, "a.cfg", f"{CFG}compRangeBiasAndRxChanPhase 0.07 {gains}", "iwr6843ods"
    )
    assert profile.range_bias_m == 0.07
    assert profile.channel_gain[1, 2] == 0.20 - 0.5j  # the second chirp is TX3's
    assert replace(profile, measured_gain=()).channel_gain[1].tolist() == [1, -1, -1, 1]


def test_nodes_need_only_numpy():
    code = (
        "import sys, rfradar; rfradar.read_index, rfradar.CascadeWriter;"
        "rfradar.load_profile(rfradar.PROFILES_DIR / 'cascade-77.toml').problems();"
        "print({'scipy', 'cv2', 'h5py', 'matplotlib', 'av'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
