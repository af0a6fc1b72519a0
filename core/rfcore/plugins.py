"""Choosing a class by name: one of ours, or a lab's own as `package.module:Class`."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rfcore.errors import InputError, suggestion
from rfcore.text import name_key


def find_class(name: str, ours: Mapping[str, type], base: type) -> Any:
    """The subclass of `base` that `name` stands for."""
    kind = base.__name__
    module, colon, attribute = name.partition(":")
    if not colon:
        for known, found in ours.items():
            if name_key(known) == name_key(name):
                return found
        raise InputError(f"There is no {kind.lower()} '{name}'. {suggestion(name, ours)}")
    if (here := str(Path.cwd())) not in sys.path:  # a console script does not look there
        sys.path.append(here)
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot load the {kind.lower()} '{name}': {error}. Install its package, or run "
            "the command in the folder that holds its module."
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"'{name}' is not a subclass of {kind}.")
    return found


def class_name(found: type, ours: Mapping[str, type]) -> str:
    """The name under which `find_class` finds this class."""
    own = (name for name, known in ours.items() if known is found)
    return next(own, f"{found.__module__}:{found.__qualname__}")
