"""What every place that runs jobs is given, and what it answers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from vicd.core.errors import InputError
from vicd.core.study_folder import StudyFolder
from vicd.studies.job import Job
from vicd.studies.spec import Slurm

type Ended = Iterator[tuple[Job, str]]
"""Each job as it ends, with the reason to give if it has left no outcome."""
type Runner = Callable[[Sequence[Job]], Ended]


@dataclass(frozen=True)
class Request:
    folder: StudyFolder
    workers: int | None
    threads: int
    memory: int
    """About what one worker needs, in bytes."""
    device: str
    slurm: Slurm


type Backend = Callable[[Request], AbstractContextManager[tuple[Runner, int]]]
"""Gives a runner, and the number of jobs that it runs at once."""


def extra(package: str, name: str) -> ModuleType:
    try:
        return import_module(package)
    except ImportError:
        raise InputError(
            f'--on {name} needs {package}. In vicd\'s folder, run: pip install ".[{name}]"'
        ) from None
