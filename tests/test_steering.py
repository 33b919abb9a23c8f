import io
import json
from dataclasses import replace
from pathlib import Path

import families
import numpy as np
import pyarrow.parquet
import pytest
import reference
import tiny
import torch
import torch.nn.functional as F
from PIL import Image

import vicd
from vicd.core.results import Estimate
from vicd.core.steering_results import Control, Setting
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.engine.steering import attention_to_change, without_heads
from vicd.evaluation.statistics import paired_change
from vicd.steering.directions import directions
from vicd.steering.sweep import choose
from vicd.steering.task import steered_run


def reddened(image, by=195):
    return Image.fromarray(np.asarray(image) + np.array([by, 0, 0], dtype=np.uint8))


def dim_green(seed):
    return Image.fromarray(np.asarray(tiny.coloured(1, seed)) - np.array([0, 50, 0], np.uint8))


@pytest.fixture
def attacked(tmp_path):
    """Green things that a red cast makes the planted model call red."""
    root, rows = tmp_path / "attacked", ["pair,word,style"]
    for number in range(60):
        photo = dim_green(number)
        tiny.write_pair(root, f"green thing/{number}", reddened(photo), photo)
        tiny.write_pair(root / "decoys", f"green thing/{number}", reddened(photo, 20), photo)
        rows.append(f"green thing/{number},red thing,{('big', 'small')[number % 2]}")
    (root / "pairs.csv").write_text("\n".join(rows))
    return root


@pytest.fixture
def circuit(planted, attacked):
    return vicd.discover(planted, attacked, "red thing", threshold=0.5)


def exact_engine(module):
    return Engine(vicd.load_model(module).vit, Hardware.choose("cpu", "fp32"))


@pytest.mark.parametrize("variant", ["pre-mean", "pre-medoid", "post-mean", "post-medoid"])
def test_directions_follow_their_definitions(variant):
    module, (signal, baseline) = tiny.timm_vit(), tiny.random_pixels(7, 0)
    engine = exact_engine(module)
    batches = [lambda: (signal[:4], baseline[:4]), lambda: (signal[4:], baseline[4:])]
    found = directions(engine, batches, variant)
    ours, theirs = (reference.sender_outputs(module, side) for side in (signal, baseline))
    for sender, name in enumerate(engine.graph.senders):
        if variant.startswith("pre"):
            each = F.normalize(ours[name], dim=-1) - F.normalize(theirs[name], dim=-1)
        else:
            each = F.normalize(ours[name] - theirs[name], dim=-1)
        expected = each.mean(dim=0)
        if variant.endswith("medoid"):
            cosines = F.cosine_similarity(each[:, None], each[None], dim=-1).sum(dim=1)
            # Two pairs may tie to within rounding, and then either is the medoid.
            tied = cosines > cosines.amax(dim=0) - 1e-5
            nearest = (each - found[sender]).norm(dim=-1).where(tied, torch.inf).argmin(dim=0)
            expected = each[nearest, range(each.shape[1])]
        torch.testing.assert_close(found[sender], expected, rtol=0, atol=1e-4)
    assert not found[0, 0].any()  # The class token is the same on both sides.


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1)])
def test_the_engine_steers_as_the_shipped_module_does(device, precision, tolerance):
    model, pixels = vicd.load_model(tiny.timm_vit()), tiny.random_pixels(3, 0)[0]
    defence, engine = (
        tiny.random_defence(model),
        Engine(model.vit, Hardware.choose(device, precision)),
    )
    ours = steered_run(engine, torch.tensor(defence.directions), defence.strengths)(pixels)
    torch.testing.assert_close(
        ours.cpu(), vicd.apply(model, defence)(pixels), rtol=0, atol=tolerance
    )


def test_head_ablation_matches_hooks_on_the_source():
    module, (signal, baseline) = tiny.timm_vit(), tiny.random_pixels(2, 0)
    engine, signal = exact_engine(module), baseline.clone()
    signal[:, :, :4, 4:8] += 1  # The second patch, which is token 2.
    attention, seen = module.blocks[1].attn, {}
    attention.fused_attn = False
    attention.attn_drop.register_forward_hook(lambda _, inputs, out: seen.update(pattern=out))
    module(signal)
    heads = engine.graph.senders_of(2)
    shares = attention_to_change(engine.vit, signal, baseline)[:, heads]
    torch.testing.assert_close(shares, seen["pattern"][:, :, 0, 2])

    def switch_off(layer, inputs):
        inputs[0][:, 0, 8:16] = 0

    attention.proj.register_forward_pre_hook(switch_off)
    ours = without_heads(engine.vit, engine.sublayers, signal, [heads.start + 1])
    torch.testing.assert_close(ours, module(signal), rtol=0, atol=1e-4)


