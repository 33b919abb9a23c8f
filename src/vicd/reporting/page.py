"""The report of a circuit: one HTML file that needs nothing else."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from vicd.analysis.findings import Findings
from vicd.core.circuit import Circuit
from vicd.core.grouping import interleaved
from vicd.core.heat_maps import HeatMaps
from vicd.core.ordering import best_edges, named_order
from vicd.core.outline import Outline
from vicd.core.results import describe_counts
from vicd.reporting.chart import Chart
from vicd.reporting.edges import DrawnEdge, bold_at_first, main_edges_first, unscored
from vicd.reporting.templating import render
from vicd.reporting.wiring import Wiring

_MOST_HEAT_BYTES = 2_000_000


def render_page(circuit: Circuit, other: Circuit | None = None) -> str:
    graph, own, theirs = circuit.model.graph, set(circuit), set(other or ())
    curve = circuit.evaluation.curve if circuit.evaluation and circuit.order else None
    chart = curve and Chart(curve, graph.total_edges)
    edges = _page_edges(circuit, other)
    pictures = [] if circuit.thumbnails is None else list(circuit.thumbnails)
    overlap = None if other is None else Findings("", [Outline.of(c, "") for c in (circuit, other)])
    return render(
        "page.html",
        circuit=circuit,
        other=other,
        overlap=overlap and overlap.tables["overlap"][0],
        graph=graph,
        evaluation=circuit.evaluation,
        discovery=circuit.discovery,
        chart=chart,
        own=own,
        theirs=theirs,
        bold=bold_at_first(circuit) + (bold_at_first(other) // 2 if other else 0),
        wiring=Wiring(graph, edges),
        data={
            "sizes": _sizes(circuit, chart, [(e.sender, e.receiver) for e in edges])
            if chart
            else [],
            "heat": circuit.heat and _heat(circuit, circuit.heat),
        },
        samples=[
            (sample, *map(_data_url, sides))
            for sample, sides in zip(circuit.samples, pictures, strict=False)
        ],
        describe_counts=describe_counts,
    )


def _page_edges(circuit: Circuit, other: Circuit | None) -> list[DrawnEdge]:
    """Two circuits take turns, so that the main edges are of both. The curve's come last."""
    ours, theirs = main_edges_first(circuit), main_edges_first(other) if other else []
    in_turn = (edge.name for edge in interleaved([ours, theirs]))
    drawn, graph = {edge.name: edge for edge in theirs + ours}, circuit.model.graph
    return [drawn.get(n) or unscored(graph, n) for n in dict.fromkeys([*in_turn, *circuit.order])]


def _sizes(circuit: Circuit, chart: Chart, edges: list[tuple[int, int]]) -> list[dict[str, Any]]:
    """Each point of the curve, with a 1 or a 0 for each of the page's edges."""
    graph = circuit.model.graph
    order, places = named_order(graph, circuit.order), tuple(np.transpose(edges))
    return [
        {
            "has": "".join(map(str, best_edges(graph, order, point.edges)[places].astype(int))),
            "x": chart.x(point.edges),
            "isOwn": point.edges == len(circuit),
            "text": "{} edges: accuracy {}, agreement {}, false fire {}".format(*point.cells()),
        }
        for point in chart.curve.points
    ]


def _heat(circuit: Circuit, heat: HeatMaps) -> dict[str, Any]:
    photos = slice(max(1, _MOST_HEAT_BYTES // heat.effects[0].size))
    return {
        "photos": list(map(_data_url, heat.photos[photos])),
        "grid": heat.effects.shape[2:],
        "effects": _packed(heat.effects[photos], circuit.edges),
        "attention": _packed(heat.attention[photos], circuit.model.graph.senders),
    }


def _packed(maps: np.ndarray, names: tuple[str, ...]) -> dict[str, Any]:
    """One signed byte for each cell, and one scale for each map."""
    scales = np.abs(maps).max(axis=(2, 3), keepdims=True).astype(float) / 127
    cells = np.round(maps / np.where(scales > 0, scales, 1)).astype(np.int8)
    return {
        "names": names,
        "scales": [float(f"{scale:.3g}") for scale in scales.flat],
        "cells": base64.b64encode(cells.tobytes()).decode(),
    }


def _data_url(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
