"""Sorting circuits into groups that were found in one way, and so can be compared."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Protocol

from vicd.core.grouping import group_by
from vicd.core.outline import Value, Values

_GOALS = ("edges", "retain", "threshold", "false_fire", "agreement")


class Member(Protocol):
    @property
    def targets(self) -> tuple[str, ...]: ...

    @property
    def settings(self) -> Values: ...


@dataclass(frozen=True)
class Group[Item: Member]:
    variant: Values
    """The settings that tell it from the other groups."""
    runs: dict[tuple[str, ...], list[Item]]
    """By their targets. Those of one target differ in their seed alone."""

    def label(self, without: Collection[str] = ()) -> str:
        return ", ".join(
            _described(key, value)
            for key, value in self.variant.items()
            if key not in without and value is not None and value is not False
        )

    @property
    def members(self) -> list[Item]:
        return [run for runs in self.runs.values() for run in runs]

    @property
    def classes(self) -> dict[str, list[Item]]:
        """The runs that have one target."""
        return {targets[0]: runs for targets, runs in self.runs.items() if len(targets) == 1}

    def class_pairs(self, most: int) -> Iterator[list[tuple[Item, Item]]]:
        """For each two classes, their first runs, their second runs, and so on."""
        for ours, theirs in combinations(self.classes.values(), 2):
            yield list(zip(ours, theirs, strict=False))[:most]


def grouped[Item: Member](items: Sequence[Item]) -> list[Group[Item]]:
    """A setting that goes with the target, as the paper's thresholds do, parts no groups."""
    families = group_by(items, lambda i: (i.settings.get("model"), i.settings.get("method")))
    always = ["model", "method"] if len({model for model, _ in families}) > 1 else ["method"]
    groups: dict[tuple[tuple[str, Value], ...], Group[Item]] = {}
    for family in families.values():
        keys = [*always, *_varying(family)]
        for item in family:
            variant = {key: item.settings.get(key) for key in keys}
            group = groups.setdefault(tuple(variant.items()), Group(variant, {}))
            group.runs.setdefault(item.targets, []).append(item)
    return list(groups.values())


def _varying(items: Sequence[Member]) -> list[str]:
    """Just enough settings to tell apart those of one target that differ in more than the seed."""
    keys, chosen = {key: 0 for item in items for key in item.settings if key != "seed"}, list[str]()
    for key in [*(key for key in keys if key not in _GOALS), *_GOALS]:
        first: dict[tuple[object, ...], Value] = {}
        for item in items:
            place, value = (item.targets, *map(item.settings.get, chosen)), item.settings.get(key)
            if first.setdefault(place, value) != value:
                chosen.append(key)
                break
    return chosen


def _described(key: str, value: Value) -> str:
    if key in ("model", "method"):
        return str(value).rpartition("/")[2]
    return key if value is True else f"{key} {value}"