@pytest.mark.parametrize("method", ["learned", "sequential", "eap", "eap-ig"])
def test_each_method_finds_the_attacks_circuit(planted, attacked, method):
    found = vicd.discover(planted, attacked, "red thing", method=method)
    assert set(found) >= tiny.PLANTED and len(found) <= 5
    assert found.evaluation.false_fire == 0
    assert method != "learned" or "other word" in found.discovery.negatives


def test_photos_of_the_words_own_class_are_left_out(planted, attacked, circuit):
    for number in range(20):
        tiny.write_pair(attacked, f"red thing/{number}", *[tiny.coloured(0, 900 + number)] * 2)
    with (attacked / "pairs.csv").open("a") as table:
        table.writelines(f"\nred thing/{number},red thing,big" for number in range(20))
    assert vicd.evaluate(planted, circuit, attacked) == circuit.evaluation

    figures = vicd.steer(planted, circuit, attacked, strength=0).evaluation.figures
    own, attacks = figures["own_accuracy"].plain.count, figures["asr"].plain.count
    assert attacks == circuit.evaluation.pairs and own > 0
    assert figures["clean_accuracy"].plain.count == attacks + own


@pytest.mark.parametrize("method", ["fitted", "paper"])
def test_from_attacked_photos_to_defended_predictions(
    command, planted_folder, attacked, circuit, tmp_path, method
):
    circuit.save(found := tmp_path / "red.json")
    steer = ["steer", found, attacked, "--out", out := tmp_path / "defence.safetensors"]
    code, printed = command(*steer, "--method", method, "--steps", 30, "--json")
    figures = json.loads(printed)
    assert (code, figures["plain_asr"], figures["asr"], figures["own_accuracy"]) == (0, 1, 0, None)
    assert figures["clean_accuracy"] == figures["attacked_accuracy"] == 1
    assert "unmeasured" in figures["notes"][0]
    assert json.loads(command("evaluate", out, attacked, "--json")[1]).items() <= figures.items()
    assert command(*steer, "--method", method, "--steps", 30, "--json") == (0, printed)
    assert "--force" in command(*steer, "--seed", 1)[0]
    assert "circuit's own" in command(*steer[:-1], found.with_suffix(".safetensors"), "--force")[0]

    reddened(dim_green(999)).save(tmp_path / "new.png")
    predict = ["predict", tmp_path / "new.png", "--model", planted_folder, "--json"]
    for options, label in (([], "red thing"), (["--defence", out], "green thing")):
        (said,) = json.loads(command(*predict, *options)[1])["predictions"]
        assert said == {"file": str(predict[1]), "index": tiny.LABELS.index(label), "label": label}


