"""`study`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vicd.api.compare import study_findings
from vicd.core.errors import InputError
from vicd.core.files import PathLike, already_exists
from vicd.core.locking import exclusive
from vicd.core.progress import progress_bar
from vicd.core.study_folder import RESULTS, Outcome, StudyFolder, StudySummary
from vicd.engine.hardware import Hardware
from vicd.studies.backend import Backend, Request, Runner
from vicd.studies.estimate import seconds_for, worker_memory
from vicd.studies.job import STAGES, Job, Machine
from vicd.studies.on_local import local
from vicd.studies.on_ray import on_ray
from vicd.studies.on_slurm import on_slurm
from vicd.studies.plan import Plan
from vicd.studies.spec import parse_study, read_study

BACKENDS: dict[str, Backend] = {"local": local, "ray": on_ray, "slurm": on_slurm}

log = logging.getLogger(__name__)


def study(
    source: PathLike | Mapping[str, Any],
    out: PathLike,
    *,
    on: str = "local",
    workers: int | None = None,
    dry_run: bool = False,
    force: bool = False,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> StudySummary:
    """Run the jobs of a study that are not done yet, and write its tables, figures and report.

    A job that fails is listed in the result, and the others go on.

    Args:
        source: A study file, or its content as a dictionary.
        on: "local", "ray" or "slurm".
        workers: How many jobs run at once. The default is as many as fit.
        dry_run: Only count the jobs and estimate their time.
        force: Use a folder that holds tables, figures or a report of something else.
        device, precision, memory: Of each worker.
    """
    if on not in BACKENDS:
        raise InputError(f"--on takes {', '.join(BACKENDS)}, not {on!r}.")
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    if isinstance(source, Mapping):
        spec, home = parse_study(source, Path(), "The study"), Path()
    else:
        spec, home = read_study(Path(source)), Path(source).parent
    # A cluster's nodes may have cards that this machine lacks.
    here = "auto" if on != "local" and device == "cuda" else device
    limit, folder = (
        Hardware.choose(here, precision, memory).memory,
        StudyFolder(Path(out).resolve()),
    )
    if spec.attack and folder.root.is_relative_to(spec.attack.photos):
        raise InputError(f"--out {out} is among the photos to attack. Choose a folder outside.")
    if folder.exists():
        folder.manifest()
    elif not force and (taken := [n for n in RESULTS if (folder.root / n).exists()]):
        raise already_exists(Path(out) / taken[0])

    plan = Plan(spec, home, Machine(precision, 1, here, limit))
    jobs, finished = plan.jobs, _finished(plan.jobs, folder)
    left = [job for job in jobs if job not in finished]
    if not jobs:
        raise InputError("This study has no jobs. Give it a [[circuits]] table.")
    request = Request(
        folder,
        workers,
        max(job.machine.threads for job in jobs),
        limit or max(map(worker_memory, plan.models.values())),
        device,
        spec.slurm,
    )
    seconds = seconds_for(left, finished, plan.models)
    summary = StudySummary(jobs=len(jobs), finished_before=len(finished), worker_seconds=seconds)
    del plan  # Its models make room for the workers'.
    if dry_run:
        return summary
    failed: dict[str, str] = {}
    with exclusive(out, is_folder=True):
        folder.begin(spec.title, tuple(job.name for job in jobs), has_work=bool(left))
        if left:
            with BACKENDS[on](request) as (run, at_once):
                log.info("%s", summary.outlook(min(at_once, len(left))))
                failed = _run(left, run, folder)
        if not folder.has_results():
            from vicd.reporting.findings_page import findings_files

            folder.replace_results(findings_files(study_findings(folder)))
    return summary.model_copy(update={"failed": failed, "report": Path(out) / "report.html"})


def _finished(jobs: Sequence[Job], folder: StudyFolder) -> dict[Job, float]:
    """Those whose outcome and file are here, with their seconds."""
    outcomes = ((job, folder.outcome(job.name)) for job in jobs)
    return {
        job: outcome.seconds
        for job, outcome in outcomes
        if outcome and outcome.error is None and job.path(folder.root).exists()
    }


def _run(jobs: Sequence[Job], run: Runner, folder: StudyFolder) -> dict[str, str]:
    """Returns the jobs that failed, with their reasons."""
    failed: dict[str, str] = {}

    def close(job: Job, reason: str) -> None:
        if (outcome := folder.outcome(job.name)) is None:
            folder.record(outcome := Outcome(job=job.name, error=reason))
        if outcome.error is not None:
            failed[job.name] = outcome.error
            log.warning("%s failed: %s", job.name, outcome.error)
        bar.update()

    for job in jobs:
        folder.forget(job.name)
    with progress_bar("Jobs", len(jobs)) as bar:
        for kinds in STAGES:
            ready = []
            for job in (job for job in jobs if job.kind in kinds):
                if lacking := [needed.name for needed in job.needs if needed.name in failed]:
                    close(job, f"It needs {lacking[0]}, which failed.")
                else:
                    ready.append(job)
            for job, reason in run(sorted(ready, key=lambda job: job.checkpoint.name)):
                close(job, reason)
    return failed
