"""How results show themselves in a notebook."""

from vicd.core.results import Evaluation
from vicd.reporting.templating import render


def evaluation_html(evaluation: Evaluation) -> str:
    return render("figures.html", evaluation=evaluation)
