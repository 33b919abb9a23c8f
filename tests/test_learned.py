import shutil

import pytest
import reference
import tiny
import torch

import vicd
from vicd.discovery.sizing import Validator
from vicd.engine.gating import GatedModel
from vicd.engine.memory import Footprint


@pytest.fixture(scope="module")
def problem():
    """A random model, the target's usable pairs, and pairs that the model takes for others."""
    module = tiny.timm_vit(seed=3)
    signal, baseline, target = tiny.usable_pairs(module, 120)
    splits = ["mining", "mining", "validation", "test"] * 30
    pairs = list(zip(signal, baseline, [target] * 120, splits, strict=True))
    pairs += zip(baseline.roll(1, dims=0), baseline, ["other"] * 120, splits, strict=True)

    def discover(**options):
        return vicd.discover(module, pairs, target, **{"precision": "fp32", "steps": 80} | options)

    return discover, module, pairs, target


@pytest.fixture
def steps_taken(monkeypatch):
    """Counts training steps, and presses Ctrl-C after `limit` of them."""

    class Taken(list):
        limit = None

    taken, gradients = Taken(), GatedModel.gradients

    def counted(*arguments):
        if len(taken) == taken.limit:
            raise KeyboardInterrupt
        taken.append(1)
        return gradients(*arguments)

    monkeypatch.setattr(GatedModel, "gradients", counted)
    return taken


def test_the_goals_hold_on_validation_pairs(problem):
    discover, module, pairs, target = problem
    circuit = discover(retain=0.5, false_fire=0.3, agreement=0.5)

    def run(label):
        chosen = [pair[:2] for pair in pairs if pair[2:] == (label, "validation")]
        signal, baseline = map(torch.stack, zip(*chosen, strict=True))
        logits = reference.patched_logits(module, signal, baseline, circuit.edges)
        return logits, module(signal), module(baseline)

    logits, full, empty = run(target)
    moves = zip(logits - empty, full - empty, strict=True)
    assert len(circuit) < circuit.evaluation.total_edges
    # False fire alone ruled out a smaller circuit.
    assert any(p.edges < len(circuit) and p.false_fire for p in circuit.discovery.tried)
    assert (logits.argmax(dim=1) == target).float().mean() >= 0.5
    assert torch.stack([torch.stack(move).corrcoef()[0, 1] for move in moves]).mean() >= 0.5
    assert (run("other")[0].argmax(dim=1) == target).float().mean() <= 0.3
    assert circuit.scores.keys() == set(circuit)
    assert circuit.discovery.negatives == "60 pairs of 1 other class"


def test_learning_beats_random_edges(problem):
    learned = problem[0](edges=15).evaluation
    random = [problem[0](edges=15, method="random", steps=None, seed=seed) for seed in range(5)]
    assert learned.agreement > max(circuit.evaluation.agreement for circuit in random) + 0.1


def test_negatives_are_recorded_and_never_tested_on(planted, colour_pairs):
    circuit = vicd.discover(planted, colour_pairs, "red thing")
    negatives = [used for used in circuit.used if used.pair.startswith("Green")]
    assert {used.split for used in negatives} == {"mining negatives", "validation negatives"}
    result = vicd.evaluate(planted, circuit, colour_pairs, all_pairs=True)
    assert result.figures["false_fire"].count == 50 - len(negatives)


def test_one_class_gets_made_negatives_and_no_false_fire(planted, colour_pairs, tmp_path):
    for side in ("signal", "baseline"):
        shutil.rmtree(colour_pairs / side / "Green Thing")
    circuit = vicd.discover(planted, colour_pairs, "red thing")
    assert set(circuit) == tiny.PLANTED
    assert circuit.evaluation.false_fire is None
    page = vicd.report(circuit, tmp_path / "red.html").read_text(encoding="utf-8")
    assert "made pairs, whose signal is another photo" in page
    assert "evaluate on a folder with other classes" in page


def test_the_run_says_when_no_size_meets_the_goals(problem, monkeypatch):
    monkeypatch.setattr(Validator, "first_that_holds", lambda self, masks: None)
    circuit = problem[0]()
    assert len(circuit) == circuit.evaluation.total_edges
    assert "No smaller circuit met the goals" in circuit.evaluation.notes[0]


@pytest.mark.parametrize(("share", "precision"), [(0.3, "fp32"), (0.97, "bf16")])
def test_a_stopped_run_resumes_to_the_same_file(problem, steps_taken, tmp_path, share, precision):
    options = {"retain": 0.6, "precision": precision}
    problem[0](out=tmp_path / "whole.json", **options)
    whole = len(steps_taken)
    steps_taken.limit = whole + int(share * whole)
    with pytest.raises(KeyboardInterrupt):
        problem[0](out=tmp_path / "resumed.json", **options)
    steps_taken.clear()
    problem[0](out=tmp_path / "resumed.json", **options)
    assert (tmp_path / "resumed.json").read_bytes() == (tmp_path / "whole.json").read_bytes()
    assert share < 0.9 or len(steps_taken) < whole / 2


def test_a_changed_negative_is_another_job(planted, colour_pairs, tmp_path):
    circuit = vicd.discover(planted, colour_pairs, "red thing", out=tmp_path / "red.json")
    name = next(used.pair for used in circuit.used if used.split == "mining negatives")
    tiny.coloured(2, 0).save(colour_pairs / "baseline" / f"{name}.png")
    with pytest.raises(vicd.InputError, match="--force"):
        vicd.discover(planted, colour_pairs, "red thing", out=tmp_path / "red.json")


def test_little_memory_changes_no_score(problem, monkeypatch):
    roomy = problem[0](edges=15, precision="bf16")
    monkeypatch.setattr(Footprint, "baselines_to_keep", lambda self, size: 3)
    monkeypatch.setattr(Footprint, "plans_at_once", lambda self, size: 2)
    tight = problem[0](edges=15, precision="bf16")
    assert (tight.scores, tight.evaluation) == (roomy.scores, roomy.evaluation)
