"""The report: one HTML file that needs nothing else."""

import base64
import io

import numpy as np
from PIL import Image

from vicd.core.circuit import Circuit
from vicd.core.results import describe_counts
from vicd.reporting.chart import Chart
from vicd.reporting.edges import main_edges_first
from vicd.reporting.templating import render
from vicd.reporting.wiring import Wiring

_BOLD_AT_FIRST = 75


def render_page(circuit: Circuit) -> str:
    edges, graph = main_edges_first(circuit), circuit.model.graph
    pictures = [] if circuit.thumbnails is None else list(circuit.thumbnails)
    curve = circuit.evaluation and circuit.evaluation.curve
    return render(
        "page.html",
        circuit=circuit,
        graph=graph,
        evaluation=circuit.evaluation,
        discovery=circuit.discovery,
        chart=curve and Chart(curve, graph.total_edges),
        edges=edges,
        bold=min(len(edges), _BOLD_AT_FIRST) if circuit.scores else len(edges),
        wiring=Wiring(graph, edges),
        samples=[
            (sample, *map(_data_url, sides))
            for sample, sides in zip(circuit.samples, pictures, strict=False)
        ],
        describe_counts=describe_counts,
    )


def _data_url(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
