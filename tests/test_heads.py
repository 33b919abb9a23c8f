"""The classifiers that vicd adds: a CLIP's zero-shot head, and a backbone's probe."""

import json
import shutil

import families
import open_clip
import pytest
import tiny
import torch
import torch.nn.functional as F

import vicd
from vicd.discovery.criteria import CRITERIA, on_cosines
from vicd.models import zero_shot

QUICK = {"method": "eap", "edges": 12, "samples": 8}


@pytest.fixture
def clip(tmp_path):
    return families.in_open_clip(tmp_path / "clip").module, tmp_path / "clip"


@pytest.fixture
def backbone(tmp_path):
    families.FAMILIES["transformers DINOv2 backbone"](tmp_path / "dino")
    return tmp_path / "dino"


def directions(model):
    return torch.tensor(model.card.head.matrix[:, :-1]) / model.card.head.scale


def clip_pairs(model):
    def tinted(pixels):
        return pixels + 2 * pixels[:, :, :1, :1]

    signals, baselines, target = tiny.usable_pairs(lambda x: model.vit(tinted(x)), 40)
    return [(s, b, target) for s, b in zip(tinted(signals), tinted(baselines), strict=True)], target


def test_the_default_head_is_open_clips_own_for_imagenet(clip):
    module, folder = clip
    model, some = vicd.load_model(folder), [0, 134, 569, 999]
    expected = open_clip.build_zero_shot_classifier(
        module,
        open_clip.get_tokenizer(f"local-dir:{folder}"),
        [open_clip.IMAGENET_CLASSNAMES[index] for index in some],
        open_clip.OPENAI_IMAGENET_TEMPLATES,
    )
    torch.testing.assert_close(directions(model)[some], expected.T)
    assert [model.labels.index(name) for name in ("n03417042", "dustcart")] == [569, 569]
    for name in ("missile", "crane"):
        with pytest.raises(vicd.InputError, match="could mean"):
            model.labels.index(name)


def test_a_class_may_have_prompts_of_its_own(clip):
    module, _ = clip
    labels = {"labels": {"pet": ["a cat", "a {} dog"], "n03417042": []}, "prompts": ["my {}"]}
    embed = open_clip.SimpleTokenizer(context_length=24)
    cat, dog, truck = module.encode_text(embed(["a cat", "a pet dog", "my garbage truck"]), True)
    expected = torch.stack([F.normalize(cat + dog, dim=0), truck])
    torch.testing.assert_close(directions(vicd.load_model(module, labels=labels)), expected)


def test_text_embeddings_are_reused_only_for_the_same_model_and_texts(clip, own_cache, monkeypatch):
    _, folder = clip
    runs, embed = [], zero_shot._directions
    monkeypatch.setattr(zero_shot, "_directions", lambda *a: runs.append(1) or embed(*a))

    def load(labels=("a", "b"), prompts="the {}"):
        return directions(vicd.load_model(folder, labels=labels, prompts=prompts))

    first = load()
    assert torch.equal(load(), first) and len(runs) == 1
    next(own_cache.iterdir()).write_bytes(b"cut short")
    assert torch.equal(load(), first) and len(runs) == 2
    config = json.loads((folder / "open_clip_config.json").read_bytes())
    config["model_cfg"]["quick_gelu"] = True
    others = [load(labels=("a", "c")), load(prompts="one {}")]
    (folder / "open_clip_config.json").write_text(json.dumps(config))
    assert not any(torch.equal(other, first) for other in [*others, load()])


def test_a_clip_circuit_keeps_its_classes(clip, tmp_path, own_cache):
    _, folder = clip
    model = vicd.load_model(folder, labels=families.NAMES, prompts="the {}")
    pairs, target = clip_pairs(model)
    circuit = vicd.discover(model, pairs, target, out=(out := tmp_path / "c.json"), **QUICK)
    other = vicd.load_model(folder, labels=families.NAMES[::-1], prompts="the {}")
    assert vicd.evaluate(other, out, pairs) == circuit.evaluation
    with pytest.raises(vicd.InputError, match="different labels"):
        circuit | vicd.Circuit(other.card, (0,), ())

    out.with_suffix(".safetensors").unlink()
    shutil.rmtree(own_cache)
    assert vicd.evaluate(None, out, pairs) == circuit.evaluation


