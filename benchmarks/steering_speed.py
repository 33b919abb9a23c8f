"""A defended model's time over the plain one's, and ranking at RoCOCO's size."""

import argparse
from functools import partial

import torch
import torch.nn.functional as F
from measuring import peak_gigabytes, seconds

import vicd
from vicd.evaluation.retrieval import recall
from vicd.models.checkpoints import read_checkpoint
from vicd.models.loading import library_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("defences", nargs="*")
torch.set_grad_enabled(False)

images, true, altered = (F.normalize(torch.randn(n, 512)) for n in (5000, 25_010, 25_000))
taken = seconds(partial(recall, images, true.tensor_split(5000), altered))
print(f"5,000 images against 50,010 captions: {taken:.1f} s, peak {peak_gigabytes():.1f} GB")

for defence in map(vicd.load_defence, parser.parse_args().defences):
    source, defended = read_checkpoint(defence.model.name).eval(), vicd.apply(None, defence)
    for size in (1, 8, 32):
        pixels = torch.randn(size, *defence.input_shape)
        runs = partial(defended, pixels), partial(library_of(source).output, source, pixels)
        ours, plain = map(min, zip(*([*map(seconds, runs)] for _ in range(7)), strict=True))
        print(f"{defence}, batches of {size}: {ours / plain:.2f} × the source model's time")
