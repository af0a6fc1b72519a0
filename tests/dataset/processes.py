"""Builds in processes of their own, to be killed, and Dask workers to build on."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

RFDATASET = Path(sys.executable).with_name("rfdataset")


@contextmanager
def building(study, *words):
    """A running `rfdataset build`; whatever is left of it is killed afterwards."""
    command = [RFDATASET, "build", "--study", study, *words]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.002)


@contextmanager
def cluster(workers, scratch):
    """A Dask scheduler on loopback, and the process ids of its workers."""
    import distributed

    settings = {"dashboard_address": "127.0.0.1:0", "local_directory": str(scratch)}
    with (
        distributed.LocalCluster(
            host="127.0.0.1", n_workers=workers, threads_per_worker=1, **settings
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client, client.run(os.getpid)
