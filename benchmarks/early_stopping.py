"""On ViT-Ti: the default search against --exact, and the cost of searching for the threshold."""

import argparse
from pathlib import Path

from measuring import VIT_TI, pass_seconds, timed_discover

import vicd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pairs", type=Path)
parser.add_argument("held_out", type=Path, help="pairs from other photos, all used for testing")
parser.add_argument("--targets", nargs="+", default=["French horn", "chain saw", "parachute"])
parser.add_argument("--threshold", type=float, default=0.12)
options = parser.parse_args()

model = vicd.load_model(VIT_TI)
for target in options.targets:
    index = model.labels.index(target)
    # False fire is not compared here, so the other classes need not be run.
    own, held_out = (
        [
            (pair.signal, pair.baseline, index, pair.split)
            for pair in vicd.load_pairs(folder)
            if model.labels.index(pair.label) == index
        ]
        for folder in (options.pairs, options.held_out)
    )
    runs = {
        "exact": timed_discover(model, own, index, threshold=options.threshold, exact=True),
        "default": timed_discover(model, own, index, threshold=options.threshold),
        "threshold search": timed_discover(model, own, index, method="sequential"),
    }
    one_pass = pass_seconds(model, runs["exact"][0], own)
    mined = len(runs["exact"][0].used)
    for name, (circuit, taken) in runs.items():
        accuracy = vicd.evaluate(model, circuit, held_out, all_pairs=True).figures["accuracy"]
        print(
            f"{target}, {mined} pairs, {name}: {len(circuit)} edges, "
            f"accuracy {accuracy.value:.1%} ({accuracy.hits}/{accuracy.count}), "
            f"{taken['search'] / one_pass:.1f} passes of {one_pass:.2f} s, "
            f"{taken['search'] / runs['default'][1]['search']:.2f}× the default",
            flush=True,
        )