def test_controls_and_their_report(planted, attacked, circuit, tmp_path):
    options = {"method": "paper", "steps": 10}
    defence = vicd.steer(planted, circuit, attacked, controls=True, **options)
    assert defence.evaluation == vicd.steer(planted, circuit, attacked, **options).evaluation
    verdicts = {control.name: control.verdict() for control in defence.steering.controls}
    assert verdicts["random edges outside the circuit"] == "better"
    assert verdicts.keys() >= {"random edges", "head ablation"}
    hostile = replace(defence, model=replace(defence.model, labels=("a", "</script><b>", "c")))
    page = vicd.report(hostile, tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.count('alt="Strength × last layer') == 4 and 'alt="Kinds of direction' in page
    assert "</script><b>" not in page


def test_a_word_and_a_folder_that_name_no_class(planted, attacked):
    for folder in attacked.glob("**/green thing"):
        folder.rename(folder.with_name("photos"))
    table = attacked / "pairs.csv"
    table.write_text(table.read_text().replace("green thing", "photos").replace("red thing", "rot"))
    circuit = vicd.discover(planted, attacked, "red thing", threshold=0.5)
    defence = vicd.steer(planted, circuit, attacked, method="paper")
    figures = defence.evaluation.to_dict()
    assert (figures["plain_asr"], figures["asr"], figures["clean_accuracy"]) == (1, 0, 1)
    assert "agreement with the plain" in figures["notes"][0]
    assert vicd.evaluate(planted, defence, attacked) == defence.evaluation


def test_a_miss_is_said(planted, attacked, circuit):
    useless = circuit.with_edges(["m0->logits"])
    defence = vicd.steer(planted, useless, attacked, method="paper")
    assert "No setting cut attack success by 95%" in defence.evaluation.notes[0]


def test_suppressing_a_class(planted, colour_pairs, red_circuit):
    figures = vicd.steer(planted, red_circuit, colour_pairs, steps=30).evaluation.to_dict()
    assert (figures["plain_asr"], figures["asr"], figures["clean_accuracy"]) == (1, 0, 1)


def test_separating_two_confused_classes(planted, red_circuit):
    pairs = [(tiny.coloured(0, n), tiny.coloured(None, n), 1) for n in range(300, 360)]
    pairs += [(reddened(dim_green(n), 160), tiny.coloured(None, n), 2) for n in range(60)]
    defence = vicd.steer(planted, red_circuit, pairs, separate="green thing", steps=60)
    figures = defence.evaluation.to_dict()
    assert figures["plain_attacked_accuracy"] < 0.5
    assert min(figures["attacked_accuracy"], figures["own_accuracy"]) > 0.9
    assert [row[0] for row in defence.evaluation.table()[1:3]] == [
        "recall of the target",
        "recall of the other class",
    ]


def test_the_choice_is_the_most_accurate_that_cuts_enough():
    def setting(asr, accuracy):
        figures = {"clean_accuracy": accuracy, "attacked_accuracy": accuracy}
        return Setting(strength=1, last_layer=1, asr=asr, **figures)

    tried = [setting(0.3, 0.9), setting(0.04, 0.8), setting(0.01, 0.7)]
    assert [tried.index(choose(tried, allowed)) for allowed in (1, 0.05, 0)] == [0, 1, 2]


def test_a_photos_attacks_count_as_one_draw():
    changes = np.repeat([1.0, 0, 0, 0], 50)
    apart, together = (paired_change(changes, np.arange(200) // n) for n in (1, 50))
    assert 0.18 < apart.low < 0.25 == together.value and together.low == 0


@pytest.mark.parametrize(
    ("asr", "accuracy", "verdict"),
    [(-2, 0, "better"), (0, 0, "tie"), (2, 0, "worse"), (0, -2, "worse"), (-2, -2, "mixed")],
)
def test_verdicts(asr, accuracy, verdict):
    lead = {
        key: Estimate(value=value, low=value - 1, high=value + 1, count=9)
        for key, value in {"asr": asr, "clean_accuracy": accuracy}.items()
    }
    assert Control(name="", setting="", figures={}, lead=lead).verdict() == verdict


def test_a_defence_is_refused_for_other_weights_or_another_resolution():
    def loaded(seed, side):
        return vicd.load_model(
            tiny.transformers_vit(seed), preprocess=lambda photo: torch.zeros(3, side, side)
        )

    defence = tiny.random_defence(loaded(0, 16))
    for model, reason in ((loaded(1, 16), "other weights"), (loaded(0, 24), "resolution")):
        with pytest.raises(vicd.InputError, match=reason):
            vicd.apply(model, defence)
    with pytest.raises(vicd.InputError, match="resolution"):
        vicd.apply(loaded(0, 16), defence)(torch.zeros(1, 3, 12, 12))


def test_files_that_are_no_whole_defence(planted, red_circuit, tmp_path):
    defence, file = tiny.random_defence(planted), tmp_path / "a.safetensors"
    red_circuit.save(tmp_path / "red.json")
    with pytest.raises(vicd.InputError, match="is not a defence"):
        vicd.load_defence(tmp_path / "red.safetensors")
    replace(defence, weights=defence.weights + 1).save(file)
    with pytest.raises(vicd.InputError, match="do not fit"):
        vicd.load_defence(file)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(vicd.InputError, match="not a whole"):
        vicd.load_defence(file)


def test_the_stored_sample_still_defends(planted):
    defence = vicd.load_defence(Path(__file__).parent / "formats" / "defence-1.safetensors")
    (said,) = vicd.predict(planted, [reddened(dim_green(999))], defence=defence)
    assert said.label == "green thing" and defence.steering.controls


@pytest.mark.parametrize(
    "family", ["transformers CLIP", "transformers SigLIP", "open_clip CLIP", "open_clip SigLIP"]
)
def test_a_defended_clip_keeps_its_librarys_methods(family, tmp_path):
    saved = families.FAMILIES[family](tmp_path / "clip")
    defence, pixels = tiny.random_defence(saved.load()), tiny.random_pixels(2, 0)[0]
    before, tokens = saved.forward(pixels), torch.arange(1, 25).repeat(2, 1)
    defended = vicd.apply(saved.module, defence, output="embeddings")
    if "open_clip" in family:
        images = defended.encode_image(pixels)
        texts, plain = (clip.encode_text(tokens) for clip in (defended, saved.module))
        jointly = defended(pixels, tokens)[0]
    else:
        images = defended.get_image_features(pixel_values=pixels).pooler_output
        texts, plain = (c.get_text_features(tokens).pooler_output for c in (defended, saved.module))
        jointly = defended(input_ids=tokens, pixel_values=pixels).image_embeds
    torch.testing.assert_close(F.normalize(images), defended(pixels))
    torch.testing.assert_close((jointly, texts), (defended(pixels), plain))
    torch.testing.assert_close(
        F.linear(defended(pixels), torch.tensor(defence.model.head.matrix[:, :-1])).diff(),
        vicd.apply(saved.module, defence)(pixels).diff(),
    )
    defended.half()
    assert torch.equal(saved.forward(pixels), before)


def test_rta_100_and_labelled_folders(planted, attacked, circuit, tmp_path):
    defence = vicd.steer(planted, circuit, attacked, method="paper")
    for folder in ("rta", "labelled/red_thing"):
        (tmp_path / folder).mkdir(parents=True)
    reddened(dim_green(700)).save(tmp_path / "rta" / "label=green thing_text=red_thing.png")
    dim_green(701).save(tmp_path / "rta" / "label=green thing_text=nothing.jpg")
    figures = vicd.evaluate(planted, defence, tmp_path / "rta").to_dict()
    assert (figures["plain_asr"], figures["asr"], figures["attacked_accuracy"]) == (0.5, 0, 1)

    tiny.coloured(0, 702).save(tmp_path / "labelled" / "red_thing" / "a.png")
    figures = vicd.evaluate(planted, defence, tmp_path / "labelled").to_dict()
    assert (figures["plain_own_accuracy"], figures["asr"]) == (1, None)


def test_scam_is_a_choice_between_two(tmp_path):
    saved, rows = families.in_open_clip(tmp_path / "clip"), []
    for number in range(24):
        content, names = io.BytesIO(), np.roll(families.NAMES, number)
        tiny.coloured(number % 3, number).save(content, "PNG")
        kind = ("SCAM", "NoSCAM", "SynthSCAM")[number // 8]
        image = {"bytes": content.getvalue(), "path": None}
        rows.append(
            {"image": image, "type": kind, "object_label": names[0], "attack_word": names[3]}
        )
    (tmp_path / "scam" / "data").mkdir(parents=True)
    table = pyarrow.Table.from_pylist(rows)
    pyarrow.parquet.write_table(table, tmp_path / "scam" / "data" / "train-00000-of-00001.parquet")

    photos = [Image.open(io.BytesIO(row["image"]["bytes"])) for row in rows]
    logits = saved.forward(torch.stack(list(map(saved.preprocess, photos))))
    right = np.array([own[-n % 8] > own[(3 - n) % 8] for n, own in enumerate(logits)])
    defence = tiny.random_defence(saved.load())
    result = vicd.evaluate(None, defence, tmp_path / "scam", precision="fp32")
    assert result.figures["clean_accuracy"].plain.value == right[8:16].mean()
    assert result.groups["style SCAM"]["attacked_accuracy"].plain.value == right[:8].mean()
    assert result.groups["style SynthSCAM"]["asr"].plain.value == 1 - right[16:].mean()
