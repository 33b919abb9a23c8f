"""The GPU path on a simulated card: the same results, and few transfers."""

from dataclasses import replace

import numpy as np
import pytest
import simulated_gpu
import tiny
import torch

import vicd
from vicd.engine import memory
from vicd.engine.edge_tests import EdgeTester, MiningBatch
from vicd.engine.gating import GatedModel
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine

FP32 = {"precision": "fp32"}


@pytest.fixture
def card(monkeypatch):
    """Stands in for `device="cuda"`, and counts its transfers and waits."""

    def choose(device="auto", *rest, choose=Hardware.choose, **options):
        chosen = choose("cpu", *rest, **options)
        return replace(chosen, device=simulated_gpu.DEVICE) if device == "cuda" else chosen

    monkeypatch.setattr(Hardware, "choose", choose)
    monkeypatch.setitem(memory._BEST_BATCH, "meta", 32)
    with simulated_gpu.simulation() as counts:
        yield counts


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.5},
        {"method": "eap-ig", "steps": 2, "edges": 3},
        {"steps": 12, "edges": 12, "criterion": "margin"},
    ],
    ids=["sequential", "eap-ig", "learned"],
)
def test_a_search_gives_what_it_does_on_the_cpu(planted, colour_pairs, card, options):
    here, there = (
        vicd.discover(planted, colour_pairs, 1, samples=8, device=device, **FP32, **options)
        for device in ("cpu", "cuda")
    )
    assert card["transfers"] and here == there
    assert there.scores == pytest.approx(here.scores, abs=1e-3)
    np.testing.assert_allclose(there.heat.effects, here.heat.effects, atol=1e-2)


def test_steering_gives_what_it_does_on_the_cpu(planted, colour_pairs, red_circuit, card):
    options = {"steps": 3, "samples": 8, "controls": True, **FP32}
    here, there = (
        vicd.steer(planted, red_circuit, colour_pairs, device=device, **options)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(there.strengths, here.strengths, atol=1e-3)
    assert card["transfers"] and there.evaluation == here.evaluation


def test_an_edge_test_makes_one_transfer(card):
    engine = Engine(vicd.load_model(tiny.timm_vit()).vit, Hardware.choose("cuda", "fp32"))
    batch = MiningBatch("", lambda: tiny.random_pixels(2, 0), lambda logits: logits[:, 0])
    tester, graph = EdgeTester(engine, [batch]), engine.graph
    tester.begin(graph.full())
    tester.focus(graph.full(), 2)
    tester.scores(0)
    card.clear()
    for sender in range(graph.upstream(2)):
        tester.scores(0, sender)
        tester.remove(sender)
    assert +card == {"transfers": graph.upstream(2)}


def test_gate_gradients_are_right_and_never_wait_for_a_layer(card):
    def run(device, depth):
        vit = vicd.load_model(tiny.timm_vit(depth=depth)).vit
        engine = Engine(vit, Hardware.choose(device, "fp32"))
        model = GatedModel(engine, vit.graph.full(), 2)
        batch, _ = engine.load(*tiny.random_pixels(2, 0))
        gates = torch.rand(2, *vit.graph.full().shape, generator=torch.Generator().manual_seed(0))
        card.clear()
        return model.gradients(batch, gates, lambda logits: logits[:, 0])[1], +card

    (expected, _), (found, deep), (_, shallow) = run("cpu", 4), run("cuda", 4), run("cuda", 1)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)
    assert deep == shallow == {"transfers": 2}
