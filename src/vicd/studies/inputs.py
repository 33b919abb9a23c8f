"""What jobs read. The repr of each changes with its content, and not with where it lies."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from vicd.api.models import load_model
from vicd.api.probe import fit_probe
from vicd.core.cache import cached
from vicd.core.errors import InputError
from vicd.core.files import digest
from vicd.core.progress import progress_bar
from vicd.data.loading import load_pairs
from vicd.data.pair_table import FILE_NAME
from vicd.data.pairs import Pairs
from vicd.data.photos import is_photo, list_photos
from vicd.data.subsets import disjoint_draw, tested_on, with_few_tests
from vicd.models.model import Model


@dataclass(frozen=True)
class Files:
    path: Path = field(repr=False)
    content: str

    @classmethod
    def at(cls, path: Path) -> Self:
        """The files are read again only when the file system shows a change."""
        names = list_photos(path, wanted=_is_data) if path.is_dir() else [Path()]
        files = [file for name in names if (file := path / name).exists()]
        states = ((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, files))

        def hashed() -> np.ndarray:
            with progress_bar(f"Reading {path}", len(files)) as bar:
                parts = []
                for file in files:
                    parts += [file.relative_to(path).as_posix(), _file_hash(file)]
                    bar.update()
            return np.frombuffer(digest(*parts).encode(), np.uint8)

        key = digest(*(f"{file} {state}" for file, state in zip(files, states, strict=True)))
        return cls(path, cached(f"files-{key}", hashed).tobytes().decode())


type FileReader = Callable[[Path | None], Any]
"""`Files.at`, once for each path, and None for None."""


def _is_data(name: str) -> bool:
    return is_photo(name) or name == FILE_NAME or name.endswith((".zip", ".parquet"))


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return digest(*map(digest, iter(lambda: file.read(2**24), b"")))


@dataclass(frozen=True)
class Data:
    pairs: Files | None = None
    """None where an attack makes them."""
    baselines: Files | None = None
    held_out: Files | None = None
    test_photos: int | None = None

    def load(self, draw: tuple[int, int] | None = None) -> Pairs:
        return disjoint_draw(_pairs(self), *draw) if draw else _pairs(self)


@lru_cache(maxsize=2)
def _pairs(data: Data) -> Pairs:
    assert data.pairs is not None
    baselines = data.baselines.path if data.baselines else None
    pairs = load_pairs(data.pairs.path, baselines)
    if data.held_out:
        pairs = tested_on(pairs, load_pairs(data.held_out.path, baselines))
    return with_few_tests(pairs, data.test_photos) if data.test_photos else pairs


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """As the study gives it."""
    source: str = field(repr=False)
    labels: Path | None = field(repr=False)
    prompts: Path | str | None = field(repr=False)
    content: str = ""

    def open(self, device: str) -> Model:
        return load_model(self.source, labels=self.labels, prompts=self.prompts, device=device)


def model_hash(model: Model) -> str:
    head = model.card.head
    prompts = head and (head.templates, head.prompts)
    return digest(model.behaviour(), repr((model.card.labels, model.card.label_ids, prompts)))


@lru_cache(maxsize=1)
def workers_model(checkpoint: Checkpoint, device: str) -> Model:
    """Jobs come sorted by model, so a worker loads each once."""
    if model_hash(model := checkpoint.open(device)) != checkpoint.content:
        raise InputError(f"This worker's {checkpoint.name} is not the one that was planned with.")
    return model


@lru_cache(maxsize=1)
def with_shared_probe(model: Model, data: Data, device: str, precision: str) -> Model:
    """Circuits combine only if they have one probe, so it is fitted on all of the draws."""
    return fit_probe(model, data.load(), device=device, precision=precision)
