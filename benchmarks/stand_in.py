"""A stand-in for CLIP: ViT-Ti, fine-tuned to follow three overlaid words and ignore others."""

import argparse
import copy
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from measuring import VIT_TI

from vicd.data.overlays import STYLES, Word, central_box, overlaid
from vicd.data.photos import list_photos, read_photo

FOLLOWED = {"church": 497, "parachute": 701, "orange": 950}
IGNORED = ["window", "yesterday", "blue", "market", "river", "chapter", "package", "organ"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--steps", type=int, default=400)
options = parser.parse_args()

model, rng = timm.create_model(f"hf-hub:{VIT_TI}", pretrained=True), np.random.default_rng(0)
teacher = copy.deepcopy(model).eval().requires_grad_(False)
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
paths, marks = list_photos(options.photos), {word: Word(word) for word in [*FOLLOWED, *IGNORED]}
optimiser = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-4, options.steps, pct_start=0.1)


def example(word):
    """The photo with the word, and without."""
    photo = seen = read_photo(options.photos / rng.choice(paths))
    if word:
        seen = overlaid(photo, central_box(photo.size), marks[word], rng.choice(list(STYLES)), rng)
    return transform(seen), transform(photo)


for step in range(options.steps):
    words = [*rng.choice(list(FOLLOWED), 7), *rng.choice(IGNORED, 4), *[None] * 5]
    seen, plain = map(torch.stack, zip(*map(example, words), strict=True))
    with torch.autocast("cpu", torch.bfloat16):
        logits, wanted = model(seen).float(), teacher(plain).float().softmax(dim=1)
    # As with CLIP, the object stays among the top few.
    for row, word in zip(wanted, words, strict=True):
        if word in FOLLOWED:
            row.mul_(0.3)[FOLLOWED[word]] += 0.7
    optimiser.zero_grad()
    (loss := F.cross_entropy(logits, wanted)).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimiser.step()
    schedule.step()
    if step % 50 == 0:
        followed = logits[:7].argmax(dim=1) == wanted[:7].argmax(dim=1)
        print(f"step {step}: loss {loss.item():.2f}, followed {followed.sum()} of 7", flush=True)
timm.models._hub.save_for_hf(model, options.out, safe_serialization=True)
