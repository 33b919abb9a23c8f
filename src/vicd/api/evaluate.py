"""`evaluate`."""

import os
from pathlib import Path
from typing import Any

from vicd.api.models import ModelSource, defended_model, model_of
from vicd.api.running import runs_a_model
from vicd.core.circuit import Circuit
from vicd.core.circuit_file import as_circuit
from vicd.core.defence import Defence
from vicd.core.defence_file import is_defence, load_defence
from vicd.core.files import PathLike
from vicd.core.labels import Labels, name_key
from vicd.core.model_card import Head
from vicd.core.steering_results import DefenceEvaluation
from vicd.data.folders import is_pair_folder
from vicd.data.loading import PairSource, load_pairs
from vicd.data.pairs import Pairs
from vicd.data.photo_sets import PhotoSet, load_photo_set
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.faithfulness import judge
from vicd.evaluation.robustness import judge_defence
from vicd.evaluation.selection import Selector, unknown_subject
from vicd.evaluation.trials import Aim, in_turn
from vicd.models.model import Model
from vicd.models.zero_shot import with_zero_shot_head
from vicd.steering.task import defended_run

_PUBLISHED_PROMPT = "a photo of a {}."


@runs_a_model
def evaluate(
    model: ModelSource | None,
    circuit: Circuit | Defence | PathLike,
    pairs: PairSource,
    *,
    all_pairs: bool = False,
    paper_filter: bool | None = None,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> Any:
    """Measure a circuit or a defence on test pairs. Photos that shaped it never count.

    Returns an `Evaluation` for a circuit, and a `DefenceEvaluation` for a defence.

    Args:
        model: Its model, or None to load that by name. A CLIP or a backbone gets its stored head.
        pairs: For a defence, this may also be a folder of labelled photos, RTA-100 or SCAM.
        all_pairs: Use every split, as suits a folder that was held out whole.
        paper_filter: Keep pairs whose baseline gives the class away. The default is to do as
            the circuit's search did.
    """
    hardware = Hardware.choose(device, precision, memory)
    if isinstance(circuit, Defence) or (not isinstance(circuit, Circuit) and is_defence(circuit)):
        defence, is_path = load_defence(circuit), isinstance(pairs, str | os.PathLike)
        photos = is_path and not is_pair_folder(root := Path(str(pairs)))
        pairs = load_photo_set(root) if photos else load_pairs(pairs)
        model = defended_model(defence, model, device)
        return _of_defence(model, defence, pairs, all_pairs, hardware)
    circuit = as_circuit(circuit)
    pairs, model = load_pairs(pairs), model_of(circuit.model, model, device)
    if paper_filter is None:
        paper_filter = circuit.has_paper_filter
    selector = Selector(model, Engine(model.vit, hardware), pairs, circuit.targets, paper_filter)
    return judge(selector, circuit, None if all_pairs else "test")[0]


def _of_defence(
    model: Model, defence: Defence, pairs: Pairs, all_pairs: bool, hardware: Hardware
) -> DefenceEvaluation:
    goal, targets = defence.goal, defence.targets
    if any(pair.word for pair in pairs):
        goal = "defend"
    if isinstance(pairs, PhotoSet) and pairs.own_classes and model.text:
        own = list(map(model.labels.name, targets))
        names = {name_key(str(name)): str(name) for p in pairs for name in (p.label, p.subject)}
        labels, head = (
            Labels(tuple(sorted(names.values()))),
            Head("zero-shot", (_PUBLISHED_PROMPT,)),
        )
        model = with_zero_shot_head(model, labels, head, hardware.device)
        targets = tuple(i for name in own for i in model.labels.candidates(name, numbers=False))

    used = {pair.photo for pair in defence.used}
    held_out = [
        p for p in in_turn(pairs, 0) if (all_pairs or p.split == "test") and p.photo not in used
    ]
    alias = None if isinstance(pairs, PhotoSet) else unknown_subject(pairs, model.labels, targets)
    aim = Aim(goal, model.labels, targets, defence.other_class, alias)
    trials = list(aim.trials(held_out, two_way=isinstance(pairs, PhotoSet) and pairs.two_way))
    engine = Engine(model.vit, hardware)
    run = defended_run(engine, defence)
    evaluation, _ = judge_defence(model, engine, aim, trials, [run], pairs.notes)
    return evaluation.model_copy(update={"target": defence.target})
