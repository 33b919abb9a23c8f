"""Sorting items into groups, and taking the groups in turn."""

from collections.abc import Callable, Hashable, Iterable, Sequence


def group_by[Item, Key: Hashable](
    items: Iterable[Item], key: Callable[[Item], Key]
) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def interleaved[Item](
    groups: Iterable[Sequence[Item]], within_turn: Callable[[Item], str] = lambda item: ""
) -> list[Item]:
    """Each group's first item, then each one's second, and so on."""
    ranked = [(turn, item) for group in groups for turn, item in enumerate(group)]
    return [item for _, item in sorted(ranked, key=lambda entry: (entry[0], within_turn(entry[1])))]
