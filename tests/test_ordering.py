import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import vicd
from vicd.core.graph import Graph
from vicd.core.ordering import best_edges, led_by, order_names
from vicd.discovery.ranked import back_from_logits
from vicd.evaluation.random_circuits import random_order

GRAPH = Graph(3, 2)
seeds, sizes = st.integers(0, 1000), st.integers(0, GRAPH.total_edges + 2)


@given(seeds, sizes)
def test_the_best_edges_are_live_and_lead_to_themselves(seed, size):
    order = random_order(GRAPH, np.random.default_rng(seed))
    mask = best_edges(GRAPH, order, size)
    names = set(GRAPH.names(mask))
    assert size - 5 <= len(names) <= size
    assert reference.live_edges(names) == names
    assert (best_edges(GRAPH, led_by(mask, order), len(names)) == mask).all()


@given(seeds)
def test_building_back_takes_the_best_edge_that_reaches_the_logits(seed):
    scores = np.random.default_rng(seed).random(GRAPH.full().shape)
    left, reached = set(GRAPH.names(GRAPH.full())), {"logits"}
    for edge in order_names(GRAPH, back_from_logits(GRAPH, scores)):
        open_edges = [name for name in left if name.split("->")[1] in reached]
        assert edge == max(open_edges, key=lambda name: scores[GRAPH.locate(name)])
        left.remove(edge)
        reached.add(edge.split("->")[0].split(".")[0])
    assert not left


def test_a_saved_circuit_can_be_resized_but_a_combined_one_cannot(red_circuit, tmp_path):
    red_circuit.save(tmp_path / "red.json")
    larger = vicd.load_circuit(tmp_path / "red.json").resized(10)
    assert len(larger) == 10 and set(larger) > set(red_circuit)
    assert larger.used == red_circuit.used and larger.evaluation is None
    with pytest.raises(vicd.InputError, match="no order"):
        (larger & red_circuit).resized(2)
