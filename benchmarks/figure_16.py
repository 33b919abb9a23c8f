"""The paper's Fig. 16: sequential pruning with the logit and KL criteria, 15 thresholds each."""

from functools import partial

import numpy as np
from comparing import Bench, arguments
from plotting import panels, save

# The paper's ranges for ViT-B, but ViT-Ti's logit circuits only fail past 0.1.
THRESHOLDS = {"logit": np.geomspace(5e-3, 3e-1, 15), "kl": np.geomspace(5e-8, 2e-1, 15)}

parser = arguments(__doc__)
parser.add_argument("--target", default="garbage truck")
parser.add_argument("--samples", type=int, default=128)
options = parser.parse_args()
bench, target = Bench(options), options.target

figure, (row,) = panels([target], 0.018)
for criterion, thresholds in THRESHOLDS.items():
    settings = {"criterion": criterion, "samples": options.samples}
    masks = [
        bench.circuit(f"{criterion} {threshold:.2g}", target, threshold=threshold, **settings).mask
        for threshold in thresholds
    ]
    points = bench.kept(f"{criterion}, {target}", partial(bench.measure, target, masks, 72))
    points = sorted((p for p in points if p["edges"]), key=lambda point: point["edges"])
    shares = [point["edges"] / bench.graph.total_edges for point in points]
    for key, axes in row.items():
        axes.plot(shares, [point[key] for point in points], ".-", label=criterion)
    print(criterion, *(f"{point['edges']}: {point['accuracy']:.0%}" for point in points), sep="  ")
save(figure, options.out / "figure-16.png")
