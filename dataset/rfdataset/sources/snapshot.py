"""A study whose list of takes is read once, for the length of one build."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from functools import lru_cache

from rfcapture import Study, Take
from rfcapture.study import Catalog


@dataclass(frozen=True)
class Snapshot(Study):
    """Each take asks for its neighbours, which would otherwise read every take's files again.

    The list is kept outside the object, so that a job for another process stays small.
    """

    token: str = field(default_factory=secrets.token_hex)

    def catalog(self) -> Catalog:
        return _catalog(self)

    def takes(self, scene: str | None = None, board: bool | None = None) -> list[Take]:
        return list(_takes(self, scene, board))


_catalog = lru_cache(1)(Study.catalog)
_takes = lru_cache(8)(Study.takes)
