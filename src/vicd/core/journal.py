"""Measurements kept on disk, so that a stopped search resumes where it was."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from vicd.core.files import writing


class Journal:
    """A search is deterministic, so replaying its measurements retraces its steps."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._values: dict[str, Any] = {}
        if path is None:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        for line in path.read_bytes().splitlines():
            # A kill may tear the last line. That measurement is simply made again.
            with suppress(ValueError):
                self._values.update(json.loads(line))

    def __len__(self) -> int:
        return len(self._values)

    def recall[Json](self, key: str, measure: Callable[[], Json]) -> Json:
        if key not in self._values:
            self._values[key] = measure()
            if self._path is not None:
                with writing(self._path), self._path.open("a", encoding="utf-8") as file:
                    file.write("\n" + json.dumps({key: self._values[key]}))
        return self._values[key]

    def discard(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)
