"""The circuit file: JSON, with its tensors in a safetensors file beside it. See docs/formats.md."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import AfterValidator, Field, NonNegativeInt, ValidationError, model_validator

from vicd.core.circuit import Circuit
from vicd.core.errors import InputError, first_problem
from vicd.core.files import PathLike, digest, write_results
from vicd.core.graph import Graph
from vicd.core.labels import Labels
from vicd.core.model_card import Head, ModelCard
from vicd.core.results import Discovery, Evaluation, Sample, UsedPair
from vicd.core.settings import Record

FORMAT = 1
MAX_BYTES = 100_000_000

log = logging.getLogger(__name__)


class _StoredHead(Record):
    kind: Literal["zero-shot", "probe"]
    templates: tuple[str, ...] = ()
    prompts: tuple[tuple[str, ...], ...] = ()
    scale: float = Field(default=1, gt=0)


class _CircuitFile(Record):
    format: int
    model: str
    target: str | tuple[str, ...]
    target_index: tuple[NonNegativeInt, ...] = Field(min_length=1)
    weights: str
    layers: int = Field(ge=1, le=256)
    heads: int = Field(ge=1, le=256)
    width: int | None = Field(default=None, ge=1)
    edges: tuple[Annotated[str, AfterValidator(str.strip)], ...]
    measured: str | None = None
    """A hash of the targets and edges that the figures below describe."""
    evaluation: Evaluation | None = None
    discovery: Discovery | None = None
    scores: dict[str, float] = Field(default_factory=dict)
    order: tuple[str, ...] = ()
    samples: tuple[Sample, ...] = ()
    tensors: str | None = None
    """A hash of the safetensors file."""
    pairs: tuple[UsedPair, ...]
    preprocessing: dict[str, Any]
    head: _StoredHead | None = None
    labels: tuple[str, ...]
    label_ids: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _one_per_label(self) -> Self:
        for by_label in (self.label_ids, self.head.prompts if self.head else ()):
            if len(by_label) not in (0, len(self.labels)):
                raise ValueError("label_ids and head.prompts need one entry for each label")
        return self

    @model_validator(mode="after")
    def _targets_match(self) -> Self:
        names = (self.target,) if isinstance(self.target, str) else self.target
        labels = Labels(self.labels)
        if len(names) != len(self.target_index) or not all(
            index < len(labels) and index in labels.candidates(name)
            for name, index in zip(names, self.target_index, strict=True)
        ):
            raise ValueError("target and target_index must name the same classes")
        return self


def tensors_path(path: Path) -> Path:
    if path.suffix == ".safetensors":
        raise InputError(f"{path} cannot be a circuit file. Give a name that ends in .json.")
    return path.with_suffix(".safetensors")


def _subject(circuit: Circuit) -> str:
    return digest(*map(str, circuit.targets), *circuit.edges)


def save_circuit(circuit: Circuit, path: PathLike, *, force: bool = False) -> None:
    path, model, names = Path(path), circuit.model, circuit.target_names
    # The JSON goes last: once it exists, the result is complete.
    arrays = {"thumbnails": circuit.thumbnails, "head": model.head.matrix if model.head else None}
    present = {name: array for name, array in arrays.items() if array is not None}
    contents = {tensors_path(path): safetensors.numpy.save(present)} if present else {}
    stored = _CircuitFile(
        format=FORMAT,
        model=model.name,
        target=names[0] if len(names) == 1 else names,
        target_index=circuit.targets,
        weights=model.weights,
        layers=model.graph.layers,
        heads=model.graph.heads,
        width=model.width,
        edges=circuit.edges,
        measured=_subject(circuit),
        evaluation=circuit.evaluation,
        discovery=circuit.discovery,
        scores=dict(circuit.scores),
        order=circuit.order,
        samples=circuit.samples,
        tensors=digest(*contents.values()) if contents else None,
        pairs=circuit.used,
        preprocessing=dict(model.preprocessing),
        head=_StoredHead.model_validate(vars(model.head)) if model.head else None,
        labels=model.labels,
        label_ids=model.label_ids,
    )
    contents[path] = (json.dumps(stored.model_dump(mode="json"), indent=1) + "\n").encode()
    write_results(contents, force)


def load_circuit(path: PathLike) -> Circuit:
    """Read a circuit that `discover` or `Circuit.save` wrote."""
    path = Path(path)
    stored = _parse(path)
    graph = Graph(stored.layers, stored.heads)
    arrays, head = _arrays(tensors_path(path), stored.tensors), None
    if stored.head:
        photos = tuple(pair for pair in stored.pairs if pair.split == "probe")
        head = Head(**dict(stored.head), photos=photos, matrix=arrays.get("head"))
    model = ModelCard(
        *(stored.model, stored.weights, graph, stored.labels, stored.preprocessing),
        *(stored.width, stored.label_ids, head),
    )
    try:
        circuit = Circuit(model, stored.target_index, stored.edges, stored.pairs)
        if stored.order and sorted(stored.order) != sorted(graph.names(graph.full())):
            raise ValueError('"order" must name every edge of the model once')
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None
    if stored.measured != _subject(circuit):
        if stored.evaluation:
            log.warning("%s was edited, so its stored figures no longer apply.", path)
        return circuit
    return replace(
        circuit,
        scores=stored.scores,
        order=stored.order,
        discovery=stored.discovery,
        evaluation=stored.evaluation,
        samples=stored.samples,
        thumbnails=arrays.get("thumbnails"),
    )


def _parse(path: Path) -> _CircuitFile:
    if not path.is_file():
        raise InputError(f"There is no circuit file at {path}. `vicd discover` writes one.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, too large to be a circuit file.")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a circuit file: it is not valid JSON ({error}).") from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f'{path} is not a circuit file: its "format" must be a whole number.')
    if content["format"] != FORMAT:
        raise InputError(
            f"{path} has format {content['format']!r}, and this vicd reads format {FORMAT}. "
            "Upgrade vicd."
        )
    try:
        return _CircuitFile.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path} is not a valid circuit file. {first_problem(error)}.") from None


def _arrays(path: Path, expected: str | None) -> dict[str, np.ndarray]:
    if expected is None or not path.is_file():
        return {}
    content = path.read_bytes()
    return safetensors.numpy.load(content) if digest(content) == expected else {}
