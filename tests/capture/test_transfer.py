import json
import shutil
from contextlib import closing

import pytest
import zmq

from rfcapture import TakeRequest, fetch_takes, protocol, record_take
from rfcapture.keys import Keys, load_keys
from rfcapture.node import storage
from rfcapture.protocol import Link, UnreachableError
from rfcore.errors import RigError
from tests.capture.rigs import thread_rig
from tools.benchmarks.capture_network import TcpRelay
from tools.benchmarks.capture_rigs import with_hosts

OWNER = {"id": "test", "name": "a test"}
BULK = bytes(range(256)) * 8000


@pytest.fixture
def rig(tmp_path):
    """One node that holds a take, with a large file beside its video."""
    with thread_rig(tmp_path, cameras=1) as rig:
        record_take(rig.study, TakeRequest("lab1", 0.3, fetch=False))
        (rig.held("cam00")[0] / "bulk.bin").write_bytes(BULK)
        yield rig


def link_to(rig, keys=None):
    keys = keys or load_keys(rig.study.root / "rig.key")
    return closing(Link("cam00", *rig.addresses["cam00"], keys, OWNER))


def test_a_fetch_resumes_and_shows_the_network_nothing(rig, monkeypatch):
    monkeypatch.setattr(storage, "CHUNK_BYTES", 100_000)
    with closing(TcpRelay(rig.addresses["cam00"])) as relay:
        study = with_hosts(rig.study, {"cam00": relay.address})
        relay.cut_after_bytes = 1_500_000
        monkeypatch.setattr(protocol, "PATIENCE_S", 2.0)
        assert "no answer" in fetch_takes(study).problems[0]
        assert study.takes() == [] and rig.held("cam00")
        relay.cut_after_bytes = float("inf")
        relay.cut.clear()
        assert fetch_takes(study).problems == []
    assert len(relay.seen) < 1.15 * len(BULK)
    assert BULK[:64] not in relay.seen and b"video.mkv" not in relay.seen
    assert (study.takes()[0].cameras["cam00"].folder / "bulk.bin").read_bytes() == BULK
    assert rig.held("cam00") == []


def test_damage_is_caught_in_a_partial_copy_and_later_on_disk(run, rig):
    partial = rig.study.take_folders()[0] / ".incoming" / "cam00" / "bulk.bin"
    partial.parent.mkdir(parents=True)
    partial.write_bytes(b"wrong")
    run("rfcapture fetch", cwd=rig.study.root)
    copy = rig.study.takes()[0].cameras["cam00"].folder / "bulk.bin"
    assert copy.read_bytes() == BULK
    run("rfcapture list --verify", cwd=rig.study.root)
    copy.write_bytes(BULK[::-1])
    output = run("rfcapture list --verify", cwd=rig.study.root, exit_code=1).output
    assert "cam00/bulk.bin fails its checksum" in output


def test_a_node_deletes_only_against_the_right_checksums_and_keeps_to_its_folder(rig, tmp_path):
    folder = rig.held("cam00")[0]
    (tmp_path / "private").write_text("private")
    (folder / "link").symlink_to(tmp_path / "private")
    stream = {"uid": folder.parent.name, "name": "cam00"}
    with link_to(rig) as link:
        checksums = link.run("seal", **stream)
        for file in ("link", "../devices.json", str(tmp_path / "private")):
            with pytest.raises(RigError, match="not a file of"):
                link.ask("read", arguments={**stream, "file": file, "offset": 0})
        with pytest.raises(RigError, match="not the name"):
            link.run("release", uid="..", name="devices", checksums={})
        checksums["bulk.bin"]["sha256"] = "0" * 64
        with pytest.raises(RigError, match="differs"):
            link.run("release", **stream, checksums=checksums)
        with pytest.raises(RigError, match="no request"):
            link.ask("close")
    assert (folder / "bulk.bin").read_bytes() == BULK


def test_a_fetch_cut_off_before_the_node_deleted_is_finished_by_the_next(rig, tmp_path):
    take = rig.held("cam00")[0].parent
    with link_to(rig) as link:
        link.run("seal", uid=take.name, name="cam00")
        link.ask("leave")
    shutil.copytree(take, tmp_path / "kept")
    fetch_takes(rig.study)
    shutil.copytree(tmp_path / "kept", take)
    assert fetch_takes(rig.study).problems == [] == rig.held("cam00")


def test_without_the_coordinators_key_a_node_says_nothing(rig):
    keys = load_keys(rig.study.root / "rig.key")
    assert set(json.loads(keys.for_nodes())) == {"node_secret", "coordinator_public"}
    stranger = Keys(keys.node_secret, *zmq.curve_keypair())  # knows all that a node knows
    for wrong in (stranger, Keys(keys.node_secret, keys.coordinator_public)):
        with link_to(rig, wrong) as link, pytest.raises(UnreachableError):
            link.ask("status", 0.4)
    with zmq.Context() as context, context.socket(zmq.REQ) as plain:
        plain.linger = 0
        plain.connect("tcp://{}:{}".format(*rig.addresses["cam00"]))
        plain.send(protocol.encode({"op": "status", "owner": OWNER, "version": protocol.VERSION}))
        assert not plain.poll(400)
    with link_to(rig) as link:
        assert link.ask("status")["simulated"]
