"""The paper's Fig. 4, with agreement and false fire: every method at every size."""

import json
from functools import partial

import numpy as np
from comparing import CLASSES, Bench, arguments
from plotting import panels, save

SHARES = (0.02, 0.05, 0.1, 0.14, 0.2, 0.35, 0.5, 0.7, 0.85)
METHODS = {
    "learned": ({}, "#c8102e"),
    "sequential": ({"method": "sequential"}, "#1c2330"),
    "eap": ({"method": "eap"}, "#e0a100"),
    "eap-ig 3": ({"method": "eap-ig", "steps": 3}, "#9cc3ec"),
    "eap-ig 5": ({"method": "eap-ig", "steps": 5}, "#5595d8"),
    "eap-ig 10": ({"method": "eap-ig", "steps": 10}, "#134f92"),
    "random": ({"method": "random"}, "#a4abb8"),
}
VIT_B_THRESHOLDS = {"garbage truck": 0.0715, "English springer": 0.0572, "French horn": 0.0348}
"""From the paper's Table 4."""


def circuit_of(bench, options, target, method):
    settings = dict(METHODS[method][0])
    if method != "learned":
        settings["samples"] = options.baseline_samples
    if method == "sequential" and options.model == "vit-b":
        settings["threshold"] = VIT_B_THRESHOLDS[target]
    elif method not in ("learned", "sequential"):
        settings["edges"] = bench.graph.total_edges // 2  # Only the order is used.
    return bench.circuit(method, target, **settings)


def curve(bench, circuit, target, others):
    sizes = [int(share * bench.graph.total_edges) for share in SHARES]
    return bench.measure(target, [circuit.resized(size).mask for size in sizes], others)


def size_at(points, accuracy, total):
    """Where a curve first reaches this accuracy, between its points on a log scale."""
    sizes = [max(point["edges"], 1) for point in points] + [total]
    reached = np.maximum.accumulate([point["accuracy"] for point in points] + [1])
    after = int(np.searchsorted(reached, accuracy))
    between = slice(max(after - 1, 0), after + 1)
    return float(np.exp(np.interp(accuracy, reached[between], np.log(sizes[between]))))


def draw(out):
    """Every model whose curves are in the folder."""
    files = {"ViT-B": out / "vit-b" / "figure 4.json", "ViT-Ti": out / "vit-ti" / "figure 4.json"}
    stored = {name: json.loads(path.read_bytes()) for name, path in files.items() if path.exists()}
    titles = [f"{name}, {len(curves['learned'])} classes" for name, curves in stored.items()]
    figure, rows = panels(titles, 0.018)
    for curves, row in zip(stored.values(), rows, strict=True):
        for key, axes in row.items():
            for method, (_, colour) in METHODS.items():
                means = np.mean([[p[key] for p in points] for points in curves[method]], axis=0)
                style = {"lw": 2.4, "zorder": 3} if method == "learned" else {"lw": 1.4}
                whole = float(key != "false_fire")
                axes.plot([*SHARES, 1], [*means, whole], ".-", color=colour, label=method, **style)
    save(figure, out / "figure-4.png")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--targets", nargs="+")
    parser.add_argument("--baseline-samples", type=int, default=128)
    parser.add_argument("--others", type=int, default=36, help="pairs for each point's false fire")
    options = parser.parse_args()
    bench, curves = Bench(options), {method: [] for method in METHODS}
    for target in options.targets or (VIT_B_THRESHOLDS if options.model == "vit-b" else CLASSES):
        for method in METHODS:
            circuit = circuit_of(bench, options, target, method)
            measure = partial(curve, bench, circuit, target, options.others)
            curves[method].append(bench.kept(f"curves/{target}, {method}", measure))
    (bench.folder / "figure 4.json").write_text(json.dumps(curves))
    for method, by_class in curves.items():
        sizes = [round(size_at(points, 0.9, bench.graph.total_edges)) for points in by_class]
        print(f"{method}: 90% accuracy at a median of {np.median(sizes):.0f} edges {sizes}")
    draw(options.out)
