"""What the benchmarks share: the unit of time, and a timed run of `discover`."""

import resource
import sys
import time
from dataclasses import replace
from unittest.mock import patch

import torch

import vicd
from vicd.api.splits import choose_splits
from vicd.discovery import METHODS
from vicd.models.checkpoints import read_checkpoint

VIT_TI = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
VIT_B = "google/vit-base-patch16-224"
MODELS = {"vit-ti": VIT_TI, "vit-b": VIT_B}


def seconds(work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def timed_discover(*arguments, **options):
    """The circuit, and the seconds spent choosing pairs and searching. Testing is left out."""
    taken = {}

    def timed(name, work):
        def run(*arguments):
            start = time.perf_counter()
            result = work(*arguments)
            taken[name] = time.perf_counter() - start
            return result

        return run

    methods = {name: replace(way, find=timed("search", way.find)) for name, way in METHODS.items()}
    choosing = timed("choosing", choose_splits)
    with patch.dict(METHODS, methods), patch("vicd.api.discover.choose_splits", choosing):
        return vicd.discover(*arguments, device="cpu", **options), taken


@torch.no_grad()
def pass_seconds(model, circuit, pairs) -> float:
    """The source library's fp32 forward over the mining photos, at its fastest."""
    source = read_checkpoint(model.card.name).eval()
    mined = {used.pair for used in circuit.used if used.split == "mining"}
    photos = [pair.images()[0] for pair in vicd.load_pairs(pairs) if pair.name in mined]
    pixels = torch.stack([model.pixels(photo) for photo in photos])
    source(pixels[:8])
    return min(seconds(lambda s=size: [source(x) for x in pixels.split(s)]) for size in (8, 32))


def figures(evaluation) -> str:
    return "; ".join(
        f"{row.name} {row.value} ({row.pairs}, {row.interval})" for row in evaluation.table()
    )
