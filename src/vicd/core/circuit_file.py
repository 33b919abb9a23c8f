"""The circuit file: JSON, with its tensors in a safetensors file beside it. See docs/formats.md."""

import json
import logging
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import AfterValidator, Field

from vicd.core.circuit import Circuit
from vicd.core.errors import InputError
from vicd.core.files import PathLike, digest, read_json, write_results
from vicd.core.graph import Graph
from vicd.core.heat_maps import HeatMaps
from vicd.core.results import Discovery, Evaluation, Sample
from vicd.core.stored import FORMAT, StoredResult, card_fields, parse

_BULKY = ("pairs", "preprocessing", "head", "labels", "label_ids")
MAX_BYTES = 100_000_000

log = logging.getLogger(__name__)


class _CircuitFile(StoredResult):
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


def tensors_path(path: Path) -> Path:
    if path.suffix == ".safetensors":
        raise InputError(f"{path} cannot be a circuit file. Give a name that ends in .json.")
    return path.with_suffix(".safetensors")


def _subject(circuit: Circuit) -> str:
    return digest(*map(str, circuit.targets), *circuit.edges)


def save_circuit(circuit: Circuit, path: PathLike, *, force: bool = False) -> None:
    path, model = Path(path), circuit.model
    # The JSON goes last: once it exists, the result is complete.
    arrays = {"thumbnails": circuit.thumbnails, "head": model.head.matrix if model.head else None}
    present = {name: array for name, array in arrays.items() if array is not None}
    present |= circuit.heat.arrays() if circuit.heat else {}
    contents = {tensors_path(path): safetensors.numpy.save(present)} if present else {}
    stored = _CircuitFile(
        format=FORMAT,
        **card_fields(model, circuit.targets, circuit.used),
        edges=circuit.edges,
        measured=_subject(circuit),
        evaluation=circuit.evaluation,
        discovery=circuit.discovery,
        scores=dict(circuit.scores),
        order=circuit.order,
        samples=circuit.samples,
        tensors=digest(*contents.values()) if contents else None,
    )
    fields = stored.model_dump(mode="json")
    for key in _BULKY:  # People read the top of the file.
        fields[key] = fields.pop(key)
    contents[path] = (json.dumps(fields, indent=1) + "\n").encode()
    write_results(contents, force)


def load_circuit(path: PathLike) -> Circuit:
    """Read a circuit that `discover` or `Circuit.save` wrote."""
    return read_circuit(Path(path), with_tensors=True)


def as_circuit(source: Circuit | PathLike) -> Circuit:
    return source if isinstance(source, Circuit) else load_circuit(source)


def read_circuit(path: Path, with_tensors: bool = False) -> Circuit:
    if not path.is_file():
        raise InputError(f"There is no circuit file at {path}. `vicd discover` writes one.")
    stored = parse(_CircuitFile, read_json(path, MAX_BYTES), path, "circuit")
    arrays = _arrays(tensors_path(path), stored.tensors) if with_tensors else {}
    model = stored.card(arrays.get("head"))
    graph = model.graph
    try:
        circuit = Circuit(model, stored.target_index, stored.edges, stored.pairs)
        if stored.order and not _names_each_edge_once(graph, stored.order):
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
        heat=HeatMaps.among(arrays),
    )


def _names_each_edge_once(graph: Graph, order: tuple[str, ...]) -> bool:
    return len(order) == graph.total_edges and set(order) == _all_names(graph)


@lru_cache(maxsize=4)
def _all_names(graph: Graph) -> set[str]:
    return set(graph.names(graph.full()))


def _arrays(path: Path, expected: str | None) -> dict[str, np.ndarray]:
    if expected is None or not path.is_file():
        return {}
    content = path.read_bytes()
    return safetensors.numpy.load(content) if digest(content) == expected else {}
