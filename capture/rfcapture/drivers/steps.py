"""Diagnosing a device one step at a time."""

from collections.abc import Callable, Iterator

from rfcapture.drivers.interface import Step
from rfcore.errors import RigError


def try_steps(*steps: tuple[str, Callable[[], str]]) -> Iterator[Step]:
    """Run each named function, which returns what it found, until one fails."""
    for name, attempt in steps:
        try:
            detail = attempt()
        except (RigError, OSError) as error:
            yield Step(name, False, str(error))
            return
        yield Step(name, True, detail)
