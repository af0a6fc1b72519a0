"""The keys of a rig: ZeroMQ CURVE pairs, one for the coordinator and one for its nodes.

A node gets its own secret and only the coordinator's public key, so a stolen node can command
no other.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import zmq

from rfcore.errors import InputError
from rfcore.text import read_json

KEY_FILE = "rig.key"


@dataclass(frozen=True, repr=False)
class Keys:
    node_secret: bytes
    coordinator_public: bytes
    coordinator_secret: bytes | None = None

    def for_nodes(self) -> str:
        """The text of a node's key file."""
        return _text(node_secret=self.node_secret, coordinator_public=self.coordinator_public)


def create_keys(path: Path) -> None:
    public, secret = zmq.curve_keypair()
    text = _text(
        node_secret=zmq.curve_keypair()[1], coordinator_public=public, coordinator_secret=secret
    )
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)


def load_keys(path: Path) -> Keys:
    if not path.exists():
        raise InputError(
            f"There is no key file {path}. Copy it from the study that this rig was set up with, "
            "or make a new one with `rfcapture init --new-key` and run `rfcapture install`."
        )
    try:
        keys = {name: key.encode() for name, key in read_json(path).items()}
        for key in keys.values():
            zmq.curve_public(key)
        return Keys(**keys)
    except (TypeError, ValueError, AttributeError, zmq.ZMQError) as error:
        raise InputError(f"{path} is not a key file made by `rfcapture init`.") from error


def _text(**keys: bytes) -> str:
    return json.dumps({name: key.decode() for name, key in keys.items()}, indent=1) + "\n"
