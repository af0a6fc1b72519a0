"""New studies: a commented rig.toml, radar configurations, takes.csv and the key."""

from pathlib import Path

import rfradar
from rfcapture.chirp_files import SHARED_BAND_SLOPES, known_board, single_chip_config
from rfcapture.corrections import TABLE_FILE, add_rows
from rfcapture.keys import KEY_FILE, create_keys
from rfcapture.rig import MAX_CAMERAS, RIG_FILE
from rfcapture.study import Study
from rfcore.errors import InputError, suggestion
from rfcore.files import write_text

CAMERAS = {"cascade": 13, "single-chip": 3, "point-cloud": 3, "two-chips": 3}
PROFILES = {
    "full": "cascade",
    "light": "cascade-light",
    "one-loop": "cascade-one-loop",
    "activity": "cascade-activity",
}

HEAD = """\
# The rig of this study. Lengths are in metres and times in seconds.
# The world frame has z up and its origin at the centre of the board lying on the floor;
# x runs along the board's columns and y towards the top of the print.
simulated = {simulated}

[time]
# The coordinator answers NTP itself, unless a server is named.
# server = ""
# port = 123

[board]
kind = "charuco"
columns = 6
rows = 4
square_m = 0.2  # measure the print
marker_m = 0.15
dictionary = "4X4_50"

# People outside this part of the floor are bystanders.
# [area]
# x_m = [-2.5, 2.5]
# y_m = [-2.5, 2.5]

# A node with a host runs `rfcapture node` there (`rfcapture install` sets that up).
# A node without one runs on this machine, for as long as each command does.
"""
CASCADE_LINES = ['address = ""  # of the capture board; two boards need different ones']
DCA1000_LINES = [
    'address = ""  # of the DCA1000',
    'host_address = ""  # of this machine, on the cable to the DCA1000',
    'uart = ""  # the command port; `rfcapture check --device {name}` lists them',
]
UART_LINES = [
    'uart = ""  # the command port; `rfcapture check --device {name}` lists them',
    'data_uart = ""  # the data port: the higher-numbered one, or the "Standard" one',
]


MOUNTINGS = {
    "horizontal": ([0.0, -3.6, 1.05], [1, 0, 0]),
    "vertical": ([0.25, -3.6, 1.05], [0, 0, 1]),
}
DEVICE_HINTS = {
    "picamera2": "the camera's port or sensor; empty if the host has one camera",
    "v4l2": "serial number or USB port; `rfcapture check --device {name}` lists them",
}


def create_study(
    folder: Path | str,
    preset: str = "cascade",
    simulated: bool = False,
    cameras: int | None = None,
    profile: str | None = None,
    board: str | None = None,
) -> Study:
    """Make `folder` a study. A simulated cascade gets the light profile, a real one the full.

    `board` is that of the presets with one chip, by default iwr6843isk.

    Args:
        folder: Where to write rig.toml, takes.csv and the key.
        preset: `cascade`, `two-chips`, `single-chip` or `point-cloud`.
        simulated: Whether its devices are simulated.
        cameras: Another number of cameras than the preset's.
        profile: A cascade's chirps: `full`, `light`, `one-loop` or `activity`.
        board: The radar board.

    Returns:
        The new study.

    Examples:
        >>> rfcapture.create_study("my-study", "single-chip", simulated=True)
    """
    folder = Path(folder).resolve()
    if preset not in CAMERAS:
        raise InputError(f"There is no preset '{preset}'. {suggestion(preset, CAMERAS)}")
    if profile and preset != "cascade":
        raise InputError(f"The {preset} preset has one chirp profile; edit its .cfg afterwards.")
    if board and preset not in ("single-chip", "point-cloud"):
        raise InputError(f"The {preset} preset has its own boards. Leave out --radar-board.")
    if profile and profile not in PROFILES:
        raise InputError(f"There is no profile '{profile}'. {suggestion(profile, PROFILES)}")
    cameras = CAMERAS[preset] if cameras is None else cameras
    if not 0 <= cameras <= MAX_CAMERAS:
        raise InputError(f"A rig has 0 to {MAX_CAMERAS} cameras, not {cameras}.")
    if (folder / RIG_FILE).exists():
        raise InputError(f"{folder} is a study already. Edit its {RIG_FILE}, or use a new folder.")
    names = [f"cam{number:02d}" for number in range(cameras)]
    if preset == "cascade":
        stem = PROFILES[profile or ("light" if simulated else "full")]
        files = [rfradar.PROFILES_DIR / f"{stem}-{ghz}.toml" for ghz in (77, 79)]
        configs = {file.name: file.read_text() for file in files}
        tables = _cascade_rig(names, list(configs), simulated)
    else:
        configs, tables = _single_chip_rig(names, preset, board, simulated)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in configs.items():
        if not (folder / name).exists():
            write_text(folder / name, text)
    if not (folder / TABLE_FILE).exists():
        add_rows(folder / TABLE_FILE, [], {})
    if not (folder / KEY_FILE).exists():
        create_keys(folder / KEY_FILE)
    with (folder / ".gitignore").open("a", encoding="utf-8") as ignored:
        ignored.write(f"\n{KEY_FILE}\n.nodes/\n")
    write_text(folder / RIG_FILE, HEAD.format(simulated=str(simulated).lower()) + "\n".join(tables))
    return Study(folder)


