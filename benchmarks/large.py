"""The default method on ViT-L/14's shape, with random weights and a probe, in limited memory."""

import argparse
import logging
import time
from dataclasses import replace

import timm
import torch
from measuring import peak_gigabytes

import vicd

CLASSES = ("n03417042", "n03888257")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pairs")
parser.add_argument("--memory", default="16GB")
parser.add_argument("--limit", type=int, help="pairs of each of the two classes")
parser.add_argument("--edges", type=int)
parser.add_argument("--steps", type=int)
options = vars(parser.parse_args())
logging.getLogger("vicd").addHandler(logging.StreamHandler())
logging.getLogger("vicd").setLevel(logging.INFO)

torch.manual_seed(0)
model = vicd.load_model(timm.create_model("vit_large_patch14_clip_224", num_classes=0))
pairs = vicd.load_pairs(options.pop("pairs"))
limit = options.pop("limit")
by_class = ([pair for pair in pairs if pair.label == label][:limit] for label in CLASSES)
pairs = replace(pairs, items=tuple(pair for own in by_class for pair in own))
start = time.perf_counter()
circuit = vicd.discover(model, pairs, CLASSES[0], **options)
print(circuit, f"{time.perf_counter() - start:.0f} s, peak {peak_gigabytes():.1f} GB")
