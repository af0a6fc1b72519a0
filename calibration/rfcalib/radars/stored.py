"""Results and refusals about one radar of one take, kept under calibration/radars/."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfcore.derived import up_to_date
from rfcore.errors import InputError
from rfcore.files import check_version, write_json
from rfcore.text import read_json

if TYPE_CHECKING:
    from rfcapture import Study, Take

FORMAT_VERSION = 1
METHOD = 2  # raise this when a change to the solver should redo the stored results

Result = dict[str, Any]


def results_folder(study: Study, take: Take) -> Path:
    return study.calibration_dir / "radars" / take.id


def stored_result(path: Path, inputs: Result, key: str, solve: Callable[[], Result]) -> Result:
    """What `solve` gives or raises. The file's results are dropped when `inputs` change."""
    from rfcalib.radars.clock import UndeterminedError  # the solvers take a second to load

    inputs = {"method": METHOD, **inputs}

    def write() -> None:
        results = _read(path, inputs)
        try:
            results[key] = solve()
        except UndeterminedError as error:
            results[key] = {"refused": str(error)}
        write_json(path, {"format_version": FORMAT_VERSION, "inputs": inputs, "results": results})

    result = up_to_date(path, lambda: _read(path, inputs).get(key), write)
    if "refused" in result:
        raise UndeterminedError(result["refused"])
    return result


def _read(path: Path, inputs: Result) -> Result:
    try:
        stored = read_json(path)
    except InputError:  # missing or damaged, and quick to make again
        return {}
    check_version(path, stored.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
    results = stored.get("results")
    return results if stored.get("inputs") == inputs and isinstance(results, dict) else {}
