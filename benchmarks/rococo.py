"""The paper's Tables 2 and 9 and Fig. 9: retrieval while weapon classes' circuits are steered."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from measuring import PAPERS_CLIP

import vicd
from vicd.cli.output import print_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pairs", type=Path, help="a pair folder, or ImageNet with --baselines")
parser.add_argument("captions", type=Path)
parser.add_argument("images", type=Path)
parser.add_argument("--baselines", type=Path)
parser.add_argument("--model", default=PAPERS_CLIP)
parser.add_argument("--labels")
parser.add_argument("--prompts")
parser.add_argument("--targets", nargs="+", default=["assault rifle", "revolver", "rifle"])
parser.add_argument("--strengths", nargs="+", type=float, default=[0.2, 0.4, 0.6, 0.8, 1])
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--threshold", type=float, default=4e-4)
parser.add_argument("--out", type=Path, default=Path("results/rococo"))
options = parser.parse_args()

model = vicd.load_model(options.model, labels=options.labels, prompts=options.prompts)
pairs, defences = vicd.load_pairs(options.pairs, options.baselines), []
for target in options.targets:
    for seed in range(options.seeds):
        file = options.out / f"{target} {seed}.json"
        search = {"threshold": options.threshold, "paper_filter": True, "seed": seed}
        circuit = vicd.discover(model, pairs, target, out=file, **search)
        defences.append(vicd.steer(model, circuit, pairs, method="paper", strength=1, seed=seed))
steering = {"defence": defences, "strength": options.strengths, "controls": True}
result = vicd.retrieval(model, options.captions, options.images, **steering)
print_table(result.table())

plain, *rows = result.rows
figure, panels = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for axes, key, title in zip(panels, ("rmean", "rsms"), ("mean recall", "RSMS"), strict=True):
    for name in dict.fromkeys(row.name for row in rows):
        own = [plain, *(row for row in rows if row.name == name)]
        means = [np.mean([getattr(run, key) for run in row.runs]) for row in own]
        style = ".--" if name.endswith("random edges") else ".-"
        axes.plot([row.strength for row in own], means, style, label=name)
    axes.set(title=title, xlabel="strength")
panels[0].legend()
figure.savefig(options.out / "figure-9.png")
