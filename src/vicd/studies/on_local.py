"""Jobs in processes on this machine."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import loky
import torch

from vicd.engine.hardware import Hardware
from vicd.studies.backend import Ended, Request, Runner
from vicd.studies.job import Job
from vicd.studies.work import run_job


class _Worker:
    """One pool each, because a process that dies takes its whole pool with it."""

    def __init__(self, request: Request, device: str, memory: int | None) -> None:
        self._request, self._device, self._memory = request, device, memory
        self._pool: loky.ProcessPoolExecutor | None = None
        self._last: Future[None] = Future()

    def start(self, job: Job) -> Future[None]:
        if self._pool is None:
            threads = {"OMP_NUM_THREADS": str(self._request.threads)}
            self._pool = loky.ProcessPoolExecutor(1, env=threads)
        memory = job.machine.memory or self._memory
        job = replace(job, machine=replace(job.machine, device=self._device, memory=memory))
        self._last = self._pool.submit(run_job, job, self._request.folder)
        return self._last

    def stop(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=not self._last.done())
        self._pool = None


@contextmanager
def local(request: Request) -> Iterator[tuple[Runner, int]]:
    workers = _workers(request)
    try:
        yield partial(_run, workers), len(workers)
    finally:
        for worker in workers:
            worker.stop()


def _workers(request: Request) -> list[_Worker]:
    hardware = Hardware.choose(request.device)
    if hardware.device == torch.device("cuda"):
        cards = torch.cuda.device_count()
        return [
            _Worker(request, f"cuda:{n % cards}", None) for n in range(request.workers or cards)
        ]
    if hardware.device.type == "cuda":
        return [_Worker(request, request.device, None) for _ in range(request.workers or 1)]
    free, cores = int(0.85 * hardware.free_memory()), loky.cpu_count(only_physical_cores=True)
    cores = max(cores, min(loky.cpu_count(), 4))  # A small virtual machine's cores are threads.
    count = request.workers or max(1, min(cores // request.threads, free // request.memory))
    # Each would otherwise fill its caches from the same free memory.
    share = max(free // count, request.memory) if count > 1 else None
    return [_Worker(request, "cpu", share) for _ in range(count)]


def _run(workers: Sequence[_Worker], jobs: Sequence[Job]) -> Ended:
    waiting, idle = deque(jobs), list(reversed(workers))
    running: dict[Future[None], tuple[_Worker, Job]] = {}
    while waiting or running:
        while waiting and idle:
            worker, job = idle.pop(), waiting.popleft()
            running[worker.start(job)] = worker, job
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            worker, job = running.pop(future)
            if isinstance(error := future.exception(), loky.BrokenProcessPool):
                worker.stop()
            elif error:
                raise error
            idle.append(worker)
            yield job, "Its worker was killed, perhaps for lack of memory. Try fewer --workers."
