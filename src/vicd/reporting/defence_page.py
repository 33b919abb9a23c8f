"""The report of a defence."""

from collections.abc import Sequence
from dataclasses import dataclass

from vicd.core.defence import Defence
from vicd.core.steering_results import Setting
from vicd.reporting.templating import render


@dataclass(frozen=True)
class Grid:
    """Settings by last layer and strength, as in the paper's Figs. 6 and 17."""

    settings: Sequence[Setting]

    @property
    def strengths(self) -> list[float]:
        return sorted({setting.strength for setting in self.settings})

    @property
    def rows(self) -> dict[int, list[Setting | None]]:
        found = {(setting.last_layer, setting.strength): setting for setting in self.settings}
        layers = sorted({layer for layer, _ in found}, reverse=True)
        return {layer: [found.get((layer, s)) for s in self.strengths] for layer in layers}


def render_defence_page(defence: Defence) -> str:
    grids = defence.steering.grids if defence.steering else {}
    return render(
        "defence.html",
        defence=defence,
        evaluation=defence.evaluation,
        steering=defence.steering,
        grids={name: Grid(settings) for name, settings in grids.items()},
    )
