import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from vicd.core.graph import Graph
from vicd.evaluation.random_circuits import random_circuit

SMALL = Graph(layers=3, heads=2)


@pytest.mark.parametrize(("heads", "edges"), [(12, 2041), (3, 637)])
def test_edge_counts(heads, edges):
    graph = Graph(12, heads)
    assert graph.total_edges == len(set(graph.names(graph.full()))) == edges


@given(st.sets(st.sampled_from(SMALL.names(SMALL.full()))))
def test_live_edges_are_those_on_a_path(edges):
    assert set(SMALL.names(SMALL.live(SMALL.mask(edges)))) == reference.live_edges(edges)


@pytest.mark.parametrize("name", ["m1->a1", "a0.h0->a0", "m0->m0", "a0.h2->m1", "m0", "a0->m1"])
def test_only_forward_edges_exist(name):
    with pytest.raises(ValueError, match="not an edge"):
        SMALL.mask([name])


def test_random_circuits_have_exactly_as_many_live_edges():
    rng = np.random.default_rng(0)
    for size in range(SMALL.total_edges + 1):
        assert len(reference.live_edges(SMALL.names(random_circuit(SMALL, size, rng)))) == size
