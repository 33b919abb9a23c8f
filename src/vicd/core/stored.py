"""What circuit and defence files both hold: their model, their targets and the photos used."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, ValidationError, model_validator

from vicd.core.errors import InputError, first_problem
from vicd.core.graph import Graph
from vicd.core.labels import Labels
from vicd.core.model_card import Head, ModelCard
from vicd.core.results import UsedPair
from vicd.core.settings import Record

FORMAT = 1


class _StoredHead(Record):
    kind: Literal["zero-shot", "probe"]
    templates: tuple[str, ...] = ()
    prompts: tuple[tuple[str, ...], ...] = ()
    scale: float = Field(default=1, gt=0)


class StoredResult(Record):
    format: int
    model: str
    target: str | tuple[str, ...]
    target_index: tuple[NonNegativeInt, ...] = Field(min_length=1)
    weights: str
    layers: int = Field(ge=1, le=256)
    heads: int = Field(ge=1, le=256)
    width: int | None = Field(default=None, ge=1)
    pairs: tuple[UsedPair, ...]
    preprocessing: dict[str, Any]
    head: _StoredHead | None = None
    labels: tuple[str, ...]
    label_ids: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for by_label in (self.label_ids, self.head.prompts if self.head else ()):
            if len(by_label) not in (0, len(self.labels)):
                raise ValueError("label_ids and head.prompts need one entry for each label")
        names = (self.target,) if isinstance(self.target, str) else self.target
        labels = Labels(self.labels)
        if len(names) != len(self.target_index) or not all(
            index < len(labels) and (name == labels.name(index) or index in labels.candidates(name))
            for name, index in zip(names, self.target_index, strict=True)
        ):
            raise ValueError("target and target_index must name the same classes")
        return self

    def card(self, matrix: np.ndarray | None) -> ModelCard:
        photos = tuple(pair for pair in self.pairs if pair.split == "probe")
        head = Head(**dict(self.head), photos=photos, matrix=matrix) if self.head else None
        return ModelCard(
            *(self.model, self.weights, Graph(self.layers, self.heads), self.labels),
            *(self.preprocessing, self.width, self.label_ids, head),
        )


def card_fields(
    card: ModelCard, targets: Sequence[int], used: Sequence[UsedPair]
) -> dict[str, Any]:
    names = card.class_names(targets)
    return {
        "model": card.name,
        "target": names[0] if len(names) == 1 else names,
        "target_index": targets,
        "weights": card.weights,
        "layers": card.graph.layers,
        "heads": card.graph.heads,
        "width": card.width,
        "pairs": used,
        "preprocessing": card.preprocessing,
        "head": vars(card.head) if card.head else None,
        "labels": card.labels,
        "label_ids": card.label_ids,
    }


def parse[Stored: Record](kind: type[Stored], content: object, path: Path, name: str) -> Stored:
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f'{path} is not a {name} file: its "format" must be a whole number.')
    if content["format"] != FORMAT:
        raise InputError(
            f"{path} has format {content['format']!r}, and this vicd reads format {FORMAT}. "
            "Upgrade vicd."
        )
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path} is not a valid {name} file. {first_problem(error)}.") from None
