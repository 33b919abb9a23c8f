"""The study file. See docs/studies.md."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
)

from vicd.core.errors import InputError, first_problem
from vicd.core.files import require_small
from vicd.core.settings import Record
from vicd.core.tables import read_lines

MAX_BYTES, MAX_JOBS = 5_000_000, 200_000


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    assert isinstance(info.context, Path)
    if not (found := info.context / path.expanduser()).exists():
        raise ValueError(f"{str(found)!r} does not exist. Paths start from the study file's folder")
    return found.resolve()


def _first_seeds(value: object) -> object:
    if isinstance(value, str | float):  # Still a count, and never the one seed of that number.
        value = TypeAdapter(int).validate_python(value)
    if type(value) is int and not 0 < value <= MAX_JOBS:
        raise ValueError(f"give a count from 1 to {MAX_JOBS:,}, or a list of seeds")
    return list(range(value)) if type(value) is int else value


type Many[Item] = Annotated[tuple[Item, ...], BeforeValidator(_listed), Field(min_length=1)]
"""One value, or a list of them."""
type Existing = Annotated[Path, AfterValidator(_beside_the_file)]


class _Table(Record):
    model_config = ConfigDict(extra="forbid")


class Searches(_Table):
    """Every combination of these values is one circuit."""

    model: Many[str] = ()
    target: Many[Many[int | str]] = ()
    seeds: Annotated[Many[NonNegativeInt], BeforeValidator(_first_seeds)] = (0,)
    disjoint: bool = False
    binary: bool = False
    method: Many[str] = ()
    criterion: Many[str] = ()
    threshold: Many[Annotated[float | Existing, Field(union_mode="left_to_right")]] = ()
    edges: Many[int] = ()
    retain: Many[float] = ()
    false_fire: Many[float] = ()
    agreement: Many[float] = ()
    steps: Many[int] = ()
    samples: Many[int] = ()
    exact: Many[bool] = ()
    paper_filter: Many[bool] = ()


class Attacks(_Table):
    photos: Existing
    word: Many[Many[str]]
    style: Many[Many[str]] = (("big",),)
    picture: Existing | None = None
    font: Existing | None = None
    limit: PositiveInt | None = None


class Steerings(_Table):
    method: Many[str] = ()
    directions: Many[str] = ()
    reduce: Many[float] = ()
    strength: Many[float] = ()
    separate: Many[int | str] = ()
    samples: Many[int] = ()
    steps: Many[int] = ()
    controls: Many[bool] = ()
    test_on: Many[Existing] = ()


class Retrievals(_Table):
    captions: Existing
    images: Existing
    strength: Many[Annotated[float, Field(ge=0)]] = ()
    limit: PositiveInt | None = None


class Slurm(_Table):
    partition: str | None = None
    account: str | None = None
    minutes: PositiveInt = 240


class Study(Searches):
    """What it says of searches holds for each of `circuits` that does not say otherwise."""

    title: str = "Study"
    pairs: Existing | None = None
    baselines: Existing | None = None
    held_out: Existing | None = None
    test_photos: PositiveInt | None = None
    labels: Existing | None = None
    prompts: str | None = None
    threads: PositiveInt | None = None
    unions: NonNegativeInt = 0
    consensus: bool = False
    circuits: tuple[Searches, ...] = (Searches(),)
    attack: Attacks | None = None
    steer: Steerings | None = None
    retrieval: Retrievals | None = None
    slurm: Slurm = Slurm()


_TABLES: dict[str, type[_Table]] = {
    "": Study,
    "circuits": Searches,
    "attack": Attacks,
    "steer": Steerings,
    "retrieval": Retrievals,
    "slurm": Slurm,
}


def every_combination(table: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(table, values, strict=True)) for values in product(*table.values()))


def read_study(path: Path) -> Study:
    if not path.is_file():
        raise InputError(f"There is no study file at {path}.")
    require_small(path, MAX_BYTES)
    try:
        content = tomllib.loads("".join(read_lines(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML ({error}). Use plain spaces and quotes, and / in paths."
        ) from None
    return parse_study({"title": path.stem} | content, path.parent, str(path))


def parse_study(content: Mapping[str, Any], folder: Path, where: str) -> Study:
    if isinstance(content.get("circuits"), Mapping):  # Typed as [circuits].
        content = {**content, "circuits": [content["circuits"]]}
    try:
        study = Study.model_validate(content, context=folder)
    except ValidationError as error:
        unknown = [e["loc"] for e in error.errors() if e["type"] == "extra_forbidden"]
        problem = _unknown_key(*map(str, unknown[0])) if unknown else f"{first_problem(error)}."
        raise InputError(f"{where}: {problem}") from None
    if (study.pairs is None) == (study.attack is None):
        raise InputError(f"{where} needs either `pairs` or an [attack] table.")
    if study.attack and (study.baselines or study.held_out or study.unions or study.binary):
        raise InputError(f"{where}: baselines, held_out, unions and binary go with `pairs`.")
    if study.retrieval and not study.steer:
        raise InputError(f"{where}: [retrieval] takes the defences of a [steer] table. Add one.")
    return study


def _unknown_key(*place: str) -> str:
    table, key = place[0] if len(place) > 1 else "", place[-1]
    known, inside = list(_TABLES[table].model_fields), f" in [{table}]" * bool(table)
    if homes := [name for name, kind in _TABLES.items() if key in kind.model_fields]:
        advice = f"It belongs in [{homes[0]}]." if homes[0] else "It belongs above the first table."
    elif near := difflib.get_close_matches(key.casefold().replace("-", "_"), known, n=1):
        advice = f"Did you mean {near[0]!r}?"
    else:
        advice = f"The keys are {', '.join(known)}."
    return f"there is no key {key!r}{inside}. {advice}"
