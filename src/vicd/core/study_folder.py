"""A study's folder: the list of its jobs, and how each one ended. See docs/formats.md."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, ValidationError

from vicd.core.files import read_json, write_atomically
from vicd.core.outline import Outline, Values
from vicd.core.settings import Record
from vicd.core.stored import FORMAT, parse

RESULTS = ("tables", "figures", "report.html")
_MAX_BYTES = 100_000_000


class Manifest(Record):
    format: int = FORMAT
    title: str
    jobs: tuple[str, ...]
    written: tuple[str, ...] = ()
    """The tables, figures and report."""
    up_to_date: bool = False
    """They show these jobs."""


class StudySummary(Record):
    jobs: int
    finished_before: int
    worker_seconds: float
    """An estimate for the other jobs, one after another."""
    failed: dict[str, str] = Field(default_factory=dict)
    report: Path | None = None

    def outlook(self, workers: int) -> str:
        minutes = self.worker_seconds / workers / 60
        time = f"{minutes:,.0f} min" if minutes < 100 else f"{minutes / 60:,.1f} h"
        return (
            f"{self.jobs:,} jobs, of which {self.finished_before:,} are done. The rest take "
            f"{'under a minute' if minutes < 1 else f'about {time}'}, {workers} at a time."
        )


class Outcome(Record):
    job: str
    seconds: float = 0
    error: str | None = None
    outline: Outline | None = None
    tables: dict[str, list[Values]] = Field(default_factory=dict)


@dataclass(frozen=True)
class StudyFolder:
    root: Path

    @property
    def manifest_path(self) -> Path:
        return self.root / "study.json"

    def exists(self) -> bool:
        return self.manifest_path.is_file()

    def manifest(self) -> Manifest:
        content = read_json(self.manifest_path, _MAX_BYTES)
        return parse(Manifest, content, self.manifest_path, "study")

    def begin(self, title: str, jobs: tuple[str, ...], has_work: bool) -> None:
        before = self.manifest() if self.exists() else Manifest(title=title, jobs=())
        same = before.up_to_date and not has_work and (before.title, before.jobs) == (title, jobs)
        self._save(Manifest(title=title, jobs=jobs, written=before.written, up_to_date=same))

    def has_results(self) -> bool:
        manifest = self.manifest()
        return manifest.up_to_date and all((self.root / name).exists() for name in manifest.written)

    def replace_results(self, files: Mapping[str, bytes]) -> None:
        """Those of jobs that are no longer planned go too."""
        before = self.manifest()
        for name, content in files.items():
            write_atomically(self.root / name, content)
        for path in (path for name in RESULTS for path in (self.root / name).glob("*")):
            name = path.relative_to(self.root).as_posix()
            if name in before.written and name not in files:
                path.unlink()
        self._save(before.model_copy(update={"written": tuple(files), "up_to_date": True}))

    def _save(self, manifest: Manifest) -> None:
        write_atomically(self.manifest_path, manifest.model_dump_json(indent=1).encode())

    def outcome(self, job: str) -> Outcome | None:
        """One that cannot be read counts as absent, so its job runs again."""
        with suppress(FileNotFoundError, ValidationError):
            return Outcome.model_validate_json(self._outcome_path(job).read_bytes())
        return None

    def record(self, outcome: Outcome) -> None:
        write_atomically(self._outcome_path(outcome.job), outcome.model_dump_json().encode())

    def forget(self, job: str) -> None:
        self._outcome_path(job).unlink(missing_ok=True)

    def log_path(self, job: str) -> Path:
        return self.root / "logs" / f"{job}.log"

    def _outcome_path(self, job: str) -> Path:
        return self.root / "jobs" / f"{job}.json"
