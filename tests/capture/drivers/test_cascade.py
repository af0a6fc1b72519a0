import threading
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rfradar
from rfcapture.drivers.cascade import clock
from rfcapture.drivers.cascade.driver import CascadeDriver
from rfcapture.drivers.cascade.ledger import Ledger
from rfcapture.drivers.cascade.settings import mmwcas_settings
from rfcapture.drivers.cascade.transfer import move_capture
from rfcapture.streamfiles import StreamInfo, StreamWriter, read_frames
from rfcore.errors import RigError
from rfrig.emulators import Faults, make_driver
from rfrig.emulators.board import BoardClocks, LocalShell
from rfrig.emulators.mmwcas import programmed
from tests.capture.drivers import takes


def setups(device):
    return len((device.work_dir / "board" / "setups.txt").read_text())


def check_take(stream, device, rendering):
    truth = takes.truth(rendering, "radar")
    capture = rfradar.open_capture(stream.folder / stream.info.payload, device.profile)
    assert np.array_equal(
        capture.raw(slice(None)), np.load(rendering / "radar.npy")[truth["frame"]]
    )
    error_ms = np.abs(takes.errors_ms(stream.folder, truth["time_ns"])).max()
    assert error_ms < stream.info.stamp_error_ns / 1e6
    assert not list((device.work_dir / "board" / "ssd").iterdir())
    return truth, error_ms


def test_takes_in_a_row_need_one_set_up_and_keep_their_times(tmp_path):
    device, rendering = takes.cascade(tmp_path)
    Faults(failed_setups=2, dropped_frames=0.1, late_stamps=0.1).save(rendering, "radar")
    with closing(make_driver(device, rendering)) as driver:
        for take in ("first", "second"):
            assert not driver.prepare(1).problems
            stream = takes.record(driver, tmp_path / take, 1)
            truth, error_ms = check_take(stream, device, rendering)
            assert truth["dropped"] > 1 and error_ms < 10
            assert not stream.faults and not stream.info.estimated
    assert setups(device) == 3


def test_a_take_is_fetched_later_by_a_driver_that_was_never_prepared(tmp_path):
    device, rendering = takes.cascade(tmp_path)
    with closing(make_driver(device, rendering)) as driver:
        driver.prepare(1)
        stream = takes.record(driver, tmp_path / "take", 0.5, finish=False)
    assert not (stream.folder / "capture").exists()
    for _ in range(2):
        make_driver(device, tmp_path / "gone").finish(StreamWriter(stream.folder))
        check_take(StreamWriter(stream.folder), device, rendering)


def test_set_up_gives_up_with_the_boards_last_words(tmp_path):
    device, rendering = takes.cascade(tmp_path)
    Faults(failed_setups=9).save(rendering, "radar")
    with pytest.raises(RigError, match=r"4 times.*status 248.*Firmware upload failed"):
        make_driver(device, rendering).prepare(1)


def test_a_missing_extension_is_not_tried_again(tmp_path):
    emulated = make_driver(*takes.cascade(tmp_path))
    driver = CascadeDriver(emulated.device, emulated.shell, "mmwcas_that_nobody_built")
    steps = list(driver.diagnose())
    assert [step.ok for step in steps] == [True, False]
    assert "c3c4874" in steps[1].detail and "times" not in steps[1].detail


def test_a_board_that_records_nothing_is_noticed_before_and_during_a_take(tmp_path):
    device, rendering = takes.cascade(tmp_path)
    with closing(make_driver(device, rendering)) as driver:
        driver.prepare(1)
        driver.patience_s = 0.2
        Faults(records_nothing=True).save(rendering, "radar")
        with pytest.raises(RigError, match="records nothing"):
            takes.record(driver, tmp_path / "take", 30)
        driver.finish(StreamWriter(tmp_path / "take"))
        assert not len(read_frames(tmp_path / "take"))
        with pytest.raises(RigError, match="Power-cycle"):
            driver.prepare(1)
    assert not list((device.work_dir / "board" / "ssd").iterdir())


def test_a_board_that_stops_by_itself_is_a_fault(tmp_path):
    device, rendering = takes.cascade(tmp_path)
    Faults(unplug_s=0.3).save(rendering, "radar")
    with closing(make_driver(device, rendering)) as driver:
        driver.prepare(2)
        stream = takes.record(driver, tmp_path / "take", 1.6)
    assert "by itself" in stream.faults[0].fault


