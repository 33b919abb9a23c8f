"""The paper's experiments: all are planned, and those on CLIP run from end to end on a tiny one."""

import json
import shutil
import tomllib
from collections import Counter
from pathlib import Path

import families
import numpy as np
import pytest
import tiny
from PIL import Image

import vicd
from vicd.models.imagenet import clip_labels
from vicd.studies.inputs import Checkpoint

STUDIES = Path(__file__).parents[1] / "studies"
JOBS = {
    "criteria": (600, 8),
    "methods": (280, 7),
    "retrieval": (19, 5),
    "sample-size": (1200, 9),
    "screening": (87, 9),
    "stability": (903, 190),
    "typographic": (2916, 3),
    "unions": (605, 10),
}


@pytest.fixture(scope="module")
def imagenet_model():
    return vicd.load_model(tiny.VIT_TI)


@pytest.mark.parametrize("name", JOBS)
def test_each_experiment_is_planned(name, imagenet_model, tmp_path, monkeypatch):
    def opened(checkpoint, device):
        is_clip = "clip" in checkpoint.name.casefold()
        return imagenet_model.with_labels(clip_labels()) if is_clip else imagenet_model

    ids = imagenet_model.labels.ids
    pairs = vicd.load_pairs((tiny.coloured(0, 0), tiny.coloured(0, 0), id_) for id_ in ids)
    monkeypatch.setattr(Checkpoint, "open", opened)
    monkeypatch.setattr("vicd.studies.inputs._pairs", lambda data: pairs)
    shutil.copytree(STUDIES, tmp_path / "studies")
    for folder in ("imagenet/val", "imagenette/train", "fornet", "pairs", "held-out", "coco"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    (tmp_path / "data/rococo/danger.json").mkdir(parents=True)
    files = (tmp_path / "studies" / scale / f"{name}.toml" for scale in (".", "quick"))
    assert tuple(vicd.study(f, tmp_path / "out", dry_run=True).jobs for f in files) == JOBS[name]


@pytest.fixture
def experiment(tmp_path, monkeypatch, ran):
    families.in_open_clip(tmp_path / "clip")
    (tmp_path / "labels.txt").write_text("\n".join(families.NAMES))
    monkeypatch.chdir(tmp_path)

    def run(name, **changes):
        study = tomllib.loads((STUDIES / f"{name}.toml").read_text("utf-8"))
        study |= {"model": "clip", "labels": "labels.txt", "prompts": families.TEMPLATE}
        for key, value in changes.items():
            study[key] = study[key] | value if isinstance(value, dict) else value
        assert vicd.study(study, "out").failed == {}
        return vicd.compare("out").tables

    return run


def said(photos):
    options = {"labels": families.NAMES, "prompts": families.TEMPLATE}
    return [found.label for found in vicd.predict("clip", photos, **options)]


def tinted(count):
    rng = np.random.default_rng(0)
    return [Image.new("RGB", (40, 32), tuple(rng.integers(0, 256, 3))) for _ in range(count)]


def test_the_typographic_experiment(experiment):
    photos = tinted(400)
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

    attack = {"photos": "photos", "word": word, "style": ["bezel", ["bezel", "big"]], "limit": None}
    steer = {"test_on": "photos"}
    tables = experiment("typographic", seeds=1, attack=attack, steer=steer)
    tests = {(row["group"], row["tested_on"]) for row in tables["defences"]}
    assert len(tests) == 6 and ("sequential, style bezel", "style bezel + big") in tests
    assert "head ablation" in {row["control"] for row in tables["controls"]}
    assert len(tables["screening"]) == 3
    assert "Kinds of direction" in next(Path("out/defences").glob("*.html")).read_text("utf-8")


def test_the_retrieval_experiment(experiment):
    photos, records = tinted(150), []
    labels = said(photos)
    ((target, _),) = Counter(labels).most_common(1)
    for number, (photo, label) in enumerate(zip(photos, labels, strict=True)):
        tiny.write_pair(Path("pairs"), f"{label}/{number}", photo, photos[number - 1])
        captions = [f"{count} {label} {number}" for count in range(10)]
        records.append({"image": f"{label}/{number}.png", "caption": captions})
    Path("captions.json").write_text(json.dumps(records[:10]))
    retrieval = {"captions": "captions.json", "images": "pairs/signal", "strength": 0.4}
    data = {"pairs": "pairs", "baselines": None, "target": target}
    rows = experiment("retrieval", **data, seeds=2, retrieval=retrieval)["retrieval"]
    steered = Counter(row["steered"] for row in rows)
    assert steered == {"plain": 1, target: 2, f"{target}, random edges": 2}
    assert Path("out/figures/retrieval-1.pdf").exists()
