"""Putting this very software, the node's key and a systemd unit on every host of a rig."""

import importlib
import io
import shlex
import subprocess
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import requires
from pathlib import Path

from rfcapture import Rig, Study
from rfcapture.coordinator.session import connect
from rfcapture.keys import KEY_FILE, load_keys
from rfcapture.protocol import VERSION
from rfcore.errors import InputError, suggestion
from rfcore.progress import track

PACKAGES = ("rfcore", "rfsync", "rfradar", "rfcapture", "rfrig")
NODE_NEEDS = (
    "av",
    "click",
    "filelock",
    "lazy-loader",
    "ntplib",
    "numpy",
    "pydantic",
    "pyserial",
    "pyzmq",
    "threadpoolctl",
    "tomli-w",
)
SYSTEM_PACKAGES = {"picamera2": "python3-picamera2", "cascade": "openssh-client"}
START = "from rfrig.cli import rfcapture\n\nrfcapture()\n"
ANSWER_S = 20.0  # for a node to start
NEEDS_PASSWORD = "sudo asks for a password."
# Password and archive go over standard input, so neither is on a command line or in a file.
REMOTE = f"""\
IFS= read -r password
d=$(mktemp -d) && trap 'rm -rf "$d"' EXIT && tar -xzC "$d" || exit
if [ "$(id -u)" = 0 ]; then sh "$d/install.sh"
elif sudo -n true 2> /dev/null; then sudo -n sh "$d/install.sh"
elif ! command -v sudo > /dev/null; then echo "It has no sudo. Log in as root." >&2; exit 1
elif [ -z "$password" ]; then echo "{NEEDS_PASSWORD}" >&2; exit 1
else printf '%s\\n' "$password" | sudo -S -p '' sh -c 'sh "$0" < /dev/null' "$d/install.sh"
fi"""


def node_requirements() -> list[str]:
    """The distribution's own requirement lines for what a node imports."""
    lines = (line for line in requires("rfrig") or [] if ";" not in line)
    return [line for line in lines if line.partition(">")[0].strip() in NODE_NEEDS]


def node_archive(study: Study, node: str) -> bytes:
    """A .tar.gz with an install.sh that makes a host this node."""
    drivers = {device.driver for device in study.rig.devices.values() if device.node == node}
    system = ["python3-venv", "python3-numpy", *(SYSTEM_PACKAGES.get(d, "") for d in drivers)]
    packages = shlex.quote(" ".join(sorted(filter(None, system))))
    files = {
        "install.sh": Path(__file__).with_suffix(".sh").read_bytes(),
        "settings": f"PORT={study.rig.nodes[node].port}\nPACKAGES={packages}\n".encode(),
        "requirements.txt": "".join(f"{line}\n" for line in node_requirements()).encode(),
        "node.key": load_keys(study.root / KEY_FILE).for_nodes().encode(),
        "lib/start.py": START.encode(),
        f"lib/rfrig-{VERSION}.dist-info/METADATA": f"Name: rfrig\nVersion: {VERSION}\n".encode(),
    }
    for package in PACKAGES:
        folder = Path(str(importlib.import_module(package).__file__)).parent
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                files[f"lib/{package}/{path.relative_to(folder).as_posix()}"] = path.read_bytes()
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", compresslevel=1) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o600 if name == "node.key" else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def remote_nodes(rig: Rig, names: tuple[str, ...]) -> list[str]:
    """These nodes, or all that have a host."""
    for name in names:
        if name not in rig.nodes:
            raise InputError(f"rig.toml has no node '{name}'. {suggestion(name, rig.nodes)}")
    chosen = list(names) or [name for name, node in rig.nodes.items() if node.host is not None]
    if not chosen:
        raise InputError("No node in rig.toml has a host, so there is nothing to install.")
    if empty := [name for name in chosen if not rig.nodes[name].host]:
        raise InputError(f"Fill in the host of {', '.join(empty)} in rig.toml first.")
    hosts = [rig.nodes[name].host for name in chosen]
    if shared := [name for name in chosen if hosts.count(rig.nodes[name].host) > 1]:
        raise InputError(f"{', '.join(shared)} share a host. Give each host one node in rig.toml.")
    return chosen


def install_nodes(study: Study, names: list[str], password: str = "") -> dict[str, str]:
    """Install over ssh, on all hosts at once. Gives the reason for each that failed."""

    def install(name: str) -> str:
        node = study.rig.nodes[name]
        done = subprocess.run(
            [
                "ssh",
                "-oBatchMode=yes",
                "-oConnectTimeout=10",
                "--",
                str(node.login or node.host),
                f"sh -c {shlex.quote(REMOTE)}",
            ],
            input=f"{password}\n".encode() + node_archive(study, name),
            capture_output=True,
        )
        last_lines = done.stderr.decode(errors="replace").strip().splitlines()[-3:]
        return (" ".join(last_lines) or f"exit status {done.returncode}") if done.returncode else ""

    with ThreadPoolExecutor(len(names)) as pool:
        reasons = list(track(pool.map(install, names), "Installing", len(names)))
    return {name: reason for name, reason in zip(names, reasons, strict=True) if reason}


def silent_nodes(study: Study, names: list[str]) -> dict[str, str]:
    """Those that do not answer soon after they were started, and why."""
    deadline = time.monotonic() + ANSWER_S
    while True:
        with connect(study, names) as session:
            names = list(session.absent)
        if not names or time.monotonic() > deadline:
            step = "See `journalctl -u rfrig-node` there."
            return {
                n: f"it is installed, but silent: {why} {step}" for n, why in session.absent.items()
            }
        time.sleep(1)


def save_archives(study: Study, names: list[str], folder: Path) -> list[Path]:
    """For hosts that are set up by other means. Each archive holds the nodes' key."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.tar.gz" for name in names]
    for name, path in zip(names, paths, strict=True):
        path.touch()
        path.chmod(0o600)
        path.write_bytes(node_archive(study, name))
    return paths
