"""Checking a file that people edit against a pydantic model, in words that name the key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from rfcore.errors import raise_problems, suggestion

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], content: Mapping[str, Any], path: Path) -> Model:
    """All of the file's problems are raised at once."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise_problems(f"{path} cannot be used:", (_described(model, e) for e in error.errors()))
        raise


def _described(model: type[BaseModel], error: Mapping[str, Any]) -> str:
    *table, key = map(str, error["loc"])
    where = f" in [{'.'.join(table)}]" if table else ""
    if error["type"] == "extra_forbidden":
        return f"unknown key '{key}'{where}. {suggestion(key, _keys_of(model, table))}"
    if error["type"] == "missing":
        return f"{'.'.join([*table, key])} is missing"
    found = "" if isinstance(error["input"], dict) else f" is {error['input']!r}"
    return f"{'.'.join([*table, key])}{found}: {error['msg'].removeprefix('Value error, ')}"


def _keys_of(model: type[BaseModel], table: list[str]) -> list[str]:
    return _fields(model.model_fields[table[0]].annotation if table else model)


def _fields(kind: Any) -> list[str]:
    inner = (key for argument in get_args(kind) for key in _fields(argument))
    return [*getattr(kind, "model_fields", ()), *inner]
