"""Expected failures. The commands print these without a traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

_WITH_SECOND_OPENCV = ("anipose", "mediapipe")  # whose wheel overwrites the headless one


class RigError(Exception):
    """A failure the user can act on: say what was found, what was needed and the next step."""

    exit_code = 1


class InputError(RigError):
    """A file, option or study that cannot be used as it is."""

    exit_code = 2


def raise_problems(heading: str, problems: Iterable[str]) -> None:
    """Raise one `InputError` that lists every problem, if there is any."""
    lines = [f"  - {problem}" for problem in problems]
    if lines:
        raise InputError("\n".join([heading, *lines]))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the closest choice, or all of them when none is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if close:
        return f"Did you mean '{by_folded[close[0]]}'?"
    return f"Choose from: {', '.join(by_folded.values())}."


def missing_extra(package: str | None, extra: str) -> RigError:
    """The line names the extra's own packages, so it works however rfrig was installed."""
    from importlib.metadata import requires

    marker = f'; extra == "{extra}"'
    needed = [line.removesuffix(marker) for line in requires("rfrig") or () if marker in line]
    line = " ".join(f'"{requirement}"' for requirement in needed)
    if extra in _WITH_SECOND_OPENCV:
        line += (
            "\n  pip uninstall --yes opencv-contrib-python"
            "\n  pip install --force-reinstall --no-deps opencv-python-headless"
        )
    return RigError(
        f"This needs {package}, of rfrig's {extra} extra. In rfrig's environment, run:\n"
        f"  pip install {line}"
    )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that needs one of the distribution's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(error.name, extra) from error
