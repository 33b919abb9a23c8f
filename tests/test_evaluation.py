import shutil

import numpy as np
import pytest
import reference
import tiny
import torch
from scipy.stats import binomtest

import vicd
from vicd.evaluation.statistics import mean_cosine, rate


def auc(xs, ys):
    return sum((xs[i + 1] - xs[i]) * (ys[i] + ys[i + 1]) / 2 for i in range(len(xs) - 1))


def test_every_figure_matches_its_definition():
    module = tiny.timm_vit(seed=3)
    mining = tiny.usable_pairs(module, 8)
    target, (signal, baseline) = mining[2], tiny.random_pixels(300, 7)
    is_own = torch.arange(300) < 150
    pairs = [(*sides, target, "mining") for sides in zip(*mining[:2], strict=True)]
    pairs += [
        (*sides, target if own else "other", "test")
        for *sides, own in zip(signal, baseline, is_own, strict=True)
    ]
    circuit = vicd.discover(module, pairs, target, threshold=0.03, precision="fp32")
    result, graph = circuit.evaluation, circuit.model.graph

    full, empty = module(signal), module(baseline)
    kept = reference.patched_logits(module, signal, baseline, circuit.edges)
    rest = reference.patched_logits(
        module, signal, baseline, graph.names(graph.full() & ~circuit.mask)
    )
    on_signal, on_baseline, fired, survived = (
        x.argmax(1) == target for x in (full, empty, kept, rest)
    )
    usable, quiet = is_own & on_signal & ~on_baseline, ~is_own & ~on_signal & ~on_baseline
    moves = zip((kept - empty)[usable], (full - empty)[usable], strict=True)

    assert result.pairs == usable.sum()
    assert 0 < result.accuracy == pytest.approx(fired[usable].float().mean())
    assert 0 < result.false_fire == pytest.approx(fired[quiet].float().mean())
    assert result.knockout_accuracy == pytest.approx(survived[usable].float().mean())
    assert result.agreement == pytest.approx(np.mean([np.corrcoef(*m)[0, 1] for m in moves]), 1e-4)
    assert (result.full_accuracy, result.empty_accuracy) == (1, 0)
    assert result.dropped == {
        "that the model misclassifies": (is_own & ~on_signal).sum(),
        "whose baseline gives the class away": (is_own & on_signal & on_baseline).sum(),
    }

    def margin(logits):
        others = logits[usable][:, torch.arange(5) != target]
        return float((logits[usable, target] - others.exp().sum(dim=1).log()).mean())

    shares, recovered = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1], []
    for share in shares:
        edges = circuit.resized(int(share * graph.total_edges)).edges
        logits = reference.patched_logits(module, signal, baseline, edges)
        recovered.append((margin(logits) - margin(empty)) / (margin(full) - margin(empty)))
        (point,) = (point for point in result.curve.points if point.edges == len(edges))
        assert point.accuracy == pytest.approx((logits.argmax(1) == target)[usable].float().mean())
    assert result.curve.cpr == pytest.approx(auc(shares, recovered), abs=1e-3)
    assert result.curve.cmd == pytest.approx(auc(shares, [abs(1 - f) for f in recovered]), abs=1e-3)
    assert vicd.evaluate(module, circuit, pairs, precision="fp32") == result


def test_the_planted_circuit_beats_its_controls(red_circuit):
    result = red_circuit.evaluation
    assert (result.accuracy, result.knockout_accuracy, result.false_fire) == (1, 0, 0)
    assert result.random_accuracy < 0.5
    assert result.agreement > 0.99


def test_used_photos_never_count_even_when_renamed(planted, red_circuit, colour_pairs):
    for path in list(colour_pairs.glob("*/*/*.png")):
        path.rename(path.with_name(f"copy of {path.name}"))
    result = vicd.evaluate(planted, red_circuit, colour_pairs, all_pairs=True)
    assert red_circuit.evaluation.pairs < result.pairs == 50 - len(red_circuit.used)


def test_one_class_leaves_false_fire_unmeasured(planted, red_circuit, colour_pairs, tmp_path):
    for side in ("signal", "baseline"):
        shutil.copytree(colour_pairs / side / "red_thing", tmp_path / "flat" / side)
    result = vicd.evaluate(planted, red_circuit, tmp_path / "flat")
    assert result.pairs == red_circuit.evaluation.pairs
    assert result.to_dict()["false_fire"] is None
    assert "unmeasured" in result._repr_html_()


def test_an_unreadable_pair_is_named_and_counted(planted, red_circuit, colour_pairs, caplog):
    broken = next(
        p for p in vicd.load_pairs(colour_pairs) if p.split == "test" and "red" in p.label
    )
    broken.baseline.write_bytes(broken.baseline.read_bytes()[:200])
    result = vicd.evaluate(planted, red_circuit, colour_pairs)
    assert (result.pairs, result.dropped) == (red_circuit.evaluation.pairs - 1, {"unreadable": 1})
    assert str(broken.baseline) in caplog.text


def test_a_circuit_from_other_weights_is_refused(red_circuit, colour_pairs):
    module = tiny.planted_vit()
    module.classifier.bias[0] += 1e-3
    with pytest.raises(vicd.InputError, match="other weights"):
        vicd.evaluate(module, red_circuit, colour_pairs)


@pytest.mark.parametrize(("hits", "count"), [(0, 7), (7, 7), (45, 52), (1, 1)])
def test_rates_have_wilson_intervals(hits, count):
    estimate = rate([True] * hits + [False] * (count - hits))
    expected = binomtest(hits, count).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))


def test_the_interval_of_a_mean_has_the_usual_width():
    estimate = mean_cosine(np.random.default_rng(0).normal(0.5, 0.1, 400))
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * 0.1 / 20, rel=0.1)
