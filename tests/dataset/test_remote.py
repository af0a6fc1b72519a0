"""Reading from a real S3 server, and over HTTP."""

import http.server
import json
import threading
from functools import partial

import numpy as np
import pytest
import torch

import rfdataset
from rfcore.errors import InputError
from rfdataset.storage import web
from rfdataset.storage.chunks import DamageError
from tests.dataset.studies import SMALL, array_take
from tools.benchmarks.servers import BUCKET, SETTINGS, s3_server, weed


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    path = tmp_path_factory.mktemp("local") / "d.zarr"
    rfdataset.write_arrays(path, [array_take(150, n, subject=f"s{n}") for n in range(3)], SMALL)
    return path


@pytest.fixture(scope="module")
def s3(tmp_path_factory, local):
    if not weed():
        pytest.skip("needs SeaweedFS: set RFRIG_WEED")
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        for name in ("my set.zarr", "public.zarr"):
            server.upload(local, name)
        yield server


@pytest.fixture
def address(s3, monkeypatch, tmp_path):
    own = {"AWS_ENDPOINT_URL": s3.endpoint, "RFRIG_CACHE": str(tmp_path / "cache")}
    for name, value in (SETTINGS | own).items():
        monkeypatch.setenv(name, value)
    web._s3_client.cache_clear()
    web._http_url.cache_clear()
    return f"s3://{BUCKET}/my set.zarr"


def test_batches_are_the_local_ones_and_a_second_epoch_needs_no_server(address, local, monkeypatch):
    here, there = rfdataset.open(local, "train"), rfdataset.open(address, "train")
    order = np.random.default_rng(0).permutation(len(here))
    np.testing.assert_equal(there.read(order), here.read(order))
    monkeypatch.setattr(web, "get", None)
    np.testing.assert_equal(there.read(order[::-1]), here.read(order[::-1]))


@pytest.mark.filterwarnings("ignore:.*worker processes")
def test_forked_workers_read_too(address, local):
    data = rfdataset.open(address, "test")
    data[0]
    loader = torch.utils.data.DataLoader(data, 50, num_workers=2, timeout=60)
    found = torch.cat([batch["heatmap_vertical"] for batch in loader])
    np.testing.assert_equal(found.numpy(), rfdataset.open(local, "test").read()["heatmap_vertical"])


def test_the_commands_take_an_address(address, s3, run, tmp_path):
    assert "450 samples" in run("rfdataset info", f"{s3.endpoint}/{BUCKET}/public.zarr/").output
    run("rfdataset verify", address)
    train = "rfdataset train-reference --model mm-pose --minutes 0.01 --json"
    trained = json.loads(run(train, address, cwd=tmp_path).stdout)
    scored = json.loads(run("rfdataset evaluate --json", address, cwd=tmp_path).stdout)
    assert scored["splits"] == trained["splits"]


def test_without_a_key_only_public_data_is_read(address, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert len(rfdataset.open(f"s3://{BUCKET}/public.zarr")) == 450
    with pytest.raises(InputError, match=r"403.*AWS_ACCESS_KEY_ID"):
        rfdataset.open(address)
    with pytest.raises(InputError, match="no dataset at"):
        rfdataset.open(f"s3://{BUCKET}/public-typo.zarr")


def test_the_cache_keeps_to_its_size(address, local, monkeypatch, tmp_path):
    monkeypatch.setattr("rfdataset.storage.remote._BLOCK_BYTES", 8000)
    monkeypatch.setenv("RFRIG_CACHE_GB", "0.0003")
    np.testing.assert_equal(rfdataset.open(address).read(), rfdataset.open(local).read())
    kept = [file.stat().st_size for file in (tmp_path / "cache").rglob("*") if file.is_file()]
    assert 1e5 < sum(kept) <= 3e5


def test_damaged_and_replaced_rows_are_never_returned(address, s3, local, tmp_path):
    data = rfdataset.open(s3.upload(local, "changing.zarr"))
    content = bytearray((local / "heatmap_vertical/c.0.0.0.0").read_bytes())
    content[50] ^= 1
    s3.client.put_object(
        Bucket=BUCKET, Key="changing.zarr/heatmap_vertical/c.0.0.0.0", Body=content
    )
    with pytest.raises(DamageError, match="checksum"):
        data.read([0], ["heatmap_vertical"])
    takes = [array_take(150, 9 + n, subject=f"s{n}") for n in range(3)]
    s3.upload(rfdataset.write_arrays(tmp_path / "d.zarr", takes, SMALL).path, "changing.zarr")
    with pytest.raises(InputError, match="rebuilt while"):
        data.read([0], ["heatmap_vertical"])


def test_a_busy_server_is_asked_again_and_one_without_ranges_is_named(local, monkeypatch, tmp_path):
    refusals = [503, 500]

    class Busy(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_error(refusals.pop()) if refusals else super().do_GET()

    monkeypatch.setenv("RFRIG_CACHE", str(tmp_path))
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Busy, directory=local)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        assert rfdataset.summarize(address)["samples"] == 450
        with pytest.raises(InputError, match="only whole files"):
            rfdataset.open(address)[0]
        server.shutdown()
