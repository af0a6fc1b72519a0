"""Joint names as other programs spell them."""

import re
from collections.abc import Sequence

from rfcore.text import name_key

_SIDES = {"l": "l_", "left": "l_", "r": "r_", "right": "r_"}
_PAIRED = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
# Vicon's Plug-in Gait names its joint centres so. Its skin markers, such as LSHO, are no joints.
_PARTS = dict(zip(("sjc", "ejc", "wjc", "hjc", "kjc", "ajc"), _PAIRED, strict=True))
_PARTS |= {part: part for part in _PAIRED}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")
_JOINED = re.compile(rf"(left|right|l|r)?({'|'.join(_PARTS)})(left|right|l|r)?")


def joint_key(name: str) -> str:
    """What a joint's spellings share: `ShoulderLeft` and `LSJC` give `l_shoulder`."""
    name = name.rpartition(":")[2]  # motion capture puts the subject in front
    if (match := _JOINED.fullmatch(name_key(name))) and bool(match[1]) != bool(match[3]):
        return _SIDES[match[1] or match[3]] + _PARTS[match[2]]
    words = [name_key(word) for word in _WORD.findall(name)]
    for place in (0, -1) if len(words) > 1 else ():
        if words[place] in _SIDES:
            return _SIDES[words.pop(place)] + "".join(words)
    return "".join(words)


def side_of(name: str) -> str:
    """`l`, `r`, or nothing for a joint on the middle line."""
    return joint_key(name).rpartition("_")[0]


def part_of(name: str) -> str:
    """The joint without its side."""
    return joint_key(name).rpartition("_")[2]


def find_joint(wanted: str, names: Sequence[str]) -> int | None:
    """The place of a joint among `names`, however it is spelt there."""
    if wanted in names:
        return names.index(wanted)
    keys = [joint_key(name) for name in names]
    return keys.index(key) if (key := joint_key(wanted)) in keys else None
