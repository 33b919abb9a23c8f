import csv
import json
from dataclasses import replace

import networkx
import pytest
import tiny

import vicd


def test_the_eap_graph_has_every_edge_of_theirs(red_circuit, tmp_path):
    graph = json.loads(vicd.export(red_circuit, tmp_path / "eap.json").read_bytes())
    into_a0 = {f"input->a0.h{head}<{letter}>" for head in (0, 1) for letter in "qkv"}
    kept = {name for name, edge in graph["edges"].items() if edge["in_graph"]}
    assert kept == into_a0 | {"a0.h1->m1", "m1->logits"}
    assert len(graph["edges"]) == 6 * (1 + 4) + 3 + 6 + 7
    assert graph["edges"]["m1->logits"]["score"] == red_circuit.scores["m1->logits"]
    assert graph["cfg"] == {"n_layers": 2, "n_heads": 2, "parallel_attn_mlp": False, "d_model": 24}
    nodes = {name for name, node in graph["nodes"].items() if node["in_graph"]}
    assert nodes == {"input", "a0.h1", "m1", "logits"}


def test_the_table_holds_numbers(red_circuit, tmp_path):
    circuit = replace(red_circuit, scores=dict.fromkeys(red_circuit, -0.25))
    rows = csv.DictReader(vicd.export(circuit, tmp_path / "a.csv").read_text().splitlines())
    scores = {f"{row['sender']}->{row['receiver']}": float(row["score"]) for row in rows}
    assert scores == dict.fromkeys(tiny.PLANTED, -0.25)


def test_graphml_leads_from_the_input_to_the_logits(red_circuit, tmp_path):
    network = networkx.read_graphml(vicd.export(red_circuit, tmp_path / "a.graphml"))
    path = ["input", "a0", "a0.h1", "m1", "logits"]
    assert list(networkx.all_simple_paths(network, "input", "logits")) == [path]
    assert network.edges["m1", "logits"]["score"] == red_circuit.scores["m1->logits"]


def test_an_export_never_replaces_its_circuit(red_circuit, tmp_path):
    red_circuit.save(file := tmp_path / "red.json")
    with pytest.raises(vicd.InputError, match="own file"):
        vicd.export(file, file, force=True)
    with pytest.raises(vicd.InputError, match="must end in"):
        vicd.export(file, tmp_path / "red.dot")
    assert vicd.load_circuit(file) == red_circuit
