"""The look that the figures share, and their files."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

BLUE, ORANGE, GREEN, GREY, INK = "#1763b5", "#c8560a", "#00875f", "#a4abb8", "#1c2330"
COLOURS = (BLUE, ORANGE, GREEN, "#8e44ad", "#e0a100", "#5bb4d8", GREY, "#c8102e", INK, "#8c6d3f")
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "vicd",  # With no dates either, one figure always gives the same file.
    "text.parse_math": False,  # A label may hold dollar signs.
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A browser has fonts of its own.
        yield


@dataclass(frozen=True)
class Plate:
    name: str
    title: str
    caption: str
    figure: Figure

    @cached_property
    def svg(self) -> bytes:
        return self._saved("svg", {"Date": None})

    @property
    def url(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()

    def files(self) -> dict[str, bytes]:
        pdf = self._saved("pdf", {"CreationDate": None})
        return {f"{self.name}.svg": self.svg, f"{self.name}.pdf": pdf}

    def _saved(self, kind: str, metadata: dict[str, None]) -> bytes:
        content = io.BytesIO()
        with styled():
            self.figure.savefig(content, format=kind, metadata=metadata)
        self.figure.set_layout_engine("none")  # Laying it out is most of the work.
        return content.getvalue()


def drawn(plates: Iterable[Plate]) -> list[Plate]:
    with styled():
        return list(plates)


def panels(
    titles: Sequence[str], columns: int, size: tuple[float, float] = (3.7, 2.9)
) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure((size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n, title=t) for n, t in enumerate(titles, 1)]


def add_legend(figure: Figure) -> None:
    entries = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    handles = {label: handle for own in entries for handle, label in own}
    fitting = int(figure.get_figwidth() / (0.7 + 0.075 * max(map(len, handles), default=1)))
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=max(fitting, 1))
