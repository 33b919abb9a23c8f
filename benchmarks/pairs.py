"""Making pairs: the speed, the masks, and how often ViT-B still sees the class in a baseline."""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from measuring import VIT_B
from PIL import Image

import vicd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path, help="one folder per ImageNet class")
parser.add_argument("--out", type=Path, help="keep the pairs in this new folder")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
    start = time.perf_counter()
    summary = vicd.make_pairs(options.photos, options.out or scratch, device="cpu")
    taken, photos = time.perf_counter() - start, summary.made + sum(summary.skipped.values())
    print(
        f"{photos} photos, {photos / taken:.1f} a second with start-up; skipped {summary.skipped}"
    )

    model, given_away, coverage = vicd.load_model(VIT_B), defaultdict(list), []
    for pair in vicd.load_pairs(summary.folder):
        signal, baseline = pair.images()
        mask = np.asarray(Image.open(summary.folder / "masks" / f"{pair.name}.png"))
        assert (np.asarray(signal)[~mask] == np.asarray(baseline)[~mask]).all()
        coverage.append(mask.mean())
        index = model.labels.index(pair.label)
        given_away[index].append(int(model.vit(model.pixels(baseline)[None]).argmax()) == index)

rates = {model.labels.name(index): np.mean(hits) for index, hits in given_away.items()}
print(f"masks cover {np.mean(coverage):.0%} of the frame on average")
print(f"ViT-B gives the right class for {np.mean(list(rates.values())):.1%} of baselines")
print(", ".join(f"{name} {rate:.0%}" for name, rate in list(rates.items())[:10]))
