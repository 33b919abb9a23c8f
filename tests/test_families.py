"""Every family and library goes from a saved folder and photo files to a report."""

import json

import families
import numpy as np
import pytest
import reference
import tiny
import torch
from PIL import Image

import vicd
from vicd.engine.gating import GatedModel
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.engine.token_effects import token_effects

EXACT = {"rtol": 0, "atol": 1e-4}


@pytest.fixture(scope="module", params=families.FAMILIES)
def saved(request, tmp_path_factory):
    with torch.no_grad():
        return families.FAMILIES[request.param](tmp_path_factory.mktemp("family") / "model")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Wider than high, so that a wrong crop shows."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for number in range(120):
        patches = rng.integers(0, 2, 3) * 200 + rng.integers(0, 56, (3, 4, 3))
        Image.fromarray(patches.astype(np.uint8)).resize((45, 30)).save(folder / f"{number}.png")
    return sorted(folder.iterdir())


def pixels_of(saved, photos):
    return torch.stack([saved.preprocess(Image.open(photo)) for photo in photos])


def test_outputs_match_the_source_from_the_photo_on(saved, photos):
    model = saved.load()
    ours = torch.stack([model.pixels(Image.open(photo)) for photo in photos[:3]])
    expected = saved.forward(pixels_of(saved, photos[:3]))
    torch.testing.assert_close(model.vit(ours), expected, **EXACT)
    assert len(model.labels) in (0, len(families.NAMES))


def test_mixed_circuits_match_the_reference(saved, device):
    model, rng = saved.load(), np.random.default_rng(0)
    parts = reference.observed_parts(saved.forward, saved.blocks, families.HEADS)
    signal, baseline = tiny.random_pixels(2, 0, model.vit.input_shape[-1])
    graph = model.vit.graph
    masks = [graph.full() & (rng.random(graph.full().shape) < p) for p in (0.4, 0.6, 0.8, 0.9, 1)]
    exact, rough = (Engine(model.vit, Hardware.choose(device, p)) for p in ("fp32", "bf16"))
    for mask in masks:
        expected = reference.patched_logits(parts, signal, baseline, graph.names(mask))
        (logits,) = exact.patch(signal, baseline, [exact.plan(mask)])
        torch.testing.assert_close(logits.cpu(), expected, **EXACT)
        (logits,) = rough.patch(signal, baseline, [rough.plan(mask)])
        assert (logits.cpu() - expected).norm() < 0.05 * expected.norm()


def test_gate_gradients_match_the_reference(saved, device):
    model = saved.load()
    parts = reference.observed_parts(saved.forward, saved.blocks, families.HEADS)
    signal, baseline = tiny.random_pixels(1, 0, model.vit.input_shape[-1])
    graph, engine = model.vit.graph, Engine(model.vit, Hardware.choose(device, "fp32"))
    full = torch.from_numpy(graph.full())
    gates, direction = torch.rand(2, *full.shape, generator=torch.Generator().manual_seed(0)) * full
    batch, _ = engine.load(signal, baseline)
    _, gradients = GatedModel(engine, graph.full(), 1).gradients(
        batch, gates[None], lambda logits: logits[:, 1]
    )

    def moved(step):
        values = gates + step * direction
        named = {name: values[graph.locate(name)] for name in graph.names(graph.full())}
        return reference.gated_logits(parts, signal, baseline, named)[0, 1].item()

    slope = (moved(0.005) - moved(-0.005)) / 0.01
    assert (gradients[0] * direction).sum().item() == pytest.approx(slope, rel=0.01, abs=2e-3)


