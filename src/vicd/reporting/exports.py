"""A circuit in other tools' formats. See docs/formats.md."""

import io
import json
from collections.abc import Callable

from vicd.core.circuit import Circuit
from vicd.core.tables import csv_bytes

_USUAL_HEAD_WIDTH = 64


def eap_graph(circuit: Circuit) -> bytes:
    """EAP-IG's graph has an edge into each head's query, key and value, where we have one."""
    graph, kept = circuit.model.graph, set(circuit)
    edges: dict[str, dict[str, float]] = {}
    for name in graph.names(graph.full()):
        entry = {"score": circuit.scores.get(name, 0.0), "in_graph": name in kept}
        ends = [f".h{head}<{letter}>" for head in range(graph.heads) for letter in "qkv"]
        edges |= {name + end: entry for end in (ends if "->a" in name else [""])}
    sends = [bool(row.any()) for row in circuit.mask]
    nodes = zip([*graph.senders, "logits"], [*sends, True], strict=True)
    config = {
        "n_layers": graph.layers,
        "n_heads": graph.heads,
        "parallel_attn_mlp": False,
        "d_model": circuit.model.width or _USUAL_HEAD_WIDTH * graph.heads,
    }
    content = {"cfg": config, "nodes": {n: {"in_graph": used} for n, used in nodes}, "edges": edges}
    return json.dumps(content).encode()


def edge_table(circuit: Circuit) -> bytes:
    columns = "edge", "sender", "receiver", "score"
    rows = ((name, *name.split("->"), circuit.scores.get(name, "")) for name in circuit)
    return csv_bytes(columns, (dict(zip(columns, row, strict=True)) for row in rows))


def graphml(circuit: Circuit) -> bytes:
    import networkx

    network = networkx.DiGraph(model=circuit.model.name, target=circuit.target)
    for name in circuit:
        score = {"score": circuit.scores[name]} if name in circuit.scores else {}
        network.add_edge(*name.split("->"), kind="edge", **score)
    # Without these, no path would lead through an attention block.
    for head in [node for node in network if ".h" in node]:
        network.add_edge(head.split(".")[0], head, kind="head input")
    graph = circuit.model.graph
    for node, attributes in network.nodes(data=True):
        sublayer = node.split(".")[0]
        attributes["depth"] = graph.receivers.index(sublayer) + 1 if node != "input" else 0
    content = io.BytesIO()
    networkx.write_graphml(network, content, named_key_ids=True)
    return content.getvalue()


WRITERS: dict[str, Callable[[Circuit], bytes]] = {
    ".json": eap_graph,
    ".csv": edge_table,
    ".graphml": graphml,
}
