"""What the config formats share: numbers, masks, chirp tables and boards."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rfcore.text import name_key
from rfradar.antennas import BOARDS, UNKNOWN_BOARD

_MAX_CHIRPS = 512  # the size of a chip's chirp table
TEST_SOURCE_NOTE = (
    "Studio's test source was switched on: the samples are of the chip's made-up targets, and not "
    "of the room."
)
START_STEP_HZ = 3.6e9 / 2**26
SLOPE_STEP_HZ_PER_S = START_STEP_HZ * 900e6


class UnusableError(Exception):
    """What is wrong with a config file; `load_profile` adds its name."""


class Table:
    """Nested keys whose absence or wrong type is reported by its full name."""

    def __init__(self, content: Any, name: str = "") -> None:
        if not isinstance(content, dict):
            raise UnusableError(f"{name} must be a table of keys, not {content!r:.40}.")
        self.content, self.prefix = content, f"{name}." if name else ""

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self.content and default is None:
            others = [other for other in self.content if name_key(other) == name_key(key)]
            hint = f" Respell '{others[0]}'." if others else ""
            raise UnusableError(f"{self.prefix}{key} is missing.{hint}")
        return self.content.get(key, default)

    def table(self, key: str, default: Any = None) -> "Table":
        return Table(self.get(key, default), self.prefix + key)

    def items(self, key: str) -> list[Any]:
        items = self.get(key)
        if not isinstance(items, list) or not items:
            raise UnusableError(f"{self.prefix}{key} must be a list with at least one entry.")
        return items

    def tables(self, key: str, *, optional: bool = False) -> list["Table"]:
        """MATLAB's jsonencode writes a list of one as its entry alone."""
        if optional and not self.content.get(key):
            return []
        items = [self.get(key)] if isinstance(self.get(key), dict) else self.items(key)
        return [Table(item, f"{self.prefix}{key}[]") for item in items]

    def number(self, key: str, default: float | None = None) -> float:
        return as_number(self.get(key, default), self.prefix + key)

    def whole(self, key: str, default: int | None = None) -> int:
        return as_whole(self.get(key, default), self.prefix + key)


def as_number(value: Any, name: str) -> float:
    try:
        text = str(value)
        number = float(int(text, 16) if text.lower().startswith("0x") else text)
    except (ValueError, OverflowError):
        number = math.nan
    if not abs(number) < 1e15:
        raise UnusableError(f"{name} is {value!r:.40}; a number such as 38.5 is needed.")
    return number


def as_whole(value: Any, name: str) -> int:
    if not (number := as_number(value, name)).is_integer():
        raise UnusableError(f"{name} is {value}; a whole number is needed.")
    return int(number)


def mask_bits(mask: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(4) if mask >> bit & 1)


def chirp_span(first: int, last: int) -> range:
    if not 0 <= first <= last < _MAX_CHIRPS:
        raise UnusableError(f"chirps {first} to {last} are not within 0 to {_MAX_CHIRPS - 1}.")
    return range(first, last + 1)


def unsupported(feature: str, remedy: str) -> UnusableError:
    return UnusableError(f"{feature} is not supported. {remedy}")


def firing(
    frame: range,
    fired: Mapping[int, Sequence[int]],
    loops: int,
    inverted: Mapping[int, Sequence[int]] | None = None,
) -> dict[str, Any]:
    """A profile's transmitters and loops, from those that each chirp fires and inverts."""
    for chirp in frame:
        if not fired.get(chirp):
            raise UnusableError(
                f"the frame uses chirps {frame[0]} to {frame[-1]}, and chirp {chirp} "
                f"{'enables no transmitter' if chirp in fired else 'is not defined'}. "
                "Correct the frame's chirps, or give the file that the radar really ran."
            )
    chirps = [
        (sorted(fired[n]), sorted(set(fired[n]) & set((inverted or {}).get(n, ())))) for n in frame
    ]
    if all(len(on) == 1 for on, _ in chirps):
        values = {"transmitters": tuple(on[0] for on, _ in chirps), "loops": loops}
        return with_phase_shifts(values, "BPM") if any(flip for _, flip in chirps) else values
    period = next(n for n in range(1, len(frame) + 1) if chirps == chirps[n:] + chirps[:n])
    chirps, loops = chirps[:period], loops * len(frame) // period
    if not any(flipped for _, flipped in chirps):
        return {
            "transmitters": tuple(on[0] for on, _ in chirps),
            "together": tuple(sum(1 << tx for tx in on) for on, _ in chirps),
            "loops": loops,
        }
    several = [n for n, (on, flipped) in enumerate(chirps) if len(on) > 1 or flipped]
    several.sort(key=lambda n: chirps[n][1])
    pair = chirps[several[0]][0]
    if len(pair) != 2 or [chirps[n] for n in several] != [(pair, []), (pair, pair[1:])]:
        raise unsupported(
            "this binary phase modulation (BPM)",
            "It is read for two chirps that fire the same two transmitters, of which one chirp "
            "inverts the second.",
        )
    transmitters = tuple(on[n == several[1]] for n, (on, _) in enumerate(chirps))
    return {"transmitters": transmitters, "bpm_chirps": tuple(several), "loops": loops}


