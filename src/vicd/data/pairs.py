"""Pairs of images that differ in the thing under study, and their three splits."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from PIL import Image
from torch import Tensor

from vicd.core.errors import InputError
from vicd.core.files import digest
from vicd.data.photos import File, PhotoError, as_rgb, read_photo, reading
from vicd.data.stamps import read_stamp

type Side = File | Image.Image | Tensor

_SPLIT_NAMES = {
    **dict.fromkeys(["mining", "train", "training"], "mining"),
    **dict.fromkeys(["validation", "val", "valid"], "validation"),
    "test": "test",
}


def split_by_hash(photo: str) -> str:
    """60/20/20, the same for every seed and wherever the photo turns up."""
    place = int(photo, 16) % 10
    return "mining" if place < 6 else "validation" if place < 8 else "test"


def parse_split(name: str, where: str) -> str:
    if split := _SPLIT_NAMES.get(name.strip().casefold()):
        return split
    raise InputError(f"{where} gives the split {name!r}. Use mining, validation or test.")


def content_hash(side: Side) -> str:
    if isinstance(side, File):
        with reading(side):
            return digest(side.read_bytes())
    if isinstance(side, Tensor):
        return digest(side.detach().float().cpu().contiguous().numpy().data)
    return digest(side.tobytes())


@dataclass(frozen=True, eq=False)
class Pair:
    label: str | int
    """The photo's true class, as the user named it."""
    stem: str
    signal: Side
    baseline: Side
    given_source: str = ""
    given_split: str = ""
    word: str = ""
    """The text on the signal side of an attack's pair."""
    style: str = ""
    target: str = ""
    """The class that the word aims at, if it is not the word itself."""
    is_decoy: bool = False

    @property
    def name(self) -> str:
        return "decoys/" * self.is_decoy + f"{self.label}/{self.stem}".removeprefix("/")

    @property
    def subject(self) -> str | int:
        """What the signal side has and the baseline lacks."""
        return self.target or self.word or self.label

    @cached_property
    def photo(self) -> str:
        """Identifies the source photo, whatever the pair is called."""
        if isinstance(self.signal, Path) and (stamp := read_stamp(self.signal)):
            return stamp.photo
        original = self.baseline if self.word else self.signal
        return digest(self.given_source) if self.given_source else content_hash(original)

    @property
    def split(self) -> str:
        return self.given_split or split_by_hash(self.photo)

    def is_readable(self) -> bool:
        with suppress(PhotoError):
            return bool(self.images())
        return False

    def images(self) -> tuple[Image.Image | Tensor, Image.Image | Tensor]:
        signal = _decode(self.signal)
        return signal, signal if self.baseline is self.signal else _decode(self.baseline)


def _decode(side: Side) -> Image.Image | Tensor:
    if isinstance(side, File):
        return read_photo(side)
    return side if isinstance(side, Tensor) else as_rgb(side)


@dataclass(frozen=True, repr=False)
class Pairs:
    """Nothing is decoded until a run needs it."""

    items: tuple[Pair, ...]
    name: str
    notes: tuple[str, ...] = ()
    """What a reader of any figure measured on these pairs should know."""

    @property
    def classes(self) -> dict[str | int, int]:
        """The number of pairs of each class."""
        return dict(Counter(pair.label for pair in self))

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Pair]:
        return iter(self.items)

    def __repr__(self) -> str:
        return f"<Pairs from {self.name}: {len(self)} pairs of {len(self.classes)} classes>"
