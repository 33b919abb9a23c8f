"""The default circuit beside sequential pruning's, for each class, on held-out photos."""

from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from comparing import CLASSES, Bench, arguments

import vicd

VIT_B_THRESHOLDS = {"garbage truck": 0.0715, "English springer": 0.0572, "French horn": 0.0348}
"""From the paper's Table 4."""

parser = arguments(__doc__)
parser.add_argument("unseen", type=Path, help="pairs of classes that are in neither folder")
parser.add_argument("--targets", nargs="+")
parser.add_argument("--baseline-samples", type=int, default=128)
parser.add_argument("--others", type=int, default=180, help="pairs for each false fire")
options = parser.parse_args()
bench, unseen = Bench(options), vicd.load_pairs(options.unseen)
METHODS, KEYS = (
    ("learned", "sequential"),
    ("edges", "agreement", "accuracy", "false_fire", "unseen"),
)


def measure(target):
    threshold = VIT_B_THRESHOLDS[target] if options.model == "vit-b" else None
    search = {"method": "sequential", "threshold": threshold, "samples": options.baseline_samples}
    circuits = bench.circuit("learned", target), bench.circuit("sequential", target, **search)
    masks = [circuit.mask for circuit in circuits]
    points = bench.measure(target, masks, options.others)
    known = {bench.model.labels.index(label) for label in bench.pairs.classes}
    strangers = tuple(pair for pair in unseen if bench.model.labels.index(pair.label) not in known)
    selector = bench.selector(target, replace(unseen, items=strangers + bench.held_out.items))
    cases = selector.select("Unseen classes", islice(strangers, options.others)).cases
    said = selector.patched(cases, masks).argmax(dim=2)
    fired = np.mean(said.numpy() == selector.targets[0], axis=1).tolist()
    return [point | {"unseen": rate} for point, rate in zip(points, fired, strict=True)]


def line(name, by_method):
    cells = (
        " / ".join(f"{value:{style}}" for value in values)
        for values, style in zip(by_method.T, (".0f", ".2f", ".0%", ".0%", ".0%"), strict=True)
    )
    print("", name, *cells, "", sep=" | ", flush=True)


print("Each cell is", " / ".join(METHODS), "for", ", ".join(KEYS))
table = []
for target in options.targets or (VIT_B_THRESHOLDS if options.model == "vit-b" else CLASSES):
    points = bench.kept(f"defaults/{target}", partial(measure, target))
    table.append(np.array([[point[key] for key in KEYS] for point in points]))
    line(target, table[-1])
line("**median**", np.median(table, axis=0))
