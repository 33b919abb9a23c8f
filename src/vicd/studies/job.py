"""One piece of a study's work, named after all that its result depends on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from vicd.core.files import digest, versions
from vicd.core.outline import Values
from vicd.studies.inputs import Checkpoint, Data

STAGES = (("attack",), ("discover",), ("unions", "consensus", "steer"), ("test", "retrieval"))
"""A job needs only jobs of earlier stages."""
_OUTPUTS = {
    "attack": "attacks/{}",
    "discover": "circuits/{}.json",
    "consensus": "consensus/{}.json",
    "steer": "defences/{}.safetensors",
}


@dataclass(frozen=True)
class Machine:
    """What one worker has."""

    precision: str
    threads: int
    device: str = field(repr=False)
    memory: int | None = field(repr=False)


@dataclass(frozen=True, eq=False)
class Job:
    kind: str
    checkpoint: Checkpoint
    machine: Machine
    data: Data
    options: Mapping[str, Any]
    targets: tuple[str, ...] = ()
    settings: Values = field(default_factory=dict)
    """What the tables say of it."""
    needs: tuple[Job, ...] = ()

    @cached_property
    def name(self) -> str:
        parts = self.kind, _version(), self.checkpoint, self.machine, self.data, self.options
        key = digest(repr((*parts, self.targets, [job.name for job in self.needs])))
        words = *self.targets, self.settings.get("method", ""), self.settings.get("seed", "")
        words = words[:-1] if len(self.needs) > 1 else words
        slug = re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, words)).lower())[:60].strip("-")
        return "-".join(filter(None, [self.kind * (self.kind != "discover"), slug, key[:12]]))

    @property
    def output(self) -> str:
        """Within the study's folder. Empty for a job that only adds rows to tables."""
        return _OUTPUTS.get(self.kind, "").format(self.name)

    def path(self, root: Path) -> Path:
        return root / self.output


@cache
def _version() -> str:
    return versions()["vicd"]