def with_phase_shifts(values: dict[str, Any], where: str) -> dict[str, Any]:
    """`firing`'s values for a config that also shifts phases, which is never undone."""
    if "together" in values or "bpm_chirps" in values:
        raise unsupported(
            f"shifting the phases of transmitters that fire together ({where}), as in DDM,",
            "Record with one transmitter per chirp.",
        )
    note = f"The config shifts the transmitters' phases ({where}), so angles may be wrong."
    return values | {"notes": (note,)}


def common(values: Iterable[Any], what: str) -> Any:
    first, *others = set(values)
    if others:
        raise unsupported(f"a frame whose chirps differ in {what}", "Make them all alike.")
    return first


def refuse_variation(variations: Iterable[float]) -> None:
    if any(variations):
        raise unsupported("chirp-to-chirp variation of the waveform", "Set the variations to 0.")


def slope_step_hz_per_s(start_hz: float) -> float:
    """The 60 GHz chips multiply their synthesiser by 3, and the 77 GHz ones by 4."""
    return SLOPE_STEP_HZ_PER_S * (1 if start_hz > 70e9 else 0.75)


def studio_slope_hz_per_s(mhz_per_us: float, start_hz: float) -> float:
    """Studio shows three decimals of the nearest register step."""
    step = slope_step_hz_per_s(start_hz)
    return round(mhz_per_us * 1e12 / step) * step


def require_plain_cascade(values: Mapping[str, Any], receivers: int, swapped: int) -> None:
    if receivers != 4 or values["real"] or values["bits"] != 16 or swapped:
        raise unsupported(
            "a cascade with receivers off, or real, 12-bit, 14-bit or I/Q-swapped samples,",
            "Record all 16 receivers as complex 16-bit samples.",
        )


def sample_format(bits_code: int, format_code: int) -> dict[str, Any]:
    if format_code not in (0, 1, 2):
        raise unsupported(f"ADC output format {format_code}", "Use real or complex samples.")
    return {"bits": 12 + 2 * bits_code, "real": format_code == 0}


def single_chip(board: str | None, hints: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The board, from the user or else from the file's name and comments."""
    assumed, start_hz, transmitters = False, values["start_hz"], set(values["transmitters"])
    transmitters.update(tx for mask in values.get("together", ()) for tx in mask_bits(mask))
    if board is None:
        if start_hz < 70e9:
            words = {"ods": "iwr6843ods", "aop": "iwr6843aop", "isk": "iwr6843isk"}
            fallback = "iwr6843isk"
        else:
            words = {"wr29": UNKNOWN_BOARD, "aop": "awr1843aop", "wr18": "xwr1843boost"}
            words |= {"wr16": "xwr1642boost", "wr14": "xwr1443boost", "wr22": "awr2243boost"}
            words |= {"wr12": "awr2243boost", "1843": "xwr1843boost", "1642": "xwr1642boost"}
            fallback = "xwr1642boost" if transmitters == {0, 1} else "xwr1843boost"
        if max(transmitters) > 2:
            words, fallback = {}, UNKNOWN_BOARD
        named = [name for word, name in words.items() if word in hints.casefold()]
        board, assumed = (named[0], False) if named else (fallback, fallback != UNKNOWN_BOARD)
    lanes = BOARDS[board].lanes if board in BOARDS else 2
    return {"board": board, "board_assumed": assumed, "lanes": lanes}
