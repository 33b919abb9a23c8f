"""Jobs on Slurm. Each Slurm task takes a share of them in turn, and so loads a model once."""

import itertools
import math
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from vicd.core.errors import InputError, first_line
from vicd.core.study_folder import StudyFolder
from vicd.studies.backend import Ended, Request, Runner, extra
from vicd.studies.job import Job
from vicd.studies.work import run_job

CLUSTER = "slurm"
_TASKS, _QUEUE_EVERY = 16, 20
_MOST_FRUITLESS = 3
"""Tasks in a row that finish nothing, before the rest of their share is given up."""


@contextmanager
def on_slurm(request: Request) -> Iterator[tuple[Runner, int]]:
    submitit, logs = extra("submitit", "slurm"), request.folder.root / "slurm"
    try:
        executor = submitit.AutoExecutor(logs, cluster=CLUSTER)
    except RuntimeError as error:
        raise InputError(f"--on slurm needs Slurm's commands: {first_line(error)}") from None
    executor.update_parameters(
        name="vicd",
        timeout_min=request.slurm.minutes,
        cpus_per_task=request.threads,
        mem_gb=math.ceil(request.memory / 2**30),
        **({"gpus_per_node": 1} if request.device.startswith("cuda") else {}),
        slurm_partition=request.slurm.partition,
        slurm_account=request.slurm.account,
    )
    running: dict[Any, tuple[list[Job], int, int]] = {}
    count, folder = request.workers or _TASKS, request.folder
    memory = None if request.device.startswith("cuda") else request.memory

    def submit(share: list[Job], fruitless: int) -> None:
        own = [replace(job, machine=replace(job.machine, memory=memory)) for job in share]
        try:
            running[executor.submit(_in_turn, own, folder)] = share, len(share), fruitless
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the job: {first_line(error)}") from None

    def run(jobs: Sequence[Job]) -> Ended:
        for start in range(min(count, len(jobs))):
            submit(list(jobs[start::count]), 0)
        polls = itertools.count(1)
        while running:
            time.sleep(1)
            queued = _queued() if CLUSTER == "slurm" and next(polls) % _QUEUE_EVERY == 0 else None
            for task, (share, given, fruitless) in list(running.items()):
                is_gone = queued is not None and task.job_id not in queued
                has_ended = is_gone or task.paths.result_pickle.exists()
                while share and folder.outcome(share[0].name):
                    yield share.pop(0), ""
                if not has_ended:
                    continue
                del running[task]
                # A task that ran out of time after some jobs is not the next job's fault.
                fruitless = fruitless + 1 if len(share) == given else 0
                blamed = len(share) if fruitless == _MOST_FRUITLESS else min(fruitless, 1)
                for job in share[:blamed]:
                    yield job, f"Slurm task {task.job_id} ended before it did. See {logs}."
                if share[blamed:]:
                    submit(share[blamed:], fruitless)

    try:
        yield run, count
    finally:
        for task in running:
            task.cancel(check=False)


def _queued() -> list[str] | None:
    """submitit would ask sacct, which never answers on a cluster that keeps no accounts."""
    command = ["squeue", "--me", "--all", "--noheader", "--format=%i"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return answer.stdout.split() if answer.returncode == 0 else None


def _in_turn(jobs: Sequence[Job], folder: StudyFolder) -> None:
    for job in jobs:
        run_job(job, folder)