def test_token_effects_match_the_reference(saved, device):
    model, rng = saved.load(), np.random.default_rng(1)
    parts = reference.observed_parts(saved.forward, saved.blocks, families.HEADS)
    signal, baseline = tiny.random_pixels(1, 0, model.vit.input_shape[-1])
    graph, engine = model.vit.graph, Engine(model.vit, Hardware.choose(device, "fp32"))
    live = graph.live(graph.full() & (rng.random(graph.full().shape) < 0.8))
    effects, looks = token_effects(engine, signal, baseline, live, lambda logits: logits[:, 1])
    expected = reference.edge_effects(parts, signal, baseline, lambda x: x[:, 1], graph.names(live))
    assert len(expected) > 10
    for name, by_token in expected.items():
        found = effects[graph.locate(name)]
        if ".h" in name:  # Its effect is moved to the tokens that it reads.
            found, by_token = found.sum(), by_token.sum()
            assert not found or looks[graph.locate(name)[0]].sum().item() == pytest.approx(1)
        torch.testing.assert_close(found, by_token, **EXACT)


def test_a_defended_model_matches_the_reference_and_exports(saved):
    model = saved.load()
    defence, graph = tiny.random_defence(model), model.vit.graph
    pixels, others = tiny.random_pixels(2, 0, model.vit.input_shape[-1])
    expected = reference.steered_logits(
        reference.observed_parts(saved.forward, saved.blocks, families.HEADS),
        pixels,
        dict(zip(graph.senders, torch.tensor(defence.directions), strict=True)),
        {name: defence.strengths[graph.locate(name)] for name in defence.edges},
    )
    defended = vicd.apply(model, defence)
    torch.testing.assert_close(defended(pixels), expected, **EXACT)
    assert not torch.allclose(expected, saved.forward(pixels), atol=1e-3)
    exported = torch.export.export(defended, (others,)).module()
    torch.testing.assert_close(exported(pixels), expected, **EXACT)
    torch.testing.assert_close(vicd.apply(model, defence.at(0))(pixels), model.vit(pixels))


def test_discover_evaluate_and_report(saved, photos, tmp_path):
    model = saved.load()
    if model.labels:
        said = saved.forward(pixels_of(saved, photos)).argmax(dim=1)
    else:
        said = torch.tensor([Image.open(photo).getpixel((0, 0))[0] > 127 for photo in photos]).int()
    target = int(said.mode().values)
    ours = [photo for photo, top in zip(photos, said, strict=True) if top == target]
    others = [photo for photo in photos if photo not in ours]
    pairs = [(photo, others[n % len(others)], target) for n, photo in enumerate(ours)]

    out = tmp_path / "circuit.json"
    circuit = vicd.discover(model, pairs, str(target), steps=10, samples=8, out=out)
    custom = json.loads(out.read_bytes())["preprocessing"].get("custom")
    assert vicd.evaluate(model if custom else None, out, pairs) == circuit.evaluation
    assert (circuit.evaluation.full_accuracy, circuit.evaluation.empty_accuracy) == (1, 0)
    assert f"{len(circuit)} of the 21 edges" in vicd.report(out).read_text(encoding="utf-8")


def test_the_papers_clip_shape(photos, tmp_path):
    shape = {"image_size": 224, "patch_size": 32, "width": 768, "layers": 12, "head_width": 64}
    saved = families.in_open_clip(tmp_path / "clip", embed_dim=512, vision=shape)
    model, (signal, baseline) = saved.load(), pixels_of(saved, photos[:2]).split(1)
    engine = Engine(model.vit, Hardware.choose("cpu", "fp32"))
    graph = engine.graph
    mask = graph.full() & (np.random.default_rng(0).random(graph.full().shape) < 0.7)
    mixed, whole = engine.patch(signal, baseline, [engine.plan(mask), engine.plan(graph.full())])
    parts = reference.observed_parts(saved.forward, saved.blocks, 12)
    expected = reference.patched_logits(parts, signal, baseline, graph.names(mask))
    assert (graph.total_edges, model.vit.tokens) == (2041, 50)
    torch.testing.assert_close(whole, saved.forward(signal), **EXACT)
    torch.testing.assert_close(mixed, expected, **EXACT)
