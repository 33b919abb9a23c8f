"""Parts of a set of pairs. A photo's pairs always stay together."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from vicd.data.pairs import Pair, Pairs


def tested_on(pairs: Pairs, held_out: Pairs) -> Pairs:
    """All of `held_out` takes the place of the test split."""
    own = (pair for pair in pairs if pair.split != "test")
    items = (*own, *(replace(pair, given_split="test") for pair in held_out))
    return Pairs(items, f"{pairs.name} and {held_out.name}", pairs.notes + held_out.notes)


def with_few_tests(pairs: Pairs, photos_per_class: int) -> Pairs:
    return _thinned(pairs, "test", lambda place: place < photos_per_class)


def disjoint_draw(pairs: Pairs, draw: int, draws: int) -> Pairs:
    """Each class's mining photos are dealt out, so that no two draws share one."""
    return _thinned(pairs, "mining", lambda place: place % draws == draw)


def _thinned(pairs: Pairs, split: str, keeps: Callable[[int], bool]) -> Pairs:
    """`keeps` judges a photo by its place among those of its class in that split."""
    photos = defaultdict(set)
    for pair in pairs:
        if pair.split == split:
            photos[pair.label].add(pair.photo)
    kept = {p for own in photos.values() for place, p in enumerate(sorted(own)) if keeps(place)}

    def stays(pair: Pair) -> bool:
        return pair.split != split or pair.photo in kept

    return replace(pairs, items=tuple(filter(stays, pairs)))
