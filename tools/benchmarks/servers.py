"""A real S3 server on loopback, and a relay that delays its answers."""

import asyncio
import json
import multiprocessing
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

BUCKET = "lab"
SETTINGS = {
    "AWS_ACCESS_KEY_ID": "tester",
    "AWS_SECRET_ACCESS_KEY": "only-for-loopback",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def weed() -> str | None:
    """SeaweedFS's program."""
    return os.environ.get("RFRIG_WEED") or shutil.which("weed")


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


class S3:
    def __init__(self, port: int) -> None:
        import botocore.config
        import botocore.session

        self.port, self.endpoint = port, f"http://127.0.0.1:{port}"
        key, secret, region, _ = SETTINGS.values()
        self.client = botocore.session.Session().create_client(
            "s3",
            region,
            endpoint_url=self.endpoint,
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            config=botocore.config.Config(retries={"max_attempts": 0}),
        )

    def upload(self, folder: Path, name: str) -> str:
        for file in filter(Path.is_file, folder.rglob("*")):
            key = f"{name}/{file.relative_to(folder).as_posix()}"
            self.client.put_object(Bucket=BUCKET, Key=key, Body=file.read_bytes())
        return f"s3://{BUCKET}/{name}"


@contextmanager
def s3_server(folder: Path) -> Iterator[S3]:
    """Anyone may read the names that begin with `public`."""
    key, secret, *_ = SETTINGS.values()
    owner = {"credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    anyone = {"name": "anonymous", "actions": [f"Read:{BUCKET}/public*"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [{"name": key} | owner, anyone]}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    command = [
        str(weed()),
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={folder}",
    ]
    command += [f"-s3.config={folder}/s3.json", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-master.raftHashicorp", "-master.volumeSizeLimitMB=512", "-volume.max=20"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stderr=log, cwd=folder) as server,
    ):
        try:
            yield _once_ready(S3(ports["s3.port"]), server)
        finally:
            server.kill()


def _once_ready(s3: S3, server: Any) -> S3:
    from botocore.exceptions import BotoCoreError, ClientError

    deadline = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(BotoCoreError, ClientError):
            s3.client.create_bucket(Bucket=BUCKET)
        with suppress(BotoCoreError, ClientError):
            s3.client.put_object(Bucket=BUCKET, Key="ready", Body=b"1" * 4096)
            return s3
        time.sleep(0.2)
    raise RuntimeError("The S3 server did not start.")


@contextmanager
def delayed(port: int, delay_s: float) -> Iterator[str]:
    """The address of a relay to `port` that holds every request back."""
    (own,) = _free_ports(1)
    relay = multiprocessing.get_context("fork").Process(target=_relay, args=(own, port, delay_s))
    relay.start()
    time.sleep(0.5)
    try:
        yield f"http://127.0.0.1:{own}"
    finally:
        relay.kill()


def _relay(own: int, port: int, delay_s: float) -> None:
    async def copy(source: Any, target: Any, wait_s: float) -> None:
        with suppress(OSError):
            while data := await source.read(1 << 20):
                await asyncio.sleep(wait_s)
                target.write(data)
                await target.drain()
        target.close()

    async def serve(reader: Any, writer: Any) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        await asyncio.gather(copy(reader, requests, delay_s), copy(answers, writer, 0))

    async def main() -> None:
        await (await asyncio.start_server(serve, "127.0.0.1", own, backlog=512)).serve_forever()

    asyncio.run(main())