def _cascade_rig(cameras: list[str], configs: list[str], simulated: bool) -> list[str]:
    host = [] if simulated else ['host = ""']
    tables = [_table(f"nodes.{name}", *host) for name in (*MOUNTINGS, *cameras)]
    for (name, mounting), config in zip(MOUNTINGS.items(), configs, strict=True):
        tables.append(_radar(name, name, "cascade", config, CASCADE_LINES, mounting, simulated))
    driver = "v4l2" if simulated else "picamera2"
    return tables + [_camera(name, name, driver, simulated) for name in cameras]


def _single_chip_rig(
    cameras: list[str], preset: str, board: str | None, simulated: bool
) -> tuple[dict[str, str], list[str]]:
    """The chirp files by name, and the tables of rig.toml."""
    points, pair = preset == "point-cloud", preset == "two-chips"
    board = "xwr1843boost" if pair else known_board(board or "iwr6843isk")
    names = list(MOUNTINGS) if pair else ["radar" if points else "horizontal"]
    driver, lines = ("uart", UART_LINES) if points else ("dca1000", DCA1000_LINES)
    configs, tables = {}, [_table("nodes.local")]
    for name, mounting, slope in zip(names, MOUNTINGS.values(), SHARED_BAND_SLOPES, strict=False):
        file = f"{board}{'-points' * points}{f'-{name}' * pair}.cfg"
        configs[file] = single_chip_config(board, points, slope if pair else None)
        own = [f'board = "{board}"', *(line.format(name=name) for line in lines)]
        tables.append(_radar(name, "local", driver, file, own, mounting, simulated))
    return configs, tables + [_camera(name, "local", "v4l2", simulated) for name in cameras]


def _radar(
    name: str,
    node: str,
    driver: str,
    config: str,
    lines: list[str],
    mounting: tuple[list[float], list[int]],
    simulated: bool,
) -> str:
    # A real rig's mounting stays a comment until it is taped: an example is not a measurement.
    off = "" if simulated else "# "
    return _table(
        f"radars.{name}",
        f'node = "{node}"',
        f'driver = "{driver}"',
        f'config = "{config}"',
        *(line for line in lines if not (simulated and '""' in line)),
        f"{off}position_m = {mounting[0]}  # the array's centre, measured from the floor's board",
        f"{off}axis = {mounting[1]}  # along the array",
    )


def _camera(name: str, node: str, driver: str, simulated: bool) -> str:
    device = [] if simulated else [f'device = ""  # {DEVICE_HINTS[driver].format(name=name)}']
    size = ["width = 1280", "height = 720", "fps = 10"]
    return _table(f"cameras.{name}", f'node = "{node}"', f'driver = "{driver}"', *device, *size)


def _table(name: str, *lines: str) -> str:
    return "\n".join([f"[{name}]", *lines]) + ("\n" if lines else "")
