"""Files of measured poses as one stream: metres, z up, and every joint under its own name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import rfsync
from rfcapture.importing.found import Copy, Found, npz_bytes, steady_ns
from rfcapture.importing.poses.conventions import TO_Z_UP, check_handedness, unit_m, up_axis
from rfcapture.importing.poses.files import PoseFile, read_pose_file
from rfcore.errors import InputError, suggestion
from rfcore.joints import find_joint, joint_key
from rfcore.skeleton import BODY, KEYPOINTS, NOSE, Skeleton

PAYLOAD = "poses.npz"


@dataclass(frozen=True)
class PoseOptions:
    """What the user says where a file does not."""

    unit: str | None = None
    up: str | None = None
    joints: Sequence[str] = ()  # KEYPOINT=JOINT, or KEYPOINT=none


def find_poses(
    name: str, paths: Sequence[Path], skeleton: Skeleton, options: PoseOptions, fps: float | None
) -> Found:
    """Several files are several people. `fps` replaces the files' own times."""
    notes: list[str] = []
    first, *others = (read_poses(path, skeleton, options, notes) for path in paths)
    position_m, error_m = first.position, first.error_m
    for path, other in zip(paths[1:], others, strict=True):
        if other.joints != first.joints or len(other.position) != len(position_m):
            raise InputError(
                f"{path} has other joints or frames than {paths[0]}. Files that are imported "
                "together are the people of one recording."
            )
        position_m, error_m = np.concatenate([position_m, other.position], axis=1), None
    stamps_ns = None if fps else first.time_ns
    own_ns = None if stamps_ns is None else stamps_ns - stamps_ns[0]
    if fps:
        own_ns = steady_ns(
            np.arange(len(position_m)) if first.number is None else first.number, fps
        )
    copies = [Copy.whole(path, f"original/{n}-{path.name}") for n, path in enumerate(paths, 1)]
    source = f"imported-{paths[0].suffix.lower()[1:]}"
    info = {"payload": PAYLOAD, "settings": {"source": source, "timed": first.time_ns is not None}}
    found = Found(name, "poses", copies, own_ns, len(position_m), info, None, notes, stamps_ns)
    if own_ns is not None and rfsync.median_period_ns(own_ns) > 10**9:
        raise InputError(f"The poses in {paths[0]} are over a second apart. Give the rate: --fps.")
    found.written[PAYLOAD] = npz_bytes(
        position_m=position_m.astype(np.float32),
        error_m=np.full(position_m.shape[:3], np.nan, np.float32) if error_m is None else error_m,
        joints=first.joints,
    )
    return found


def read_poses(path: Path, skeleton: Skeleton, options: PoseOptions, notes: list[str]) -> PoseFile:
    """In metres with z up, and with the joints that `options` name renamed."""
    file = read_pose_file(path)
    joints = _matched(path, file.joints, skeleton, options.joints, notes)
    wanted = skeleton.pick(file.position, joints)
    if not np.isfinite(wanted).any():
        raise InputError(f"{path} holds no pose: all its cells are empty. Export it again.")
    position_m = file.position * unit_m(path, wanted, file.unit, options.unit)
    body_m = BODY.pick(position_m, joints).reshape(-1, len(BODY), 3)
    if not options.up:
        check_handedness(path, body_m)
    up = options.up or file.up or up_axis(path, body_m)
    return replace(file, position=position_m @ TO_Z_UP[up].T, joints=joints, unit="m", up="z")


def _matched(
    path: Path, joints: list[str], skeleton: Skeleton, given: Sequence[str], notes: list[str]
) -> list[str]:
    names, absent = list(joints), set()
    known = list(dict.fromkeys((*skeleton.keypoints, *KEYPOINTS)))
    for ours, _, theirs in (map(str.strip, entry.partition("=")) for entry in given):
        if (wanted := find_joint(ours, known)) is None or not theirs:
            raise InputError(
                f"--joint needs KEYPOINT=JOINT, not '{ours}'. {suggestion(ours, known)}"
            )
        place = find_joint(theirs, joints)
        if place is None and theirs.casefold() != "none":
            raise InputError(f"{path} has no joint '{theirs}'. {suggestion(theirs, joints)}")
        names = [f"{n} (unused)" if joint_key(n) == joint_key(ours) else n for n in names]
        if place is None:
            absent.add(known[wanted])
        else:
            names[place] = known[wanted]
    sources = dict(zip(skeleton.keypoints, skeleton.sources_in(names), strict=True))
    derived = {"neck"} if skeleton == BODY else set()
    if missing := [k for k, found in sources.items() if not found and k not in absent | derived]:
        raise InputError(
            f"{path} has no joint that is known to be {', '.join(missing)}. Its joints are "
            f"{', '.join(joints[:80])}. Name each, as in --joint {missing[0]}=NAME, or leave it "
            f"unknown with --joint {missing[0]}=none. For other keypoints than these, add "
            "[skeleton] to rig.toml."
        )
    keys = [joint_key(name) for name in names]
    for found in sources.values():
        if found and keys.count(keys[found[0]]) > 1:
            twins = [name for name in names if joint_key(name) == keys[found[0]]]
            raise InputError(
                f"{path} has {' and '.join(twins)}. Export each person to a file of their own "
                "and repeat --poses, or choose one with --joint."
            )
    if skeleton == BODY and sources["nose"] and find_joint(KEYPOINTS[NOSE], names) is None:
        note = f"It has no nose, so {names[sources['nose'][0]]} stands in for it."
        notes += [note] * (note not in notes)
    return names
