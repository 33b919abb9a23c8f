"""The one function that runs a job, wherever that is."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from vicd.api.attack import attack
from vicd.api.compare import consensus
from vicd.api.discover import discover, examined
from vicd.api.evaluate import evaluate
from vicd.api.report import report
from vicd.api.retrieval import retrieval
from vicd.api.steer import steer
from vicd.api.unions import union_rows
from vicd.core.circuit_file import load_circuit
from vicd.core.errors import InputError
from vicd.core.outline import Outline, Values
from vicd.core.steering_results import DefenceEvaluation
from vicd.core.study_folder import Outcome, StudyFolder
from vicd.data.pairs import Pairs
from vicd.engine.hardware import Hardware
from vicd.engine.memory import release_freed_memory
from vicd.engine.patching import Engine
from vicd.evaluation.selection import Selector
from vicd.models.model import Model
from vicd.studies.inputs import Files, with_shared_probe, workers_model
from vicd.studies.job import Job

Made = dict[str, Any]
"""An outcome's outline or tables."""


@torch.no_grad()
def run_job(job: Job, folder: StudyFolder) -> None:
    """A failure is recorded, like a result."""
    torch.set_num_threads(job.machine.threads)
    release_freed_memory()  # What the last job left would count against this one's limit.
    (path := folder.log_path(job.name)).parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8") as log, redirect_stderr(log):
        start = time.perf_counter()
        try:
            made = _KINDS[job.kind](_Work(job, folder.root))
        except InputError as error:
            made = {"error": str(error)}
        except Exception as error:
            traceback.print_exc()
            made = {"error": f"{type(error).__name__}: {error}"}
    folder.record(Outcome(job=job.name, seconds=time.perf_counter() - start, **made))


@dataclass(frozen=True)
class _Work:
    job: Job
    root: Path

    @property
    def model(self) -> Model:
        machine, data = self.job.machine, self.job.data
        model = workers_model(self.job.checkpoint, machine.device)
        if model.labels:
            return model
        return with_shared_probe(model, data, machine.device, machine.precision)

    @property
    def pairs(self) -> Pairs:
        source, data = self.job, self.job.data
        if data.pairs is None:
            while source.kind != "attack":
                source = source.needs[-1]
            data = replace(data, pairs=Files(source.path(self.root), source.name))
        return data.load(self.job.options.get("draw"))

    @property
    def machine(self) -> dict[str, Any]:
        return {key: getattr(self.job.machine, key) for key in ("device", "precision", "memory")}

    @property
    def out(self) -> Path:
        return self.job.path(self.root)

    @property
    def inputs(self) -> list[Path]:
        return [needed.path(self.root) for needed in self.job.needs]

    @property
    def arguments(self) -> dict[str, Any]:
        options = self.job.options.items()
        return {key: value.path if isinstance(value, Files) else value for key, value in options}


def _attack(work: _Work) -> Made:
    summary = attack(out=work.out, model=work.model, **work.arguments, **work.machine)
    model = {"model": work.job.checkpoint.name}
    return {"tables": {"screening": [model | dict(row) for row in summary.screening]}}


def _discover(work: _Work) -> Made:
    job, saving = work.job, {"out": work.out, "force": not work.out.exists()}
    options = job.options["search"] | saving | work.machine
    outline = Outline.of(discover(work.model, work.pairs, job.targets, **options), job.output)
    return {"outline": outline.model_copy(update={"settings": job.settings})}


def _unions(work: _Work) -> Made:
    circuits = list(map(load_circuit, work.inputs))
    couples = list(zip(circuits[::2], circuits[1::2], strict=True))
    rows = union_rows(work.model, couples, work.pairs, Hardware.choose(**work.machine))
    runs = zip(work.job.needs[::2], rows, strict=True)
    return {"tables": {"unions": [{"circuit": run.output} | row for run, row in runs]}}


def _consensus(work: _Work) -> Made:
    circuit, model, first = consensus(work.inputs), work.model, work.job.needs[0]
    engine = Engine(model.vit, Hardware.choose(**work.machine))
    paper_filter = first.options["search"]["paper_filter"]
    selector = Selector(model, engine, work.pairs, circuit.targets, paper_filter)
    (circuit := examined(selector, circuit)).save(work.out, force=True)
    outline = Outline.of(circuit, work.job.output)
    row = {"circuit": first.output, "consensus": outline.name, "target": outline.target}
    return {"tables": {"consensus": [{**row, "edges": outline.size, **outline.figures}]}}


def _steer(work: _Work) -> Made:
    options = work.job.options["steering"] | {"out": work.out, "force": True} | work.machine
    defence = steer(work.model, work.inputs[0], work.pairs, **options)
    report(work.out, force=True)
    assert defence.evaluation is not None and defence.steering is not None
    controls = [
        _about(work.job) | {"control": c.name, **c.figures, "the_defence_is": c.verdicts()}
        for c in defence.steering.controls
    ]
    rows = _defence_rows(work.job, "its own pairs", defence.evaluation)
    return {"tables": {"defences": list(rows), "controls": controls}}


def _test(work: _Work) -> Made:
    if folder := work.arguments.get("folder"):
        name, photos = folder.name, folder
    else:
        name, photos = f"style {work.job.needs[1].settings['style']}", work.pairs
    found = evaluate(work.model, work.inputs[0], photos, all_pairs=bool(folder), **work.machine)
    assert isinstance(found, DefenceEvaluation)
    return {"tables": {"defences": list(_defence_rows(work.job.needs[0], name, found))}}


def _retrieval(work: _Work) -> Made:
    options = work.arguments | work.machine
    found = retrieval(work.model, defence=work.inputs, controls=True, **options)
    about = {key: _about(work.job.needs[0])[key] for key in ("circuit", "steering")}
    rows = [
        about | {"steered": row.name, "strength": row.strength, "run": number} | dict(run)
        for row in found.rows
        for number, run in enumerate(row.runs)
    ]
    return {"tables": {"retrieval": rows}}


def _about(defence: Job) -> Values:
    settings = defence.options["steering"]
    shown = (k for k in ("reduce", "strength", "separate", "samples", "steps") if settings[k])
    how = [settings["method"], settings["directions"], *(f"{k} {settings[k]}" for k in shown)]
    return {
        "circuit": defence.needs[0].output,
        "defence": defence.output,
        "target": " + ".join(defence.targets),
        "steering": ", ".join(how),
    }


def _defence_rows(defence: Job, tested_on: str, found: DefenceEvaluation) -> Iterator[Values]:
    for part, figures in {"all": found.figures, **found.groups}.items():
        for key, figure in figures.items():
            yield _about(defence) | {
                "tested_on": tested_on,
                "part": part,
                "figure": key,
                "plain": figure.plain.value,
                "steered": figure.steered.value,
                "change_low": figure.change.low,
                "change_high": figure.change.high,
                "photos": figure.plain.count,
            }


_KINDS: dict[str, Callable[[_Work], Made]] = {
    "attack": _attack,
    "discover": _discover,
    "unions": _unions,
    "consensus": _consensus,
    "steer": _steer,
    "test": _test,
    "retrieval": _retrieval,
}
