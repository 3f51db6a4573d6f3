"""The summary of what reading a dataset repaired or assumed."""

from collections import defaultdict
from pathlib import Path


class Notes:
    """Counts oddities by kind, and remembers the files that they were in."""

    def __init__(self) -> None:
        self._statements: list[str] = []
        self._files: defaultdict[str, list[str]] = defaultdict(list)
        self._reasons: dict[str, str] = {}

    def say(self, statement: str) -> None:
        self._statements.append(statement)

    def count(self, kind: str, file: Path, reason: str = "") -> None:
        """The first `reason` of each kind is shown as an example."""
        if reason:
            self._reasons.setdefault(kind, f". The first is {reason}")
        self._files[kind].append(file.name)

    def extend(self, other: "Notes") -> None:
        self._statements += other.lines()

    def lines(self) -> list[str]:
        counts = [
            f"{kind}: {len(files)} ({some(files)}){self._reasons.get(kind, '')}" for kind, files in self._files.items()
        ]
        return [*dict.fromkeys(self._statements), *counts]


def some(names: list[str], limit: int = 3) -> str:
    """The first few distinct names, for a message."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:limit] + ["..."] * (len(distinct) > limit))
