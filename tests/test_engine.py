import numpy as np
import pytest
import reference
import timm
import tiny
import torch

import vicd
from vicd.engine.attribution import attribute
from vicd.engine.edge_tests import EdgeTester, MiningBatch
from vicd.engine.gating import GatedModel
from vicd.engine.hardware import Hardware, parse_size
from vicd.engine.patching import Engine

MODULES = {
    "timm": tiny.timm_vit,
    "timm, mean pooling": lambda: tiny.timm_vit(global_pool="avg", class_token=False),
    "timm, registers": lambda: tiny.timm_vit(global_pool="avg", reg_tokens=2, no_embed_class=True),
    "timm, scaled": lambda: tiny.timm_vit(init_values=0.1, pre_norm=True, qkv_bias=False),
    "transformers": tiny.transformers_vit,
    "transformers, relu": lambda: tiny.transformers_vit(hidden_act="relu", qkv_bias=False),
}


def engine_of(module, device="cpu", precision="fp32"):
    return Engine(vicd.load_model(module).vit, Hardware.choose(device, precision))


def random_masks(graph, densities):
    rng = np.random.default_rng(0)
    return [graph.full() & (rng.random(graph.full().shape) < density) for density in densities]


def assert_matches_reference(module, engine, pixels, masks):
    results = engine.patch(*pixels, map(engine.plan, masks))
    for mask, logits in zip(masks, results, strict=True):
        expected = reference.patched_logits(module, *pixels, engine.graph.names(mask))
        torch.testing.assert_close(logits.cpu(), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("kind", MODULES)
def test_any_mask_matches_the_reference(kind, device):
    module = MODULES[kind]()
    engine = engine_of(module, device)
    masks = random_masks(engine.graph, np.linspace(0, 1, 40))
    assert_matches_reference(module, engine, tiny.random_pixels(3, 0), masks)


@pytest.mark.parametrize("kind", MODULES)
def test_all_edges_give_the_signal_and_none_the_baseline(kind, device):
    module, pixels = MODULES[kind](), tiny.random_pixels(3, 1)
    engine = engine_of(module, device)
    plans = [engine.plan(engine.graph.full()), engine.plan(engine.graph.empty())]
    for logits, side in zip(engine.patch(*pixels, plans), pixels, strict=True):
        expected = module(side)
        expected = getattr(expected, "logits", expected)
        torch.testing.assert_close(logits.cpu(), expected, rtol=0, atol=1e-4)


def test_real_weights_match_the_reference(device):
    module = timm.create_model(f"hf-hub:{tiny.VIT_TI}", pretrained=True).eval()
    engine = engine_of(module, device)
    masks = random_masks(engine.graph, [0, 0.1, 0.3, 0.6, 0.95, 1])
    assert_matches_reference(module, engine, tiny.random_pixels(2, 0, side=224), masks)


def test_bfloat16_blocks_keep_fp32_logits(device):
    module, pixels = tiny.timm_vit(), tiny.random_pixels(4, 0)
    engine = engine_of(module, device, "bf16")
    for mask in random_masks(engine.graph, [0.3, 0.7, 1]):
        (logits,) = engine.patch(*pixels, [engine.plan(mask)])
        expected = reference.patched_logits(module, *pixels, engine.graph.names(mask))
        assert logits.dtype == torch.float32
        torch.testing.assert_close(logits.cpu(), expected, rtol=0, atol=0.05)


@pytest.mark.parametrize("kind", ["timm", "timm, registers"])
@pytest.mark.parametrize("density", [0.3, 0.6, 1])
def test_edge_tests_match_whole_reruns(kind, density, device):
    module, pixels, rng = MODULES[kind](), tiny.random_pixels(2, 0), np.random.default_rng(1)
    engine = engine_of(module, device)
    graph = engine.graph
    mask = graph.live(random_masks(graph, [density])[0])

    def score():
        return reference.patched_logits(module, *pixels, graph.names(mask))[:, 0].numpy()

    tester = EdgeTester(engine, [MiningBatch("all", lambda: pixels, lambda logits: logits[:, 0])])
    tester.begin(mask)
    tested = 0
    for receiver in reversed(range(graph.logits + 1)):
        if mask[:, receiver].any():
            tester.focus(mask, receiver)
        for sender in np.flatnonzero(mask[:, receiver]).tolist():
            before = score()
            mask[sender, receiver] = False
            np.testing.assert_allclose(tester.scores(0), before, atol=1e-4)
            np.testing.assert_allclose(tester.scores(0, sender), score(), atol=1e-4)
            tested += 1
            if rng.random() < 0.3:
                tester.remove(sender)
            else:
                mask[sender, receiver] = True
        mask = graph.live(mask)
    assert tested > 3


@pytest.mark.parametrize("kind", MODULES)
@pytest.mark.parametrize("density", [0.3, 1])
def test_gate_gradients_match_autograd_on_the_reference(kind, density, device):
    module, pixels = MODULES[kind](), tiny.random_pixels(2, 0)
    engine = engine_of(module, device)
    graph = engine.graph
    live = graph.live(random_masks(graph, [density])[0])
    # Each pair has its own gates, of which about a quarter are closed and a quarter fully open.
    gates = torch.rand(2, *live.shape, generator=torch.Generator().manual_seed(0))
    gates = (2 * gates - 0.5).clamp(0, 1) * torch.from_numpy(live)
    with torch.enable_grad():
        leaves = gates.clone().requires_grad_()
        named = {n: leaves[:, *graph.locate(n), None, None] for n in graph.names(live)}
        expected = reference.gated_logits(module, *pixels, named)
        expected[:, 0].sum().backward()

    batch, _ = engine.load(*pixels)
    logits, gradients = GatedModel(engine, live, 2).gradients(batch, gates, lambda x: x[:, 0])
    assert leaves.grad[gates == 0].abs().max() > 1e-3
    torch.testing.assert_close(logits.cpu(), expected, rtol=0, atol=1e-4)
    torch.testing.assert_close(gradients[:, live], leaves.grad[:, live], rtol=0, atol=1e-4)


@pytest.mark.parametrize("kind", MODULES)
@pytest.mark.parametrize("shares", [[1.0], [0, 1 / 3, 2 / 3]])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.05)])
def test_attribution_matches_autograd_on_the_reference(kind, shares, precision, tolerance, device):
    if "relu" in kind and precision == "bf16":
        pytest.skip("rounding flips a ReLU, whose gradient then jumps")
    # With a norm before the first block, the path between two inputs starts after that norm.
    module = tiny.timm_vit(init_values=0.1) if kind == "timm, scaled" else MODULES[kind]()
    pixels, engine = tiny.random_pixels(3, 0), engine_of(module, device, precision)
    edges = engine.graph.names(engine.graph.full())
    expected = reference.attributions(module, *pixels, lambda x: x[:, 0], shares, edges)
    scores = attribute(engine, *pixels, lambda x: x[:, 0], shares).sum(dim=0)
    found = {edge: float(scores[engine.graph.locate(edge)]) for edge in edges}
    assert found == pytest.approx(expected, abs=tolerance)
    assert max(map(abs, expected.values())) > 2 * tolerance


def test_precision_follows_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True, raising=False)
    for features, precision in (({"avx512_f": True}, "fp32"), ({"avx512_bf16": True}, "bf16")):
        monkeypatch.setattr(torch.cpu, "get_capabilities", features.copy)
        assert Hardware.choose("cpu").precision == precision


def test_batches_and_caches_shrink_with_the_memory_limit(monkeypatch):
    vit = vicd.load_model(tiny.VIT_TI).vit
    monkeypatch.setattr(Hardware, "memory_in_use", lambda self: 10**9)
    tight, roomy = (Engine(vit, Hardware.choose("cpu", "fp32", size)) for size in ("1.3GB", "2GB"))
    assert tight.batch_size < roomy.batch_size
    assert tight.footprint.batches_to_keep(8) == 0 < roomy.footprint.batches_to_keep(8)
    with pytest.raises(vicd.InputError, match=r"--memory 1.1GB is too little.*at least 1.4GB"):
        Engine(vit, Hardware.choose("cpu", "fp32", "1.1GB"))


@pytest.mark.parametrize(("text", "size"), [("6GB", 6e9), ("1.5 g", 1.5e9), ("2MiB", 2 * 2**20)])
def test_memory_sizes(text, size):
    assert parse_size(text) == size
