"""The defence file: safetensors, with JSON in its metadata. See docs/formats.md."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import Field, NonNegativeInt, PositiveInt

from vicd.core.defence import Defence
from vicd.core.errors import InputError
from vicd.core.files import PathLike, write_results
from vicd.core.steering_results import DefenceEvaluation, Goal, Steering
from vicd.core.stored import FORMAT, StoredResult, card_fields, parse

SUFFIX, _KEY = ".safetensors", "vicd defence"


class _DefenceFile(StoredResult):
    input_shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    goal: Goal
    other_class: NonNegativeInt | None = None
    strength: float = Field(ge=0)
    steering: Steering | None = None
    evaluation: DefenceEvaluation | None = None


def is_defence(path: PathLike) -> bool:
    return Path(path).suffix.lower() == SUFFIX


def save_defence(defence: Defence, path: PathLike, *, force: bool = False) -> None:
    if not is_defence(Path(path)):
        raise InputError(f"A defence's file must end in {SUFFIX}, and {path} does not.")
    stored = _DefenceFile(
        format=FORMAT,
        **card_fields(defence.model, defence.targets, defence.used),
        **{name: getattr(defence, name) for name in _DefenceFile.__annotations__},
    )
    arrays = {"directions": defence.directions, "weights": defence.weights}
    if defence.model.head and defence.model.head.matrix is not None:
        arrays["head"] = defence.model.head.matrix
    arrays = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
    metadata = {_KEY: json.dumps(stored.model_dump(mode="json"))}
    write_results({Path(path): safetensors.numpy.save(arrays, metadata)}, force)


def load_defence(source: Defence | PathLike) -> Defence:
    """Read a defence that `steer` or `Defence.save` wrote."""
    if isinstance(source, Defence):
        return source
    if not (path := Path(source)).is_file():
        raise InputError(f"There is no defence file at {path}. `vicd steer` writes one.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if _KEY not in (metadata := file.metadata() or {}):
                raise InputError(f"{path} is not a defence. `vicd steer` writes one.")
            arrays = {name: file.get_tensor(name) for name in list(file.keys())}
        content = json.loads(metadata[_KEY])
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is not a whole safetensors file ({error}).") from None
    stored = parse(_DefenceFile, content, path, "defence")
    card = stored.card(arrays.get("head"))
    directions, weights = (arrays.get(name, np.empty(0)) for name in ("directions", "weights"))
    full = card.graph.full()
    if (
        (weights.shape, directions.shape[::2]) != (full.shape, (len(full), card.width))
        or weights[~full].any()
        or not all(np.isfinite(array).all() for array in arrays.values())
    ):
        raise InputError(f"The directions or weights in {path} do not fit its model's graph.")
    own = {name: getattr(stored, name) for name in _DefenceFile.__annotations__}
    return Defence(
        card,
        targets=stored.target_index,
        directions=directions,
        weights=weights,
        used=stored.pairs,
        **own,
    )
