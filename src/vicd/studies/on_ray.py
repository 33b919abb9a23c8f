"""Jobs on a Ray cluster that is already running.

vicd starts none itself: a new head node asks cloud metadata addresses where it is running.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from itertools import islice

from vicd.core.errors import InputError, first_line
from vicd.studies.backend import Ended, Request, Runner, extra
from vicd.studies.job import Job
from vicd.studies.work import run_job

_MOST_IN_FLIGHT = 2000
_NOT_SHARED = "Its result is not here. Every node must see --out at the same path."


@contextmanager
def on_ray(request: Request) -> Iterator[tuple[Runner, int]]:
    ray = extra("ray", "ray")
    if connects := not ray.is_initialized():
        try:
            ray.init(address="auto", log_to_driver=False, logging_level="error")
        except ConnectionError:
            raise InputError(
                "--on ray found no cluster. Start one with `ray start --head`, or set RAY_ADDRESS."
            ) from None
    cluster = ray.cluster_resources()
    gpus = int(request.device != "cpu" and "GPU" in cluster)
    # Ray runs a task again if its worker or its node dies, and the search then resumes.
    task = ray.remote(num_cpus=request.threads, num_gpus=gpus, max_calls=0, max_retries=3)(run_job)
    slots = int(cluster["GPU"] if gpus else cluster.get("CPU", 0) // request.threads)

    def run(jobs: Sequence[Job]) -> Ended:
        waiting, running = iter(jobs), dict[Future[None], Job]()
        while True:
            for job in islice(waiting, (request.workers or _MOST_IN_FLIGHT) - len(running)):
                running[task.remote(job, request.folder).future()] = job
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                error = future.exception()
                reason = first_line(getattr(error, "cause", error)) if error else _NOT_SHARED
                yield running.pop(future), reason

    try:
        yield run, request.workers or max(slots, 1)
    finally:
        if connects:
            ray.shutdown()
