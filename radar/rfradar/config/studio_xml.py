"""The .xml file of mmWave Studio's Save button: what its form showed, with only one chirp."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from rfcore.text import read_text
from rfradar.config.values import (
    TEST_SOURCE_NOTE,
    Table,
    UnusableError,
    chirp_span,
    firing,
    refuse_variation,
    sample_format,
    single_chip,
    studio_slope_hz_per_s,
    unsupported,
)

_VARIATIONS = ("startFreqVar", "freqSlopeVar", "idleTimeVar", "adcStartTimeVar")
_INSTEAD = "Give the *_LogFile.txt beside the capture, or a .mmwave.json."


def read_studio_xml(path: Path, board: str | None) -> dict[str, Any]:
    form = _form(path)
    channel, adc, chirp, frame = (
        form.table(f"apiname_{name}_cfg") for name in ("channel", "adc", "profile", "frame")
    )
    if channel.whole("cascadeMode", 0):
        raise unsupported("a cascade's .xml, which holds one chip's settings,", _INSTEAD)
    start_hz = chirp.number("startFreqConst") * 1e9
    values = _firing(form.table("apiname_chirp_cfg"), channel, frame, chirp.whole("pprofileId", 0))
    values |= {
        "start_hz": start_hz,
        "slope_hz_per_s": studio_slope_hz_per_s(chirp.number("freqSlopeConst"), start_hz),
        "sample_rate_hz": chirp.number("digOutSampleRate") * 1e3,
        "samples": chirp.whole("numAdcSamples"),
        "adc_start_s": chirp.number("adcStartTimeConst") / 1e6,
        "idle_s": chirp.number("idleTimeConst") / 1e6,
        "ramp_end_s": chirp.number("rampEndTime") / 1e6,
        "frame_period_s": frame.number("periodicity") / 1e3,
        "enabled_rx": tuple(rx for rx in range(4) if channel.whole(f"rx{rx}En")),
        "word_order": "qqii" if adc.whole("IQSwap", 0) else "iiqq",
        "notes": (TEST_SOURCE_NOTE,) * bool(frame.whole("testSourceEn", 0)),
        **sample_format(adc.whole("bitsVal"), adc.whole("formatVal")),
    }
    values |= single_chip(board, path.stem, values)
    lanes = form.table("apiname_lvdslane_cfg", {})
    if lanes.whole("lane3En", 0) or lanes.whole("lane4En", 0):
        values["lanes"] = 4
    return values


def _form(path: Path) -> Table:
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise UnusableError(f"it is not valid XML: {error}.") from error
    # Studio writes numbers as Windows is set to, so some have a decimal comma.
    return Table(
        {
            section.tag: {p.get("name", ""): p.get("value", "").replace(",", ".") for p in section}
            for section in root
        }
    )


def _firing(chirp: Table, channel: Table, frame: Table, profile_id: int) -> dict[str, Any]:
    """The chirps that the file lacks get the enabled transmitters that are left, one each."""
    refuse_variation(chirp.number(key, 0) for key in _VARIATIONS)
    if chirp.whole("cprofileId", 0) != profile_id:
        raise UnusableError(
            f"it keeps profile {profile_id}, and its chirp uses another. {_INSTEAD}"
        )
    slots = chirp_span(frame.whole("fchirpStartIdx"), frame.whole("fchirpEndIdx"))
    kept = chirp_span(chirp.whole("chirpStartIdx"), chirp.whole("chirpEndIdx"))
    # The form counts a chirp's transmitters from 1, and the enabled ones from 0.
    shown = [tx for tx in range(4) if chirp.whole(f"tx{tx + 1}Enable", 0)]
    fired = {slot: shown for slot in slots if slot in kept}
    lacking = [slot for slot in slots if slot not in kept]
    left = [tx for tx in range(4) if channel.whole(f"tx{tx}En", 0) and tx not in shown]
    if lacking and (len(lacking) != len(left) or len(fired) != 1 or len(shown) != 1):
        raise UnusableError(
            f"Studio's .xml keeps only the last chirp that was set, number {kept[0]}, and this "
            f"frame uses chirps {slots[0]} to {slots[-1]}. {_INSTEAD}"
        )
    fired |= {slot: [tx] for slot, tx in zip(lacking, left, strict=False)}
    guessed = tuple(slot - slots[0] for slot in lacking)
    return firing(slots, fired, frame.whole("loopCount")) | {"guessed_chirps": guessed}
