"""What a defence does to attacked and to clean photos."""

from collections import Counter
from collections.abc import Callable, Sequence

from vicd.core.errors import InputError
from vicd.core.results import describe_counts
from vicd.core.steering_results import DefenceEvaluation
from vicd.engine.patching import Engine
from vicd.evaluation.trials import (
    Aim,
    Trial,
    batches,
    by_group,
    compared,
    outcomes,
    outputs,
    with_guessed_truths,
)
from vicd.models.model import Model
from vicd.models.vit import Logits, Pixels

_GUESSED = (
    "No folder is named after a class of the model's, so accuracy here is agreement with the plain "
    "model's answer for the clean photo."
)
_UNMEASURED = (
    "No test photo is of the word's own class, so what the defence costs that class is unmeasured. "
    "To measure it, evaluate on a labelled folder that has such photos."
)


def judge_defence(
    model: Model,
    engine: Engine,
    aim: Aim,
    trials: Sequence[Trial],
    runs: Sequence[Callable[[Pixels], Logits]],
    notes: tuple[str, ...],
) -> tuple[DefenceEvaluation, list[DefenceEvaluation]]:
    """The first run against the plain model, and then against each other run."""
    skipped = Counter[str]()
    stream = batches(model, trials, engine.batch_size, skipped)
    trials, logits = outputs("Testing", [engine.forward, *runs], stream, len(trials))
    named = any(trial.truth is not None for trial in trials)
    trials = with_guessed_truths(trials, logits[0])
    if not named and any(trial.truth is not None for trial in trials):
        notes += (_GUESSED,)
    plain, steered, *others = (outcomes(trials, own, aim.targets) for own in logits)
    if not (figures := compared(trials, plain, steered)):
        raise InputError(
            "No test photo is of a class that the model has, or has a word that names one. "
            f"Photos that shaped the defence do not count. {describe_counts(skipped)}".strip()
        )
    if unknown := sum(t.truth is None and (t.lure is None or aim.goal == "defend") for t in trials):
        notes += (f"No accuracy counts the {unknown} images whose class the model lacks.",)
    if aim.goal == "defend" and "own_accuracy" not in figures:
        notes += (_UNMEASURED,)
    evaluation = DefenceEvaluation(
        goal=aim.goal,
        target=", ".join(map(aim.labels.name, aim.targets)),
        precision=engine.hardware.precision,
        figures=figures,
        groups=by_group(trials, plain, steered),
        skipped=skipped,
        notes=notes,
    )
    against = (
        {"figures": compared(trials, other, steered), "groups": by_group(trials, other, steered)}
        for other in others
    )
    return evaluation, [evaluation.model_copy(update=fields) for fields in against]
