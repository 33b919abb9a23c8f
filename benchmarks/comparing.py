"""Finding circuits on one folder and measuring them on another. Finished work is kept on disk."""

import argparse
import json
import logging
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import torch
from measuring import MODELS, timed_discover

import vicd
from vicd.core.files import write_atomically
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.curves import points
from vicd.evaluation.selection import Selector

TUNED_ON = ["garbage truck", "English springer", "church", "parachute"]
CLASSES = [
    *TUNED_ON,
    "tench",
    "cassette player",
    "chain saw",
    "French horn",
    "gas pump",
    "golf ball",
]


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("held_out", type=Path)
    parser.add_argument("--model", choices=MODELS, default="vit-ti")
    parser.add_argument("--out", type=Path, default=Path("results"), help="a rerun goes on here")
    return parser


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        logging.getLogger("vicd").addHandler(logging.StreamHandler())
        logging.getLogger("vicd").setLevel(logging.INFO)
        torch.set_grad_enabled(False)
        self.model, self.folder = (
            vicd.load_model(MODELS[options.model]),
            options.out / options.model,
        )
        self.pairs, self.held_out = (
            vicd.load_pairs(options.pairs),
            vicd.load_pairs(options.held_out),
        )
        self.engine = Engine(self.model.vit, Hardware.choose())
        self.graph, self.cases = self.engine.graph, cache(self._cases)

    def kept(self, name: str, measure):
        path = self.folder / f"{name}.json"
        if not path.exists():
            write_atomically(path, json.dumps(measure()).encode())
        return json.loads(path.read_bytes())

    def circuit(self, name: str, target: str, pairs=None, **options) -> vicd.Circuit:
        path = self.folder / "circuits" / f"{target}, {name}.json"
        if not path.exists():
            # The figures come from the held-out folder, so a token test here will do.
            pairs = pairs or self.pairs
            own = self.selector(target, pairs).candidates("test")
            items = (*(pair for pair in pairs if pair.split != "test"), *islice(own, 8))
            circuit, taken = timed_discover(
                self.model, replace(pairs, items=items), target, out=path, **options
            )
            print(
                f"{target}, {name}: {len(circuit)} edges, {sum(taken.values()):.0f} s", flush=True
            )
        return vicd.load_circuit(path)

    def selector(self, target: str, pairs) -> Selector:
        return Selector(self.model, self.engine, pairs, [self.model.labels.index(target)], False)

    def measure(self, target: str, masks, others: int) -> list[dict]:
        """On all the target's usable held-out pairs, and on so many of the other classes'."""
        own, negatives = self.cases(target, True, None), self.cases(target, False, others)
        selector = self.selector(target, self.held_out)
        return [point.model_dump() for point in points(selector, masks, own, negatives)]

    def _cases(self, target: str, of_targets: bool, limit: int | None):
        selector = self.selector(target, self.held_out)
        candidates = islice(selector.candidates(None, of_targets=of_targets), limit)
        return selector.select("Choosing held-out pairs", candidates).cases