def test_ctrl_c_and_a_take_called_off_leave_the_board_ready(tmp_path):
    class Interrupted(threading.Event):
        def wait(self, timeout):
            if timeout > 0:
                raise KeyboardInterrupt

    device, rendering = takes.cascade(tmp_path)
    with closing(make_driver(device, rendering)) as driver:
        driver.prepare(1)
        stop = threading.Event()
        stop.set()
        driver.record(takes.begin(driver, tmp_path / "off"), takes.CLOCK.now_ns(), stop)
        driver.finish(StreamWriter(tmp_path / "off"))
        with pytest.raises(KeyboardInterrupt):
            stream = takes.begin(driver, tmp_path / "take")
            driver.record(stream, takes.CLOCK.now_ns(), Interrupted())
        driver.finish(StreamWriter(tmp_path / "take"))
    assert (tmp_path / "take" / "capture" / "master_0000_idx.bin").exists()
    assert setups(device) == 1 and not StreamWriter(tmp_path / "off").faults


@pytest.mark.parametrize("worker_too", [False, True])
def test_the_data_of_a_killed_node_is_saved_with_estimated_times(tmp_path, worker_too):
    def twenty_frames():
        (path,) = tmp_path.glob("work/board/ssd/*/slave3_0000_data.bin")
        return np.fromfile(path, np.int16, 64, offset=20 * 12 * 80 * 16).any()

    device, rendering = takes.killed("cascade", tmp_path, twenty_frames, family=worker_too)
    driver = make_driver(device, rendering)
    driver.patience_s = 0.3 if worker_too else 30
    driver.finish(stream := StreamWriter(tmp_path / "take"))
    assert stream.info.estimated
    assert (stream.folder / "capture" / "master_0000_idx.bin").exists() != worker_too
    stamp_ns = read_frames(stream.folder)["stamp_ns"]
    assert len(rfradar.open_capture(stream.folder / "capture", device.profile)) == len(stamp_ns)
    assert len(stamp_ns) >= 20
    if not worker_too:
        assert check_take(stream, device, rendering)[1] < 10


@pytest.mark.parametrize(
    "path", sorted(rfradar.PROFILES_DIR.glob("cascade*.toml")), ids=lambda p: p.stem
)
def test_the_chips_get_the_profile_that_the_readers_assume(path):
    profile = rfradar.load_profile(path)
    assert programmed(mmwcas_settings(profile, {})) == profile


def test_the_standard_chirp_table_fires_tx12_first():
    profile = rfradar.load_profile(rfradar.PROFILES_DIR / "cascade-77.toml")
    given = {"profile": {"rxGain": 30, "numAdcSamples": 1}, "frame": {"numFrames": 10}}
    mimo = mmwcas_settings(profile, given)["mimo"]
    assert mimo["chirp"]["txAntennaTable"][3] == [2, 1, 0, *[-1] * 9]
    assert mimo["chirp"]["txAntennaTable"][0] == [*[-1] * 9, 2, 1, 0]
    assert (mimo["profile"]["rxGain"], mimo["profile"]["numAdcSamples"]) == (30, 256)
    assert mimo["frame"]["numFrames"] == 0


@given(
    ahead_ns=st.integers(0, 10**13),
    trips_us=st.lists(st.tuples(st.integers(100, 250), st.integers(100, 20_000)), min_size=7),
)
def test_a_clock_with_10_ms_steps_is_tied_within_the_stated_error(ahead_ns, trips_us):
    class Board:
        """Its round trips take simulated time. The last of each cycle is quick."""

        now, reads = 0, 0

        def now_ns(self):
            return self.now

        def journal(self):
            return "[  400.013000] tda apps.out[1]: [HOST]    398.000000 s: x\nother\n" + (
                "[  400.502000] tda apps.out[1]: [IPU2]    398.500000 s: y\n"
            )

        def read(self):
            there, back = [*trips_us, *[(110, 130)] * 50][self.reads % (len(trips_us) + 50)]
            uptime_s = (self.now + there * 1000 + ahead_ns) // 10**7 / 100
            self.now, self.reads = self.now + (there + back) * 1000, self.reads + 1
            return f"{uptime_s:.2f} 1.00"

        @contextmanager
        def uptime(self):
            yield self.read

    board = Board()
    tie = clock.measure_tie(board, board)
    assert tie.error_ns < clock.JOURNAL_DELAY_NS + 300_001
    link_error_ns = abs(tie.timer_ns + 2_002_000_000 - ahead_ns - tie.node_ns)
    assert link_error_ns <= tie.error_ns - clock.JOURNAL_DELAY_NS + 1


