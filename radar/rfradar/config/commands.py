"""The command lines of a .cfg file."""

from rfradar.config.values import UnusableError, as_number


class Commands:
    """The lines by command, with their arguments as text."""

    def __init__(self, text: str) -> None:
        self.lines: dict[str, list[list[str]]] = {}
        for line in text.splitlines():
            if words := line.partition("%")[0].partition("#")[0].partition("//")[0].split():
                self.lines.setdefault(words[0].casefold(), []).append(words[1:])

    def has(self, command: str) -> bool:
        return command.casefold() in self.lines

    def all(self, command: str, count: int) -> list[list[float]]:
        lines = self.lines.get(command.casefold(), [])
        for words in lines:
            if len(words) < count:
                raise UnusableError(f"{command} has {len(words)} arguments and needs {count}.")
        return [[as_number(word, f"an argument of {command}") for word in words] for words in lines]

    def last(self, command: str, count: int, default: list[float] | None = None) -> list[float]:
        if found := self.all(command, count):
            return found[-1]
        if default is None:
            raise UnusableError(f"there is no {command} line. Give the file sent to the radar.")
        return default
