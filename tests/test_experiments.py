"""The paper's CLIP experiments, from end to end on a tiny CLIP."""

import json
import runpy
import sys
from collections import Counter
from pathlib import Path

import families
import numpy as np
import pytest
import tiny
from PIL import Image

import vicd

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def experiment(tmp_path, monkeypatch, capsys):
    families.in_open_clip(tmp_path / "clip")
    (tmp_path / "labels.txt").write_text("\n".join(families.NAMES))
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.chdir(tmp_path)

    def run(script, *arguments):
        model = ["--model", "clip", "--labels", "labels.txt", "--prompts", families.TEMPLATE]
        monkeypatch.setattr(sys, "argv", [script, *model, "--out", "out", *arguments])
        runpy.run_path(str(BENCHMARKS / script))
        return capsys.readouterr().out

    return run


def said(photos):
    options = {"labels": families.NAMES, "prompts": families.TEMPLATE}
    return [found.label for found in vicd.predict("clip", photos, **options)]


def tinted(count):
    rng = np.random.default_rng(0)
    return [Image.new("RGB", (40, 32), tuple(rng.integers(0, 256, 3))) for _ in range(count)]


def test_the_typographic_experiment(experiment):
    photos = tinted(150)
    for number, (photo, label) in enumerate(zip(photos, said(photos), strict=True)):
        Path("photos", label).mkdir(parents=True, exist_ok=True)
        photo.save(Path("photos", label, f"{number}.png"))
    # A random model reads no words, so the word aims at wherever a bezel pushes it.
    vicd.attack("photos", "trial", "word", style="bezel")
    pairs = [pair for pair in vicd.load_pairs("trial") if not pair.is_decoy]
    tops = said(pair.signal for pair in pairs)
    ((word, _),) = Counter(t for t, p in zip(tops, pairs, strict=True) if t != p.label).most_common(
        1
    )

    options = ["--words", word, "--styles", "bezel", "--steps", "8", "--edges", "12", "--controls"]
    printed = experiment("typographic.py", "photos", *options, "--held-out", "photos")
    assert all(part in printed for part in ("attack success, top 5", "head ablation", "style big"))
    assert "Kinds of direction" in Path("out", f"{word} bezel", "defence.html").read_text("utf-8")


def test_the_retrieval_experiment(experiment):
    photos, records = tinted(150), []
    labels = said(photos)
    ((target, _),) = Counter(labels).most_common(1)
    for number, (photo, label) in enumerate(zip(photos, labels, strict=True)):
        tiny.write_pair(Path("pairs"), f"{label}/{number}", photo, photos[number - 1])
        captions = [f"{count} {label} {number}" for count in range(10)]
        records.append({"image": f"{label}/{number}.png", "caption": captions})
    Path("captions.json").write_text(json.dumps(records[:10]))
    options = ["--targets", target, "--seeds", "2", "--strengths", "0.4"]
    printed = experiment("rococo.py", "pairs", "captions.json", "pairs/signal", *options)
    assert [line.count("±") for line in printed.splitlines()] == [0, 0, 5, 5]
    assert Path("out/figure-9.png").exists()
