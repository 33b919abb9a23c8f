"""One search: its time in passes, its peak memory and its test figures."""

import argparse
import logging
from pathlib import Path

from measuring import MODELS, figures, pass_seconds, peak_gigabytes, timed_discover

import vicd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pairs", type=Path)
parser.add_argument("model", choices=MODELS)
parser.add_argument("--target", default="garbage truck")
parser.add_argument("--method")
parser.add_argument("--threshold", type=float)
parser.add_argument("--samples", type=int, default=128)
parser.add_argument("--exact", action="store_true")
parser.add_argument("--memory")
parser.add_argument("--out", type=Path)
options = vars(parser.parse_args())
logging.getLogger("vicd").addHandler(logging.StreamHandler())
logging.getLogger("vicd").setLevel(logging.INFO)

model, pairs = vicd.load_model(MODELS[options.pop("model")]), options.pop("pairs")
circuit, taken = timed_discover(model, pairs, **options)
peak, one_pass, graph = peak_gigabytes(), pass_seconds(model, circuit, pairs), model.card.graph

# The plain search reruns the model from the receiver's block for each edge.
plain = sum(graph.upstream(r) * (graph.layers - r // 2) for r in range(graph.logits)) / graph.layers
passes = taken["search"] / one_pass
print(circuit.evaluation.headline())
print(figures(circuit.evaluation))
print(f"{sum(used.split == 'mining' for used in circuit.used)} pairs, peak {peak:.2f} GB")
print(f"search {taken['search']:.1f} s, pass {one_pass:.2f} s: {passes:.1f} passes")
print(
    f"choosing pairs {taken['choosing']:.1f} s: {sum(taken.values()) / one_pass:.1f} passes in all"
)
print(f"{plain / passes:.1f}× faster than the plain search's {plain:.0f} passes")
