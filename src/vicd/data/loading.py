"""Pairs from a folder or from memory."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from vicd.core.errors import InputError, first_few
from vicd.core.files import PathLike
from vicd.data import pair_table
from vicd.data.pairs import Pair, Pairs, Side, parse_split
from vicd.data.photos import list_photos

PairSource: TypeAlias = Pairs | PathLike | Dataset[Any] | Iterable[Sequence[Any]]

NOTE_FILE = "caveat.txt"


def load_pairs(source: PairSource) -> Pairs:
    """Load a pair folder, or a `Dataset` or iterable of `(signal, baseline, class[, split])`.

    A side is a path, a PIL image, or a tensor that is already preprocessed for the model.
    """
    if isinstance(source, Pairs):
        return source
    if isinstance(source, str | os.PathLike):
        return _from_folder(Path(source))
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
    return Pair(
        label if isinstance(label, str) else int(label),
        str(number),
        _side(signal, where),
        _side(baseline, where),
        given_split=parse_split(split[0], where) if split else "",
    )


def _side(value: object, where: str) -> Side:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if isinstance(value, Image.Image) or (isinstance(value, Tensor) and value.is_floating_point()):
        return value
    raise InputError(f"{where} has a side that is not a path, a PIL image or a float tensor.")


def _from_folder(root: Path) -> Pairs:
    if not (root / "signal").is_dir() or not (root / "baseline").is_dir():
        raise InputError(
            f"{root} is not a pair folder: it needs signal/ and baseline/. "
            "Make one from photos with `vicd pairs PHOTOS --out PAIRS`."
        )
    signals, baselines = _by_name(root / "signal"), _by_name(root / "baseline")
    if alone := sorted(signals.keys() ^ baselines.keys()):
        paths = [signals.get(name) or baselines[name] for name in alone]
        raise InputError(
            f"These have no image of the same class and stem on the other side: "
            f"{first_few(paths)}. Add the missing sides, or remove these."
        )
    if not signals:
        raise InputError(f"{root / 'signal'} holds no images. Make some with `vicd pairs`.")

    table = root / pair_table.FILE_NAME
    rows = pair_table.read_table(table)
    # Rows outlive pairs that were deleted. Beside a pair with no row, a typo is more likely.
    if (stray := rows.keys() - signals.keys()) and (unlisted := signals.keys() - rows.keys()):
        raise InputError(
            f"{table} lists {first_few([repr(name) for name in sorted(stray)])}, which the folder "
            f"lacks, and has no row for {first_few(sorted(unlisted))}. Correct or remove those "
            "rows. A pair is written <class>/<stem>, with no extension."
        )
    pairs = []
    for name, signal in signals.items():
        label, stem = name.split("/", 1) if "/" in name else ("", name)
        source, split = (rows.get(name, {}).get(column, "") for column in ("source", "split"))
        pairs.append(Pair(label, stem, signal, baselines[name], source, split))
    note = root / NOTE_FILE
    notes = (note.read_text(encoding="utf-8", errors="replace").strip(),) if note.exists() else ()
    return Pairs(tuple(pairs), str(root), notes)


def _by_name(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in list_photos(folder):
        name = pair_table.pair_key(path.with_suffix("").as_posix())
        if name in found:
            raise InputError(
                f"{found[name]} and {folder / path} have one stem, and pairs are matched by stem. "
                "Rename or remove one."
            )
        found[name] = folder / path
    return found
