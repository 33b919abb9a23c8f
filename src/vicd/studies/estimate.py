"""About how long jobs take, and how much memory."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import torch

from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.models.model import Model
from vicd.studies.inputs import Checkpoint
from vicd.studies.job import Job

# In forward passes of one photo, from runs on ViT-Ti, ViT-B and CLIP.
_PASSES = {"attack": 1500, "unions": 400, "consensus": 1500, "test": 1500, "retrieval": 200_000}
_TESTING, _STEERING, _CONTROLS = 2000, 13_000, 60_000


def worker_memory(model: Model) -> int:
    parameters = sum(parameter.numel() for parameter in model.vit.parameters())
    return 2_500_000_000 + 40 * parameters


def seconds_for(
    jobs: Sequence[Job], finished: Mapping[Job, float], models: Mapping[Checkpoint, Model]
) -> float:
    """On one worker. Finished jobs of the same sort are a better guide than counted passes."""
    rates = defaultdict(list)
    for job, seconds in finished.items():
        rates[_sort(job)].append(seconds / _passes(job, models[job.checkpoint]))
    rate = {sort: fmean(own) for sort, own in rates.items()}
    unknown = {job.checkpoint: job for job in jobs if _sort(job) not in rate}
    timed = {
        checkpoint: _pass_seconds(job, models[checkpoint]) for checkpoint, job in unknown.items()
    }
    return sum(
        _passes(job, models[job.checkpoint]) * (rate.get(_sort(job)) or timed[job.checkpoint])
        for job in jobs
    )


def _sort(job: Job) -> tuple[object, ...]:
    return job.kind, job.checkpoint.name, job.settings.get("method")


def _passes(job: Job, model: Model) -> float:
    if job.kind == "discover":
        return _TESTING + _search_passes(job.options["search"], model.card.graph.total_edges)
    if job.kind == "steer":
        return _STEERING + _CONTROLS * job.options["steering"]["controls"]
    return _PASSES[job.kind]


def _search_passes(search: Mapping[str, Any], edges: int) -> float:
    samples, steps, sizes = search["samples"], search["steps"], search["retain"] is not None
    if search["method"] == "learned":
        return 27 * (steps or 400) + 2500 * sizes + edges * (samples if search["exact"] else 3)
    if search["method"] == "sequential":
        sweep = edges * (samples / 5 if search["exact"] else math.sqrt(samples) / 1.8)
        return sweep * (2.5 if search["threshold"] is None else 1)
    integrated = {"eap": 1, "eap-ig": steps or 5}.get(search["method"], 0)
    return samples * (4 + 3 * integrated) + 1500 * sizes


@torch.no_grad()
def _pass_seconds(job: Job, model: Model) -> float:
    engine = Engine(model.vit, Hardware.choose(job.machine.device, job.machine.precision))
    pixels, threads = torch.zeros(4, *model.vit.input_shape), torch.get_num_threads()
    torch.set_num_threads(job.machine.threads)
    try:
        engine.forward(pixels).cpu()
        start = time.perf_counter()
        engine.forward(pixels).cpu()
        return (time.perf_counter() - start) / len(pixels)
    finally:
        torch.set_num_threads(threads)
