"""Peak memory of a ViT-B search on ten times the usual pairs, made by repeating them."""

import argparse
import signal
from itertools import cycle, islice
from pathlib import Path

from measuring import VIT_B, peak_gigabytes

import vicd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pairs", type=Path)
parser.add_argument("--target", default="garbage truck")
parser.add_argument("--samples", type=int, default=1280)
parser.add_argument("--memory", default="6GB")
parser.add_argument("--seconds", type=int, default=0, help="stop the search after this long")
options = parser.parse_args()

model = vicd.load_model(VIT_B)
index = model.labels.index(options.target)
own = [pair for pair in vicd.load_pairs(options.pairs) if model.labels.index(pair.label) == index]
repeated = islice(cycle(own), 3 * options.samples)
pairs = [(pair.signal, pair.baseline, index, pair.split) for pair in repeated]

signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.alarm(options.seconds)
try:
    # An exact search runs every pair through the cache from its first test on.
    vicd.discover(
        model,
        pairs,
        index,
        threshold=0.0715,
        exact=True,
        samples=options.samples,
        memory=options.memory,
        device="cpu",
    )
except KeyboardInterrupt:
    print(f"stopped after {options.seconds} s")
print(f"peak {peak_gigabytes():.2f} GB with --memory {options.memory}")
