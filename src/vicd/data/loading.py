"""Pairs from a folder or from memory."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from vicd.core.errors import InputError
from vicd.core.files import PathLike
from vicd.data.folders import from_pair_folder, from_two_folders
from vicd.data.pairs import Pair, Pairs, Side, parse_split

type PairSource = Pairs | PathLike | Dataset[Any] | Iterable[Sequence[Any]]


def load_pairs(source: PairSource, baselines: PathLike | None = None) -> Pairs:
    """Load a pair folder, or a `Dataset` or iterable of `(signal, baseline, class[, split])`.

    A side is a path, a PIL image, or a tensor that is already preprocessed for the model.

    Args:
        baselines: A folder of images with the stems of the photos in `source`, or ForNet's folder.
    """
    if baselines is not None:
        if not isinstance(source, str | os.PathLike):
            raise InputError("baselines goes with a folder of photos.")
        return from_two_folders(Path(source), Path(baselines))
    if isinstance(source, Pairs):
        return source
    if isinstance(source, str | os.PathLike):
        return from_pair_folder(Path(source))
    items: Any = source
    if isinstance(source, Dataset) and not isinstance(source, IterableDataset):
        items = map(source.__getitem__, range(len(items)))
    return Pairs(tuple(_from_item(*numbered) for numbered in enumerate(items)), "the given pairs")


def _from_item(number: int, item: Sequence[Any]) -> Pair:
    where = f"Item {number} of the pairs"
    if not isinstance(item, tuple | list) or len(item) not in (3, 4):
        raise InputError(
            f"{where} is not (signal, baseline, class) or (signal, baseline, class, split). "
            "For whole tensors, pass zip(signals, baselines, classes)."
        )
    signal, baseline, label, *split = item
    side = _side(signal, where)
    return Pair(
        label if isinstance(label, str) else int(label),
        str(number),
        side,
        side if baseline is signal else _side(baseline, where),
        given_split=parse_split(split[0], where) if split else "",
    )


def _side(value: object, where: str) -> Side:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if isinstance(value, Image.Image) or (isinstance(value, Tensor) and value.is_floating_point()):
        return value
    raise InputError(f"{where} has a side that is not a path, a PIL image or a float tensor.")