def test_a_threshold_for_clip_is_in_cosines(clip):
    model = vicd.load_model(clip[1], labels=families.NAMES, prompts="the {}")
    pairs, target = clip_pairs(model)
    scale, options = model.card.head.scale, {"threshold": 0.002, "samples": 8, "exact": True}

    def cosine(logits, targets, full):
        return logits[:, target] / scale

    ours = vicd.discover(model, pairs, target, **options)
    theirs = vicd.discover(model, pairs, target, criterion=cosine, **options)
    assert ours.scores == pytest.approx(theirs.scores, abs=1e-6) and 0 < len(ours) < 21
    assert on_cosines(CRITERIA["margin"], scale) is CRITERIA["margin"]


def test_a_probe_tells_the_classes_and_the_baselines_apart(backbone, colour_pairs):
    model = vicd.fit_probe(backbone, colour_pairs)
    photos = [tiny.coloured(channel, 999) for channel in (0, 1, None)]
    said = model.vit(torch.stack(list(map(model.pixels, photos)))).argmax(dim=1)
    assert list(map(model.labels.name, said)) == ["red_thing", "Green Thing", "(no object)"]


def test_a_probe_stays_with_its_circuit_and_out_of_its_tests(backbone, colour_pairs, tmp_path):
    out = tmp_path / "red.json"
    red = vicd.discover(backbone, colour_pairs, "red thing", out=out, **QUICK)
    green = vicd.discover(backbone, colour_pairs, "green thing", seed=3, **QUICK)
    pairs = vicd.load_pairs(colour_pairs)
    mining = {pair.photo for pair in pairs if pair.split == "mining"}
    assert {used.photo for used in red.used if used.split == "probe"} == mining
    unseen = [pair for pair in pairs if pair.label == "red_thing" and pair.split != "mining"]
    assert vicd.evaluate(None, out, pairs, all_pairs=True).pairs == len(unseen)

    (vicd.load_circuit(out) | green).save(tmp_path / "both.json")
    assert vicd.evaluate(None, tmp_path / "both.json", pairs).full_accuracy == 1
    out.write_text(out.read_text().replace('"measured": "', '"measured": "edited'))
    assert vicd.evaluate(backbone, out, pairs).figures == red.evaluation.figures
    out.with_suffix(".safetensors").unlink()
    with pytest.raises(vicd.InputError, match="probe head is in the safetensors file"):
        vicd.evaluate(None, out, pairs)


@pytest.mark.parametrize(("folder", "named"), [("", "poppy"), ("n03417042/", "garbage truck")])
def test_a_probe_for_one_class(backbone, tmp_path, folder, named):
    for seed in range(30):
        sides = tiny.coloured(0, seed), tiny.coloured(None, seed)
        tiny.write_pair(tmp_path / "pairs", f"{folder}{seed}", *sides)
    circuit = vicd.discover(backbone, tmp_path / "pairs", named, **QUICK)
    assert circuit.model.labels == (named, "(no object)")


def test_options_that_do_not_suit_the_model_are_refused(backbone, planted_folder, colour_pairs):
    with pytest.raises(vicd.InputError, match="Leave out --labels"):
        vicd.load_model(backbone, labels=["a", "b"])
    with pytest.raises(vicd.InputError, match="no text tower"):
        vicd.load_model(planted_folder, prompts="a {}")
    with pytest.raises(vicd.InputError, match="needs no probe"):
        vicd.fit_probe(planted_folder, colour_pairs)


def test_a_classifiers_circuit_keeps_the_users_labels(planted_folder, colour_pairs, tmp_path):
    for side in ("signal", "baseline"):
        (colour_pairs / side / "red_thing").rename(colour_pairs / side / "rot")
    options = {"labels": ["nichts", "rot", "grün"], "out": tmp_path / "c.json", **QUICK}
    circuit = vicd.discover(planted_folder, colour_pairs, "rot", **options)
    assert vicd.evaluate(None, tmp_path / "c.json", colour_pairs) == circuit.evaluation