def test_drift_is_interpolated_and_a_tie_that_contradicts_the_start_is_not_believed():
    profile = rfradar.load_profile(rfradar.PROFILES_DIR / "cascade-77.toml")
    ties = [
        clock.Tie(100 * 10**9, 0, 4_000_000),
        clock.Tie(700 * 10**9, 600_030_000_000, 4_000_000),
    ]
    ledger = Ledger("a", profile, ties, asked_ns=10**9, started_ns=1_100_000_000)
    timer_ns = np.array([101_200_000_000, 400 * 10**9]) + 8_640_000  # 192 chirps of 45 us
    stamps = ledger.stamps(timer_ns, 2)
    assert stamps.node_ns.tolist() == pytest.approx([1_200_060_000, 300_015_000_000], abs=10)
    assert (stamps.error_ns, stamps.estimated) == (6_000_000, False)
    doubted = ledger.stamps(timer_ns + 60 * 10**9, 2)
    assert doubted.estimated and abs(doubted.node_ns[0] - 1.2e9) < doubted.error_ns


@pytest.mark.parametrize("damage", ["index", "frame size"])
def test_data_that_cannot_be_read_is_still_saved_whole(tmp_path, damage):
    device, rendering = takes.cascade(tmp_path)
    driver, recorded = make_driver(device, rendering), device.profile
    if damage == "frame size":
        recorded = replace(recorded, samples=100)
    rfradar.write_cascade(driver.shell.ssd / "old", recorded, frames := takes.noise(recorded, 3))
    if damage == "index":
        (driver.shell.ssd / "old" / "slave2_0000_idx.bin").write_bytes(b"garbage")
    stream = StreamWriter(tmp_path / "take", StreamInfo("radar"))
    Ledger("old", device.profile, asked_ns=1).save(stream.folder)
    driver.finish(stream)
    assert sum(path.stat().st_size for path in stream.folder.rglob("*data.bin")) == frames.nbytes
    assert "kept, but cannot be read" in stream.faults[0].fault


class Flaky(LocalShell):
    """Breaks or garbles its `failing`-th read, and counts the bytes that it sends."""

    failing, garbles, reads, sent = 0, False, 0, 0

    def md5(self, blocks):
        return LocalShell(self.folder, self.clocks).md5(blocks)

    def read(self, blocks):
        data = b"".join(super().read(blocks))
        Flaky.reads += 1
        broken = Flaky.reads == self.failing
        data = data[: len(data) * 2 // 3] if broken and not self.garbles else data
        Flaky.sent += len(data)
        yield data[::-1] if broken and self.garbles else data
        if broken and not self.garbles:
            raise RigError("the cable is out")


@pytest.mark.parametrize("garbles", [False, True])
def test_a_failed_copy_deletes_nothing_unverified_and_resumes(tmp_path, garbles):
    profile = replace(rfradar.load_profile(rfradar.PROFILES_DIR / "cascade-light-77.toml"), loops=1)
    frames, chip_bytes = takes.noise(profile, 9), profile.frame_bytes // 4
    shell = Flaky(tmp_path, BoardClocks.of("a"))
    on_board = shell.ssd / "take"
    rfradar.write_cascade(on_board, profile, frames, frames_per_file=6, preallocate_bytes=1 << 30)
    Flaky.failing, Flaky.garbles, Flaky.reads, Flaky.sent = 8 + 3, garbles, 0, 0
    with pytest.raises(RigError, match="differs" if garbles else "cable"):
        move_capture(shell, "take", tmp_path / "copy", chip_bytes)
    assert (on_board / "slave1_0000_data.bin").exists()
    assert not (tmp_path / "copy" / "slave1_0000_data.bin").exists()
    move_capture(shell, "take", tmp_path / "copy", chip_bytes)
    assert np.array_equal(rfradar.open_capture(tmp_path / "copy", profile).raw(slice(None)), frames)
    assert Flaky.sent // chip_bytes == 4 * 9 + 6 * garbles
    assert not on_board.exists() and len(list((tmp_path / "copy").iterdir())) == 16
