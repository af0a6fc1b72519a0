"""Is the rig ready? Every problem is found in one pass."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations

import rfradar
from rfcapture.coordinator.session import Session, connect
from rfcapture.devices import CameraConfig, RadarConfig
from rfcapture.drivers.interface import GEOMETRY_SETTINGS
from rfcapture.node.local import REAL_DEVICES
from rfcapture.node.recorder import RESERVE_BYTES
from rfcapture.protocol import Link, Message, disk_id
from rfcapture.study import Study
from rfcore.errors import InputError, RigError
from rfcore.progress import progress
from rfcore.text import read_text

OPEN_ENDED_S = 60.0  # the length that a take without one is checked for
_CROSSING_SLOPES = 1.05
SETTLE_S = 5.0  # how long a node's clock may take to become certain enough


@dataclass
class Plan:
    """The devices of one take, as their nodes are told of them."""

    specs: dict[str, dict[str, Message]] = field(default_factory=dict)  # by node, then device
    profiles: dict[str, rfradar.Profile] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def node_of(self) -> dict[str, str]:
        return {name: node for node, specs in self.specs.items() for name in specs}


@dataclass
class RigCheck:
    seconds: float
    problems: list[str]
    nodes: dict[str, Message] = field(default_factory=dict)  # clock_error_ns, free_bytes
    devices: dict[str, Message] = field(default_factory=dict)  # node, settings, bytes_per_s
    radars: dict[str, dict[str, float]] = field(default_factory=dict)  # limits
    lead_s: float = 0.0  # that the slowest device needs before a take's start

    @property
    def gb_per_minute(self) -> float:
        return float(sum(device["bytes_per_s"] for device in self.devices.values())) * 60 / 1e9


def plan_take(study: Study, board: bool = False) -> Plan:
    """What can be told without the nodes. A board take leaves the radars off."""
    plan, rig = Plan(), study.rig
    devices: Mapping[str, CameraConfig | RadarConfig] = rig.cameras if board else rig.devices
    if not devices:
        raise InputError(f"rig.toml has no {'camera' if board else 'device'}. Add one.")
    for name, config in devices.items():
        spec: Message = {"config": config.model_dump(mode="json")}
        specs = plan.specs.setdefault(config.node, {})
        if isinstance(config, CameraConfig):
            specs[name] = {**spec, "kind": "camera", "period_ns": round(1e9 / config.fps)}
            continue
        try:
            profile = plan.profiles[name] = rfradar.load_profile(config.config, config.board)
        except InputError as error:
            plan.problems.append(f"{name}: {error}")
            continue
        plan.problems += [f"{name}: {problem}" for problem in profile.problems()]
        if config.calibration and not config.calibration.is_file():
            plan.problems.append(f"{name}: its calibration {config.calibration} does not exist")
        spec |= {"profile": profile.to_dict(), "config_text": read_text(config.config)}
        specs[name] = {**spec, "kind": "radar", "period_ns": round(profile.frame_period_s * 1e9)}
    plan.problems += _overlapping_bands(plan.profiles)
    return plan


def check_study(
    study: Study, seconds: float, board: bool = False, launcher: Sequence[str] = REAL_DEVICES
) -> RigCheck:
    """Is the rig ready for a take of this length?

    Args:
        study: The study.
        seconds: The planned length.
        board: Whether it is to be a board take.
        launcher: The command that starts a local node. The default runs real devices.

    Returns:
        The result, whose `problems` are empty if the rig is ready.

    Examples:
        >>> rfcapture.check_study(study, seconds=30).problems
    """
    plan = plan_take(study, board)
    with connect(study, plan.specs, launcher) as session:
        return check_rig(session, plan, seconds, board)


def check_rig(
    session: Session, plan: Plan, seconds: float | None, board: bool = False, fetch: bool = True
) -> RigCheck:
    """Configure the devices, which then stay ready, and list all that stands in a take's way."""
    rig = session.study.rig
    check = RigCheck(seconds or OPEN_ENDED_S, list(plan.problems))
    check.radars = {name: _limits(profile) for name, profile in plan.profiles.items()}
    check.problems += [f"node {name}: {reason}" for name, reason in session.absent.items()]
    session.share_time()

    def prepare(link: Link) -> tuple[Message, Message]:
        if link.ask("status")["simulated"] != rig.simulated:
            kinds = ("real", "simulated") if rig.simulated else ("simulated", "real")
            raise RigError("its devices are {}, and rig.toml describes a {} rig".format(*kinds))
        # A board is never sent a profile that is known to be impossible.
        unfit = {name for name, profile in plan.profiles.items() if profile.problems()}
        specs = {name: spec for name, spec in plan.specs[link.name].items() if name not in unfit}
        keep = [name for name, device in rig.devices.items() if device.node == link.name]
        prepared = link.run("prepare", specs=specs, seconds=check.seconds, keep=keep)
        return prepared, _settled_status(link, rig.time.max_error_s)

    with progress("Setting up the devices", None):
        results, errors = session.each(prepare)
    check.problems += [f"node {name}: {error}" for name, error in errors.items()]
    for node, (prepared, status) in results.items():
        check.nodes[node] = {key: status[key] for key in ("clock_error_ns", "free_bytes", "disk")}
        for name, ready in prepared["ready"].items():
            check.devices[name] = {
                "node": node,
                **{k: ready[k] for k in ("settings", "bytes_per_s")},
            }
            check.problems += [f"{name}: {problem}" for problem in ready["problems"]]
            check.lead_s = max(check.lead_s, ready.get("lead_s", 0.0))
        check.problems += [f"{name}: {error}" for name, error in prepared["errors"].items()]
        check.problems += _overloaded_links(node, prepared["ready"])
        check.problems += _clock_problems(node, status["clock_error_ns"], rig.time.max_error_s)
    check.problems += _full_disks(session.study, check, fetch)
    if not board:
        check.problems += _changed_cameras(session.study, check)
    return check


