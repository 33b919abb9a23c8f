"""Each command on a small input and on one ten times its size, beside its floor.

A floor is what the command must decode, encode and pass through a model, each at its measured rate.
A step of training counts as three passes. A command is one call of a public function, whose own
time is the command's less its imports.
"""

import argparse
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub.constants import HF_HOME
from measuring import VIT_TI, seconds
from PIL import Image

import vicd
from vicd.data.photos import list_photos, read_photo
from vicd.data.stamps import encoded
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine

CLIP, DINOV2 = "timm/vit_base_patch32_clip_224.openai", "facebook/dinov2-small"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path, help="Imagenette's ten classes, with 50 photos each")
parser.add_argument("captions", type=Path, help="RoCOCO's danger.json")
options = parser.parse_args()
photos, records = options.photos.resolve(), json.loads(options.captions.read_bytes())
paths = list_photos(photos)
torch.set_grad_enabled(False)


def each(work, items):
    work(items[0])
    return seconds(lambda: list(map(work, items))) / len(items)


def pass_seconds(model):
    engine = Engine(model.vit, Hardware.choose())
    return each(engine.forward, [torch.zeros(8, *model.vit.input_shape)] * 6) / 8


sample, clip = (
    [read_photo(photos / path) for path in paths[:40]],
    vicd.load_model(CLIP, labels=["a", "b"]),
)
JPEG, ENCODE = each(read_photo, [photos / path for path in paths[:40]]), each(encoded, sample)
PNG = each(lambda png: Image.open(io.BytesIO(png)).load(), list(map(encoded, sample)))
TI, DINO = (pass_seconds(vicd.load_model(name)) for name in (VIT_TI, DINOV2))
tokenizer, texts = clip.text.load_tokenizer(), [c for r in records[:13] for c in r["caption"]]
CLIP_PASS, CAPTION = (
    pass_seconds(clip),
    each(lambda t: clip.text.embed(tokenizer, t), [texts]) / len(texts),
)


def row(name, size, taken, imports, floor, gigabytes):
    against = (f"{floor:.1f}", f"{(taken - imports) / floor:.1f}") if floor else ("", "")
    peak = f"{gigabytes:.2f}" if gigabytes else ""
    cells = f"`{name}`", size, f"{taken:.2f}", f"{imports:.1f}", *against, peak
    print("", *cells, "", sep=" | ", flush=True)


# A child of this process would inherit its peak memory, so a small one starts each command.
LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
"""


def timed(size, floor, *arguments):
    line = [sys.executable, "-X", "importtime", "-m", "vicd", *map(str, arguments)]
    ended = subprocess.run([sys.executable, "-c", LAUNCH, *line], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-1000:]
    taken, gigabytes = map(float, ended.stdout.split())
    imports = sum(map(int, re.findall(r"import time: +(\d+)", ended.stderr))) / 1e6
    row(arguments[0], size, taken, imports, floor, gigabytes)


def measure(scale):
    count, limit, model = 50 * scale, ("--limit", 5 * scale), ("--model", VIT_TI)
    size, pairs, circuit = f"{count} photos", f"pairs-{scale}", f"horn-{scale}.json"
    timed(size, count * (JPEG + DINO + 2 * ENCODE), "pairs", photos, *limit, "--out", pairs)
    attack = "--word", "orange", "--out", f"attacked-{scale}"
    timed(size, count * (JPEG + 3 * ENCODE), "attack", photos, *limit, *attack)
    timed(size, count * (PNG + TI), "predict", f"{pairs}/signal", *model)

    # Of the 500 pairs, a search reads about 260 and a defence about 430.
    steps, search = 16 * scale, ("--target", "French horn", "--edges", 300, "--out", circuit)
    floor = 1.25 * steps * 4 * 3 * TI + 260 * 2 * (PNG + TI)
    timed(f"{steps} steps", floor, "discover", "pairs-10", *model, *search, "--steps", steps)
    timed(f"{count} pairs", count * (2 * PNG + 3 * TI), "evaluate", circuit, pairs, "--all-pairs")
    steps, defence = 5 * scale, ("--out", f"defence-{scale}.safetensors")
    floor = steps * 16 * 3 * TI + 430 * (PNG + TI)
    timed(f"{steps} steps", floor, "steer", circuit, "pairs-10", *defence, "--steps", steps)

    own = [r | {"image": str(path)} for r, path in zip(records, paths[: count // 5], strict=False)]
    Path("captions.json").write_text(json.dumps(own))
    floor = len(own) * (JPEG + CLIP_PASS + 10 * CAPTION)
    timed(f"{len(own)} images", floor, "retrieval", "captions.json", photos, "--model", CLIP)


def called(size, floor, function, *arguments):
    taken = seconds(lambda: function(*arguments))
    row(f"vicd.{function.__name__}", size, taken, 0, floor, None)


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ |= {"XDG_CACHE_HOME": folder, "HF_HOME": HF_HOME}  # No caption is embedded yet.
    print("| command | size | seconds | of which imports | floor | ratio | GB |")
    for scale in (10, 1):
        measure(scale)
    for arguments in (
        ["--help"],
        ["report", "horn-10.json"],
        ["export", "horn-10.json", "--out", "horn.graphml"],
        ["compare", "horn-1.json", "horn-10.json"],
    ):
        timed("", 0, *arguments)
    called("ViT-Ti", 0, vicd.load_model, VIT_TI)
    called("500 pairs", 0, vicd.load_pairs, "pairs-10")
    called("", 0, vicd.load_circuit, "horn-10.json")
    called("", 0, vicd.load_defence, "defence-10.safetensors")
    called("", 0, vicd.apply, None, "defence-10.safetensors")
    called("2 circuits", 0, vicd.consensus, ["horn-1.json", "horn-10.json"])
    called("50 pairs", 60 * (PNG + DINO), vicd.fit_probe, DINOV2, "pairs-1")
