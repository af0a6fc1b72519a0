"""The report at the paper's scale, and what the live page costs a take."""

import json
import os
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tools.benchmarks.harness import Figure, benchmark, run_command

DRIFT = 50e-6


def drifting_clock(seconds: float, origin_ns: int) -> bytes:
    """The clock log of a node that shows 0 at `origin_ns`, and gains `DRIFT`."""
    import numpy as np

    asked_ns = np.arange(-(10**9), int((seconds + 1) * 1e9), 10**8)
    sent_ns, answered_ns = np.rint(asked_ns * (1 + DRIFT)), origin_ns + asked_ns + 50_000
    exchanges = np.stack([sent_ns.astype(int), answered_ns, answered_ns, sent_ns.astype(int)], 1)
    exchanges[:, 3] += 100_000
    return exchanges.astype("<i8").tobytes()


def logged_take(
    study: Any,
    seconds: float,
    lost: Mapping[str, Any],
    origin_ns: int = 1_800_000_000 * 10**9,
    **about: Any,
) -> Any:
    """A take of logs alone, without the `lost` frame numbers. Its nodes' clocks gain `DRIFT`."""
    import numpy as np

    import rfcapture
    from rfcapture.streamfiles import CLOCK_FILE

    with rfcapture.new_take(study, "lab", **about) as draft:
        for name in study.rig.devices:
            kind, period_ns = (
                ("radar", 5 * 10**7) if name in study.rig.radars else ("camera", 10**8)
            )
            stream = draft.stream(name, kind, period_ns=period_ns, clock="node")
            numbers = np.setdiff1d(np.arange(round(seconds * 1e9 / period_ns)), lost.get(name, []))
            stream.set_frames(np.rint(numbers * period_ns * (1 + DRIFT)), numbers)
            (stream.folder / CLOCK_FILE).write_bytes(drifting_clock(seconds, origin_ns))
            stream.mark_stopped()
    return draft.take


def with_full_rows(path: Path, donor: Path) -> None:
    """Make every shard a link to the donor's first: rows of full size, in no further space."""
    metadata, given = (json.loads((root / "zarr.json").read_text()) for root in (path, donor))
    nodes = metadata["consolidated_metadata"]["metadata"]
    for name, node in given["consolidated_metadata"]["metadata"].items():
        if node.get("data_type") == "float16":
            node["shape"][0], nodes[name] = nodes[name]["shape"][0], node
            shutil.rmtree(path / name)
            (path / name).mkdir()
            tail = ".0" * (len(node["shape"]) - 1)
            for shard in range(
                node["shape"][0] // node["chunk_grid"]["configuration"]["chunk_shape"][0] + 1
            ):
                os.link(donor / name / f"c.0{tail}", path / name / f"c.{shard}{tail}")
    # As if built from the study, so that the report reads every take's logs too.
    metadata["attributes"] |= {"grid": given["attributes"]["grid"], "origin": "a study"}
    (path / "zarr.json").write_text(json.dumps(metadata))


@benchmark
def report(scratch: Path) -> Iterator[Figure]:
    """151 takes of 590 samples and 15 streams. The heatmaps are noise, which compresses worst."""
    import numpy as np

    import rfcapture
    import rfdataset

    study = rfcapture.create_study(scratch / "study", simulated=True)
    rng, radars = np.random.default_rng(0), list(study.rig.radars)
    first = logged_take(study, 59, {name: rng.choice(1180, 24) for name in radars}).path
    for number in range(2, 152):
        shutil.copytree(first, first.with_name(f"{number:04d}"), copy_function=os.link)

    def noise(*shape: int) -> dict[str, Any]:
        return dict.fromkeys(radars, rng.normal(0, 6, shape).astype(np.float16))

    pose_m = rng.normal([0, 3, 1], 0.5, (590, 1, 14, 3))
    arrays = noise(590, 2, 2, 2), noise(1180, 2, 16), pose_m, rng.random((590, 1, 14)) / 20
    placed = {name: {"position_m": [0, 0, 1], "axis": [1, 0, 0]} for name in radars}
    takes = [
        rfdataset.ArrayTake(*arrays, scene="lab", subject=f"s{n % 10}", radars=placed)
        for n in range(151)
    ]
    rfdataset.write_arrays(study.dataset_path, takes, rfdataset.Grid(cell_m=4))
    donor = rfdataset.ArrayTake(noise(256, 2, 160, 200), noise(512, 1024, 16))
    rfdataset.write_arrays(scratch / "donor", [donor], split=rfdataset.SplitRules("100/0"))
    with_full_rows(study.dataset_path, scratch / "donor")

    usage = run_command(["rfdataset", "report"], study.root)
    work = f"Report on {len(rfdataset.open(study.dataset_path)):,} samples and their takes' logs"
    yield Figure(work, usage.wall_s, "s", 60, beside=f"peak memory {usage.peak_mb:.0f} MB")
    size = (study.reports_dir / "dataset.html").stat().st_size
    yield Figure("Size of that report", size / 1e6, "MB", 20)


@benchmark
def watching(scratch: Path) -> Iterator[Figure]:
    """The whole simulated rig on this machine, with the page asked for five times a second."""
    from tools.benchmarks import capture_rigs as rigs

    study, rendering = rigs.replay_study(scratch, 13, 2, size=(1280, 720))
    # `record` would render a take first; these nodes replay one that is ready.
    code = "import sys; from rfrig import cli, wiring; "
    code += "wiring.record = lambda *a: wiring.record_take(*a, wiring.replaying(sys.argv[1])); "
    code += "cli.rfcapture('record --scene lab --seconds 6 --live'.split())"
    words = [Path(rigs.RFCAPTURE).with_name("python"), "-c", code, rendering]
    pipes: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, cwd=study.root, **pipes) as command:
        assert command.stderr
        url, shown = command.stderr.readline().split()[-1], set()
        while command.poll() is None:
            with suppress(OSError), urllib.request.urlopen(url + "state") as reply:
                shown |= {tile["name"] for tile in json.load(reply)["tiles"] if "picture" in tile}
            time.sleep(0.2)
    (take,) = study.takes()
    truths = {name: rigs.truth(rendering, name) for name in study.rig.devices}
    lost = sum(
        len(truth["time_ns"]) + int(truth["overrun"]) - len(take.streams[name])
        for name, truth in truths.items()
    )
    beside = f"{len(shown)} of 13 cameras shown"
    yield Figure("Frames lost by 15 simulated streams while watched", lost, "", 0, beside=beside)
