import numpy as np
import pytest
import tiny
import torch
from PIL import Image

import vicd
from vicd.core.graph import Graph
from vicd.evaluation.heat_maps import on_patches


def test_every_edge_points_at_the_patches_that_hold_the_object(planted, tmp_path):
    def spotted(seed):
        baseline = np.array(tiny.coloured(None, seed))
        baseline[..., 0] += 90  # Just short of red.
        signal = baseline.copy()
        signal[:4, 4:, 0] = 255
        return Image.fromarray(signal), Image.fromarray(baseline), "red thing"

    circuit = vicd.discover(planted, list(map(spotted, range(40))), "red thing", threshold=0.1)
    circuit.save(tmp_path / "red.json")
    heat = vicd.load_circuit(tmp_path / "red.json").heat
    assert set(circuit) == tiny.PLANTED and heat.effects.shape == (4, 3, 4, 4)
    effects = heat.effects.astype(float)
    assert (effects[:, :, 0, 1:].sum(-1) > 0.97 * np.abs(effects).sum((2, 3))).all()
    assert (heat.photos[:, :40, 60:, 0] > 200).all() and (heat.photos[:, 60:, :, 0] < 160).all()
    # The planted head looks at all 17 tokens alike.
    looks = heat.attention[:, circuit.model.graph.senders.index("a0.h1")]
    assert looks == pytest.approx(1 / 17, rel=0.01)


def test_a_class_tokens_part_is_spread_and_not_lost():
    graph = Graph(2, 2)
    effects = torch.randn(*graph.full().shape, 6, generator=torch.Generator().manual_seed(0))
    effects *= torch.tensor(graph.full())[..., None]
    effects[0, :, :2] = 0  # The input's prefix tokens are the same for every photo.
    torch.testing.assert_close(on_patches(graph, effects, 4).sum(-1), effects.sum(-1))
