"""A model's classes, and finding one by name, WordNet id or index."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from vicd.core.errors import InputError


def name_key(name: str) -> str:
    """The same for all spellings of a class's name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


@dataclass(frozen=True)
class Labels:
    descriptions: tuple[str, ...]
    """One per logit. Commas separate synonyms, as in "garbage truck, dustcart"."""
    ids: tuple[str, ...] = ()
    """WordNet ids, where the classes have them."""
    aliases: tuple[tuple[str, ...], ...] = ()
    """Other names of each class. They count only where no class has that name as its own."""

    def __len__(self) -> int:
        return len(self.descriptions)

    def name(self, index: int) -> str:
        return self.descriptions[index].split(",")[0]

    def distinct_name(self, index: int) -> str:
        """One that means no other class. ImageNet has two that are called "crane"."""
        name = self.name(index)
        return name if self.candidates(name) == [index] else self.id(index) or str(index)

    def id(self, index: int) -> str:
        return self.ids[index] if self.ids else ""

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        own = (
            [description, *description.split(","), *filter(None, [self.id(index)])]
            for index, description in enumerate(self.descriptions)
        )
        return _indexed(self.aliases) | _indexed(own)

    def candidates(self, name: str | int, numbers: bool = True) -> list[int]:
        """Every class that `name` could mean. A class called "7" goes before index 7."""
        if isinstance(name, str):
            key = name_key(name)
            if key in self._by_key or not (numbers and key.isdecimal()):
                return self._by_key.get(key, [])
        return [int(name)] if 0 <= int(name) < len(self) else []

    def index(self, name: str | int, option: str = "--target") -> int:
        found = self.candidates(name)
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{name!r} could mean {self.describe(found)}. Give the index.")
        near = difflib.get_close_matches(name_key(str(name)), self._by_key, n=3, cutoff=0.7)
        hint = f"Did you mean {' or '.join(map(repr, near))}? " if near else ""
        raise InputError(
            f"The model has no class {name!r}. {hint}{option} takes a name such as "
            f"{self.name(0)!r}, a WordNet id, or an index from 0 to {len(self) - 1}."
        )

    def describe(self, indices: list[int]) -> str:
        return " or ".join(
            f"{index} ({': '.join(filter(None, [self.id(index), self.descriptions[index]]))})"
            for index in indices
        )


def _indexed(names_by_class: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for index, names in enumerate(names_by_class):
        for key in set(map(name_key, names)):
            found[key].append(index)
    return dict(found)
