"""ImageNet's classes, which go by WordNet ids, WordNet's names and CLIP's names."""

import runpy
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vicd.core.labels import Labels

_SAME_LIST = 900  # of 1,000. Checkpoints spell some names in their own ways.


@cache
def wordnet_labels(subset: str = "imagenet-1k") -> Labels:
    from timm.data import ImageNetInfo

    info = ImageNetInfo(subset)
    return Labels(tuple(info.label_descriptions(detailed=False)), tuple(info.label_names()))


def clip_labels() -> Labels:
    return Labels(tuple(_clip_lists()["IMAGENET_CLASSNAMES"]), wordnet_labels().ids)


def clip_templates() -> tuple[str, ...]:
    return tuple(template("{}") for template in _clip_lists()["OPENAI_IMAGENET_TEMPLATES"])


def with_aliases(labels: Labels) -> Labels:
    """A class that is plainly one of ImageNet's also answers to ImageNet's names for it."""
    known = _all_names()
    meanings = [
        known.candidates(labels.id(index) or labels.name(index), numbers=False)
        for index in range(len(labels))
    ]
    if len(labels) == len(known) and sum(i in m for i, m in enumerate(meanings)) > _SAME_LIST:
        return replace(labels, ids=known.ids, aliases=known.aliases)
    return replace(
        labels, aliases=tuple(known.aliases[m[0]] if len(m) == 1 else () for m in meanings)
    )


def in_words(labels: Labels) -> Labels:
    """A label that is only a WordNet id becomes that class's name."""
    names = dict(zip(wordnet_labels().ids, clip_labels().descriptions, strict=True))
    given = [label.casefold() for label in labels.descriptions]
    if names.keys().isdisjoint(given):
        return labels
    return Labels(
        tuple(names.get(key, label) for key, label in zip(given, labels.descriptions, strict=True)),
        tuple(key if key in names else labels.id(index) for index, key in enumerate(given)),
    )


@cache
def _all_names() -> Labels:
    wordnet = wordnet_labels()
    rows = zip(wordnet.ids, clip_labels().descriptions, wordnet.descriptions, strict=True)
    return replace(wordnet, aliases=tuple((id_, clip, *own.split(",")) for id_, clip, own in rows))


@cache
def _clip_lists() -> dict[str, Any]:
    """That file holds only lists. Importing its package would take seconds."""
    package = find_spec("open_clip")
    assert package is not None and package.origin is not None
    return runpy.run_path(str(Path(package.origin).with_name("zero_shot_metadata.py")))
