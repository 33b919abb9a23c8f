"""The time to embed ImageNet's prompts, scaled up from those of a few classes."""

import os
import tempfile
from functools import partial

import open_clip
from measuring import seconds

import vicd

TOWERS = {
    "CLIP B/32": (open_clip.create_model("ViT-B-32"), 25),
    "SigLIP B/16": ("google/siglip-base-patch16-224", 4),
}

for name, (source, count) in TOWERS.items():
    load = partial(vicd.load_model, source, labels=open_clip.IMAGENET_CLASSNAMES[:: 1000 // count])
    load(prompts="{}")
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        cold, cached = seconds(load), seconds(load)
    print(f"{name}: {(cold - cached) * 1000 / count / 60:.0f} minutes for 1,000 classes")
