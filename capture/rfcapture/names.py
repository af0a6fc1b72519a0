"""Scene names, which users choose freely and which become folders."""

import unicodedata
from collections.abc import Iterable

MAX_NAME_BYTES = 100


def name_problem(name: str) -> str | None:
    if (
        0 < len(name.encode(errors="replace")) <= MAX_NAME_BYTES
        and name == name.strip()
        and name.isprintable()
        and not name.startswith(".")
        and not set(name) & set("/\\")
    ):
        return None
    return (
        f"{name!r} cannot name a folder. Use up to {MAX_NAME_BYTES} characters, "
        "with no slash and no dot or space in front, such as lab1."
    )


def same_name(name: str, existing: Iterable[str]) -> str:
    """The existing name that differs from `name` in case or accent encoding alone, else `name`."""

    def folded(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    return next((other for other in existing if folded(other) == folded(name)), name)
