"""A model's classes, and finding one by name, WordNet id or index."""

import difflib
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from vicd.core.errors import InputError


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


@dataclass(frozen=True)
class Labels:
    descriptions: tuple[str, ...]
    """One per logit. Commas separate synonyms, as in "garbage truck, dustcart"."""
    ids: tuple[str, ...] = ()
    """WordNet ids, where the classes have them."""

    def __len__(self) -> int:
        return len(self.descriptions)

    def name(self, index: int) -> str:
        return self.descriptions[index].split(",")[0]

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, description in enumerate(self.descriptions):
            names = [description, *description.split(","), *self.ids[index : index + 1]]
            for key in set(map(_key, names)):
                found[key].append(index)
        return dict(found)

    def candidates(self, name: str | int) -> list[int]:
        """Every class that `name` could mean. A class called "7" goes before index 7."""
        if isinstance(name, str):
            key = _key(name)
            if key in self._by_key or not key.isdecimal():
                return self._by_key.get(key, [])
        return [int(name)] if 0 <= int(name) < len(self) else []

    def index(self, name: str | int) -> int:
        found = self.candidates(name)
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{name!r} could mean {self.describe(found)}. Give the index.")
        near = difflib.get_close_matches(_key(str(name)), self._by_key, n=3, cutoff=0.7)
        hint = f"Did you mean {' or '.join(map(repr, near))}? " if near else ""
        raise InputError(
            f"The model has no class {name!r}. {hint}--target takes a name such as "
            f"{self.name(0)!r}, a WordNet id, or an index from 0 to {len(self) - 1}."
        )

    def describe(self, indices: list[int]) -> str:
        return " or ".join(
            f"{index} ({': '.join([*self.ids[index : index + 1], self.descriptions[index]])})"
            for index in indices
        )
