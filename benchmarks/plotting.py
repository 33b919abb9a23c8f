"""The look that the figures share."""

import matplotlib.pyplot as plt
from matplotlib.ticker import PercentFormatter

FIGURES = {"accuracy": "accuracy", "agreement": "agreement", "false_fire": "false fire"}


def panels(rows: list[str], least: float):
    """One row for each title, and one column for each figure, against the share of edges."""
    size = (11, 0.5 + 2.9 * len(rows))
    figure, grid = plt.subplots(len(rows), 3, figsize=size, squeeze=False, layout="constrained")
    for title, row in zip(rows, grid, strict=True):
        for (key, name), axes in zip(FIGURES.items(), row, strict=True):
            axes.set(xscale="log", xlim=(least, 1.05), ylim=(-0.03, 1.03), xlabel="edges kept")
            axes.set_title(f"{title}: {name}", fontsize=10, loc="left")
            axes.set_xticks([s for s in (0.02, 0.05, 0.1, 0.2, 0.5, 1) if s >= least])
            axes.minorticks_off()
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            if key != "agreement":
                axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.grid(color="0.92")
            axes.spines[["top", "right"]].set_visible(False)
    return figure, [dict(zip(FIGURES, row, strict=True)) for row in grid]


def save(figure, path) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.savefig(path, dpi=110)
    print(f"Figure: {path}")