def _settled_status(link: Link, max_error_s: float) -> Message:
    deadline = time.monotonic() + SETTLE_S
    while True:
        status = link.ask("status")
        if (status["clock_error_ns"] or 1e18) <= max_error_s * 1e9 or time.monotonic() > deadline:
            return status
        time.sleep(0.1)


def _limits(profile: rfradar.Profile) -> dict[str, float]:
    return {
        "start_hz": profile.band_hz[0],
        "end_hz": profile.band_hz[1],
        "max_range_m": profile.max_range_m,
        "range_bin_m": profile.range_bin_m,
        "max_velocity_m_per_s": profile.max_velocity_m_per_s,
        "velocity_bin_m_per_s": profile.velocity_bin_m_per_s,
        "loops": profile.loops,
        "gb_per_minute": profile.bytes_per_s * 60 / 1e9,
    }


def _overlapping_bands(profiles: dict[str, rfradar.Profile]) -> Iterator[str]:
    for first, second in combinations(profiles, 2):
        lows, highs = zip(profiles[first].band_hz, profiles[second].band_hz, strict=True)
        slopes = profiles[first].slope_hz_per_s, profiles[second].slope_hz_per_s
        # Sweeps that cross give short bursts, which are blanked. Parallel ones give false targets.
        if max(lows) < min(highs) and max(slopes) < _CROSSING_SLOPES * min(slopes):
            yield (
                f"{first} and {second} both sweep {max(lows) / 1e9:.2f} to {min(highs) / 1e9:.2f} "
                "GHz at nearly the same slope, so each would see the other as a target: change one "
                "slope by 10 %, or move one start frequency"
            )


def _overloaded_links(node: str, ready: dict[str, Message]) -> Iterator[str]:
    for link in sorted({link for device in ready.values() for link in device["links"]}):
        users = {name: item["links"][link] for name, item in ready.items() if link in item["links"]}
        needs, capacities = zip(*users.values(), strict=True)
        if sum(needs) > min(capacities):
            yield (
                f"node {node}: {link} carries {min(capacities) / 1e6:.1f} MB/s, and "
                f"{', '.join(users)} would send {sum(needs) / 1e6:.1f}: lower a rate, or move a "
                "device to another bus or node"
            )


def _clock_problems(node: str, error_ns: int | None, max_error_s: float) -> Iterator[str]:
    if error_ns is None:
        yield (
            f"node {node}: the time server does not answer it. Check [time] in rig.toml; "
            "behind a firewall, set time.port and open that UDP port"
        )
    elif error_ns > max_error_s * 1e9:
        yield (
            f"node {node}: its clock is known to {error_ns / 1e6:.2f} ms, and time.max_error_s "
            f"asks for {max_error_s * 1e3:g} ms. Use a wired link, or raise the limit"
        )


def _full_disks(study: Study, check: RigCheck, fetch: bool) -> Iterator[str]:
    home = study.recordings_dir if study.recordings_dir.exists() else study.root
    home_disk = disk_id(home)
    free = {node["disk"]: node["free_bytes"] for node in check.nodes.values()}
    labels = {node["disk"]: f"node {name}" for name, node in check.nodes.items()}
    free[home_disk], labels[home_disk] = shutil.disk_usage(home).free, "the study"
    needed: Counter[str] = Counter()
    for device in check.devices.values():
        own_disk = check.nodes[device["node"]]["disk"]
        for disk in {own_disk, home_disk} if fetch else {own_disk}:
            needed[disk] += int(device["bytes_per_s"] * check.seconds)
    for disk, size in needed.items():
        if size + RESERVE_BYTES > free[disk]:
            yield (
                f"the disk of {labels[disk]} has {free[disk] / 1e9:.2f} GB free, and "
                f"{check.seconds:g} s need {(size + RESERVE_BYTES) / 1e9:.2f}: make room "
                "(`rfcapture fetch` empties the nodes), or record less"
            )


def _changed_cameras(study: Study, check: RigCheck) -> Iterator[str]:
    """Compare each camera's settings with those of the last board take that it is in."""
    waiting = {name for name in check.devices if name in study.rig.cameras}
    try:
        board_takes = study.takes(board=True)
    except InputError as error:
        yield str(error)
        return
    for take in reversed(board_takes):
        cameras = {}
        with suppress(InputError):  # a damaged board take is calibration's to report
            cameras = take.cameras if waiting else {}
        for name in sorted(waiting & set(cameras)):
            waiting.remove(name)
            then, now = cameras[name].settings, check.devices[name]["settings"]
            for key in GEOMETRY_SETTINGS:
                if key in then and key in now and then[key] != now[key]:
                    yield (
                        f"{name}: {key} is {now[key]}, and was {then[key]} in the board take "
                        f"{take.id}. Set it back, or record a new take with --board"
                    )
