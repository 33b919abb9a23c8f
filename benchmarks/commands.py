"""Each command on a small input and on one ten times its size, beside its floor.

A floor is what the command must decode, encode and pass through a model, each at its measured rate.
A step of training counts as three passes.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from huggingface_hub.constants import HF_HOME
from measuring import VIT_TI, seconds
from PIL import Image

import vicd
from vicd.data.photos import list_photos, read_photo
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine

CLIP = "timm/vit_base_patch32_clip_224.openai"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path, help="Imagenette's ten classes, with 100 photos each")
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


def encoded(photo):
    photo.save(content := io.BytesIO(), "PNG", compress_level=1)
    return content


sample, clip = (
    [read_photo(photos / path) for path in paths[:40]],
    vicd.load_model(CLIP, labels=["a", "b"]),
)
JPEG, ENCODE = each(read_photo, [photos / path for path in paths[:40]]), each(encoded, sample)
PNG = each(lambda content: Image.open(content).load(), list(map(encoded, sample)))
TI, DINO = (pass_seconds(vicd.load_model(name)) for name in (VIT_TI, "facebook/dinov2-small"))
tokenizer, texts = clip.text.load_tokenizer(), [c for r in records[:13] for c in r["caption"]]
CLIP_PASS, CAPTION = (
    pass_seconds(clip),
    each(lambda t: clip.text.embed(tokenizer, t), [texts]) / len(texts),
)


def timed(size, floor, *arguments):
    line, start = [sys.executable, "-m", "vicd", *map(str, arguments)], time.perf_counter()
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    taken = time.perf_counter() - start
    assert status == 0, line
    against = f"{floor:.1f} s | {taken / floor:.1f}" if floor else " | "
    cells = f"`{arguments[0]}`", size, f"{taken:.1f} s", against, f"{usage.ru_maxrss / 1e6:.1f} GB"
    print("", *cells, "", sep=" | ", flush=True)


def measure(scale):
    count, limit, model = 100 * scale, ("--limit", 10 * scale), ("--model", VIT_TI)
    size, pairs, circuit = f"{count} photos", f"pairs-{scale}", f"horn-{scale}.json"
    timed(size, count * (JPEG + DINO + 2 * ENCODE), "pairs", photos, *limit, "--out", pairs)
    attack = "--word", "orange", "--out", f"attacked-{scale}"
    timed(size, count * (JPEG + 4 * ENCODE), "attack", photos, *limit, *attack)
    timed(size, count * (PNG + TI), "predict", f"{pairs}/signal", *model)

    steps, search = 48 * scale, ("--target", "French horn", "--edges", 300, "--out", circuit)
    floor = 1.25 * steps * 4 * 3 * TI + (60 + 128 + 200) * 2 * (PNG + TI)
    timed(f"{steps} steps", floor, "discover", "pairs-10", *model, *search, "--steps", steps)
    floor = count * (2 * PNG + 3 * TI) + (count / 10 + 64) * 14 * TI / 2
    timed(f"{count} pairs", floor, "evaluate", circuit, pairs, "--all-pairs")
    steps, defence = 20 * scale, ("--out", f"defence-{scale}.safetensors")
    floor = steps * 16 * 3 * TI + 200 * (2 * PNG + 8 * TI)
    timed(f"{steps} steps", floor, "steer", circuit, "pairs-10", *defence, "--steps", steps)

    own = [r | {"image": str(path)} for r, path in zip(records, paths[: count // 2], strict=False)]
    Path("captions.json").write_text(json.dumps(own))
    floor = len(own) * (JPEG + CLIP_PASS + 10 * CAPTION)
    timed(f"{len(own)} images", floor, "retrieval", "captions.json", photos, "--model", CLIP)


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ |= {"XDG_CACHE_HOME": folder, "HF_HOME": HF_HOME}  # No caption is embedded yet.
    for scale in (10, 1):
        measure(scale)
    for arguments in (
        ["--help"],
        ["report", "horn-10.json"],
        ["export", "horn-10.json", "--out", "horn.graphml"],
        ["compare", "horn-1.json", "horn-10.json"],
    ):
        timed("", 0, *arguments)
