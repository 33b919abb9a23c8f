"""How results show themselves in a notebook."""

from vicd.core.results import Evaluation
from vicd.core.steering_results import DefenceEvaluation
from vicd.reporting.templating import render


def evaluation_html(evaluation: Evaluation) -> str:
    return render("figures.html", evaluation=evaluation)


def defence_html(evaluation: DefenceEvaluation) -> str:
    return render("defence_figures.html", evaluation=evaluation)
