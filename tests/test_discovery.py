import shutil

import numpy as np
import pytest
import reference
import tiny
import torch
from PIL import Image

import vicd
from vicd.data.pairs import Pair
from vicd.discovery import METHODS
from vicd.discovery.early_stopping import is_settled
from vicd.engine.edge_tests import EdgeTester
from vicd.engine.memory import Footprint
from vicd.evaluation.statistics import with_margin

MINING = 24


@pytest.fixture(scope="module")
def problem():
    """A random model, and usable pairs with the mining ones first."""
    module = tiny.timm_vit(seed=3)
    signal, baseline, target = tiny.usable_pairs(module, 56)
    splits = ["mining"] * MINING + ["validation"] * 24 + ["test"] * 8
    pairs = list(zip(signal, baseline, [target] * 56, splits, strict=True))

    def discover(**options):
        return vicd.discover(
            module, pairs, target, **{"method": "sequential", "precision": "fp32"} | options
        )

    return discover, module, signal, baseline, target


@pytest.fixture
def tests_made(monkeypatch):
    """Records each edge test on a batch, and presses Ctrl-C after `limit` of them."""

    class Made(list):
        limit = None

    made, scores = Made(), EdgeTester.scores

    def counted(self, number, without):
        if len(made) == made.limit:
            raise KeyboardInterrupt
        made.append((number, without))
        return scores(self, number, without)

    monkeypatch.setattr(EdgeTester, "scores", counted)
    return made


@pytest.mark.parametrize(
    ("criterion", "threshold"), [("logit", 0.01), ("logit", 0.04), ("kl", 0.002), ("margin", 0.02)]
)
def test_exact_picks_the_edges_of_a_naive_loop(problem, criterion, threshold, device):
    discover, module, signal, baseline, target = problem
    signal, baseline = signal[:MINING], baseline[:MINING]
    full = module(signal).softmax(dim=1)

    def score(logits):
        others = logits[:, torch.arange(5) != target]
        return {
            "logit": logits[:, target],
            "kl": -(full * (full / logits.softmax(dim=1)).log()).sum(dim=1),
            "margin": logits[:, target] - others.exp().sum(dim=1).log(),
        }[criterion].mean()

    circuit = discover(criterion=criterion, threshold=threshold, exact=True, device=device)
    graph = circuit.model.graph
    naive = reference.prune(module, signal, baseline, score, threshold, graph.names(graph.full()))
    assert 3 < len(circuit) < graph.total_edges - 3
    assert set(circuit) == naive


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.5, "exact": True},
        {"threshold": 0.5, "criterion": "margin"},
        {"method": "sequential", "criterion": "kl"},
        {"method": "sequential", "edges": 3},
        {"method": "sequential"},
        {"method": "eap"},
        {"method": "eap-ig", "steps": 3, "edges": 3},
        {"edges": 3},
        {"criterion": "margin", "exact": True},
        {},
    ],
)
def test_a_planted_circuit_is_recovered(planted, colour_pairs, options, precision, device):
    options = options | {"precision": precision, "device": device}
    circuit = vicd.discover(planted, colour_pairs, "red thing", **options)
    assert set(circuit) == tiny.PLANTED


@pytest.mark.parametrize("options", [{"threshold": 0.5}, {"method": "eap"}, {}])
def test_two_targets_give_both_circuits(planted, colour_pairs, options):
    circuit = vicd.discover(planted, colour_pairs, ["red thing", 2], **options)
    assert set(circuit) == tiny.PLANTED | {"input->a1", "a1.h0->logits"}
    assert circuit.evaluation.figures["accuracy_among_targets"].value == 1


@pytest.mark.parametrize("method", ["learned", "sequential", "eap", "eap-ig"])
def test_a_criterion_of_the_users_own_is_followed(planted, colour_pairs, method):
    def both_colours(logits, targets, full):
        return logits[:, 1] + logits[:, 2]

    red = tiny.coloured(0, 0)
    yellow = [
        (
            Image.merge("RGB", (red.split()[0], *tiny.coloured(1, n).split()[1:])),
            tiny.coloured(None, n),
        )
        for n in range(40)
    ]
    target = int(planted.vit(planted.pixels(yellow[0][0])[None]).argmax())
    pairs = [(*sides, target) for sides in yellow]
    circuit = vicd.discover(planted, pairs, target, method=method, criterion=both_colours, edges=5)
    assert set(circuit) == tiny.PLANTED | {"input->a1", "a1.h0->logits"}
    assert circuit.discovery.settings.criterion == "function both_colours"


def test_another_function_of_the_same_name_is_another_job(planted, colour_pairs, tmp_path):
    def discover(scale):
        options = {"criterion": lambda logits, *_: scale * logits[:, 1], "threshold": 0.5}
        return vicd.discover(planted, colour_pairs, 1, out=tmp_path / "red.json", **options)

    assert discover(1) == discover(1)
    with pytest.raises(vicd.InputError, match="--force"):
        discover(2)


def test_early_stopping_saves_tests_and_keeps_the_circuit(problem, tests_made):
    exact = problem[0](threshold=0.04, exact=True)
    exact_tests = len(tests_made)
    early = problem[0](threshold=0.04)
    assert len(tests_made) - exact_tests < 0.9 * exact_tests
    assert len(early & exact) / len(early | exact) > 0.9


def test_early_stopping_seldom_ends_on_the_wrong_side():
    rng, wrong, seen = np.random.default_rng(0), [], []
    for _ in range(500):
        drops = rng.normal(rng.uniform(-1, 1), 1, 128)
        stop = next(n for n in range(8, 129, 8) if is_settled(drops[:n], 0.1, 128, 0.3))
        wrong.append((drops[:stop].mean() < 0.1) != (drops.mean() < 0.1))
        seen.append(stop)
    assert np.mean(wrong) < 0.03
    assert np.mean(seen) < 64


def test_the_threshold_search_takes_the_sparsest_circuit_that_holds(problem):
    discover, module, signal, baseline, target = problem
    circuit = discover(retain=0.6, criterion="kl")
    needed = with_margin(0.6, 24)
    holding = [sweep for sweep in circuit.discovery.sweeps if sweep.validation_accuracy >= needed]
    assert len(holding) < len(circuit.discovery.sweeps)
    assert len(circuit) == min(sweep.edges for sweep in holding)
    logits = reference.patched_logits(module, signal[24:48], baseline[24:48], circuit.edges)
    assert (logits.argmax(dim=1) == target).float().mean() >= needed > 0.69


def test_the_whole_model_is_kept_when_no_pruned_circuit_holds(problem, caplog):
    circuit = problem[0](retain=0.95)
    assert len(circuit) == circuit.evaluation.total_edges
    assert "all edges are kept" in caplog.text


@pytest.mark.parametrize("size", [8, 20, 30])
@pytest.mark.parametrize("method", METHODS)
def test_a_size_can_be_asked_for(problem, size, method):
    circuit = problem[0](edges=size, method=method)
    assert size - 3 <= len(circuit) <= size
    assert circuit.live() == circuit == circuit.resized(len(circuit))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.95])
def test_a_stopped_search_resumes_to_the_same_file(problem, tests_made, tmp_path, share, precision):
    options = {"retain": 0.6, "criterion": "kl", "precision": precision}
    problem[0](out=tmp_path / "whole.json", **options)
    whole = len(tests_made)
    tests_made.clear()
    tests_made.limit = int(share * whole)
    with pytest.raises(KeyboardInterrupt):
        problem[0](out=tmp_path / "resumed.json", **options)
    (journal,) = tmp_path.glob("*.resume")
    journal.write_bytes(journal.read_bytes()[:-4])
    assert not (tmp_path / "resumed.json").exists()

    tests_made.limit = None
    problem[0](out=tmp_path / "resumed.json", **options)
    assert len(tests_made) == whole + 1
    assert (tmp_path / "resumed.json").read_bytes() == (tmp_path / "whole.json").read_bytes()
    assert not journal.exists()


def test_a_changed_photo_is_never_resumed(planted, colour_pairs, tests_made, tmp_path):
    def discover(out):
        return vicd.discover(planted, colour_pairs, "red thing", threshold=0.5, out=out)

    tests_made.limit = 8
    with pytest.raises(KeyboardInterrupt):
        discover(tmp_path / "red.json")
    tests_made.limit = None
    for path in (colour_pairs / "baseline" / "red_thing").iterdir():
        tiny.coloured(2, 0).point(lambda value: value + 40).save(path)
    assert discover(tmp_path / "red.json").scores == discover(None).scores


@pytest.mark.parametrize("kept", [0, 1])
def test_a_small_cache_changes_no_score(problem, monkeypatch, kept):
    options = {"retain": 0.6, "criterion": "kl", "precision": "bf16"}
    roomy = problem[0](**options)
    monkeypatch.setattr(Footprint, "batches_to_keep", lambda self, size: kept)
    assert problem[0](**options).scores == roomy.scores


def test_only_the_pairs_that_are_needed_are_decoded(planted, colour_pairs, monkeypatch):
    decoded, images = set(), Pair.images
    monkeypatch.setattr(Pair, "images", lambda pair: decoded.add(pair) or images(pair))
    vicd.discover(planted, colour_pairs, "red thing", threshold=0.5, samples=8, device="cpu")
    others = [pair for pair in decoded if pair.split != "test"]
    assert {(pair.label, pair.split) for pair in others} == {("red_thing", "mining")}
    assert len(others) == 8


def test_the_seed_changes_the_draw_but_not_the_split(planted, colour_pairs):
    splits = {pair.name: pair.split for pair in vicd.load_pairs(colour_pairs)}
    first, second = (
        vicd.discover(planted, colour_pairs, "red thing", samples=8, seed=seed) for seed in (0, 1)
    )
    assert set(first.used) != set(second.used)
    assert all(used.split.startswith(splits[used.pair]) for used in first.used + second.used)


def test_a_result_is_reused_or_refused_but_not_replaced(
    planted, colour_pairs, tests_made, tmp_path
):
    def discover(target="red thing", threshold=0.5, **options):
        return vicd.discover(planted, colour_pairs, target, threshold=threshold, out=out, **options)

    out = tmp_path / "circuit.json"
    first, saved = discover(), out.read_bytes()
    tests_made.limit = len(tests_made)
    assert discover() == first
    for other in ({"threshold": 0.4}, {"target": "green thing"}):
        with pytest.raises(vicd.InputError, match="--force"):
            discover(**other)
    assert out.read_bytes() == saved
    tests_made.limit = None
    assert discover("green thing", force=True) == vicd.load_circuit(out) != first


def test_an_empty_circuit_is_a_result_like_any_other(planted, colour_pairs, tests_made, tmp_path):
    options = {"target": "red thing", "threshold": 100, "out": tmp_path / "empty.json"}
    assert len(vicd.discover(planted, colour_pairs, **options)) == 0
    tests_made.limit = len(tests_made)
    assert vicd.discover(planted, colour_pairs, **options).evaluation.accuracy == 0


@pytest.mark.parametrize("name", ["circuit.json", "circuit.safetensors"])
def test_other_files_in_the_way_are_refused_first(
    planted, colour_pairs, tests_made, tmp_path, name
):
    (tmp_path / name).write_text("mine")
    with pytest.raises(vicd.InputError, match=f"{name} already exists"):
        vicd.discover(planted, colour_pairs, "red thing", out=tmp_path / "circuit.json")
    assert not tests_made


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "blue thing"}, "no class 'blue thing'"),
        ({"target": "nothing"}, "no pairs of 'nothing'"),
        ({"threshold": 0.1, "retain": 0.9}, "Give only one"),
        ({"threshold": float("nan")}, "--threshold"),
        ({"retain": 90}, "--retain"),
        ({"samples": 0}, "--samples"),
        ({"method": "magic"}, "--method takes learned, sequential"),
        ({"method": "learned", "threshold": 0.1}, "--method learned takes no --threshold"),
        ({"method": "eap", "false_fire": 0.2}, "--method eap takes no --false-fire"),
        ({"method": "eap", "criterion": "kl"}, "that of kl is zero"),
        ({"edges": 5, "agreement": 0.5}, "leave out --false-fire and --agreement"),
        ({"false_fire": 10}, "--false-fire"),
        ({"steps": 0}, "--steps"),
        ({"criterion": lambda logits, targets, full: logits}, "one finite score per pair"),
        ({"criterion": lambda logits, targets, full: logits.argmax(dim=1)}, "yours has none"),
        ({"criterion": "magic"}, "--criterion takes logit, kl, margin"),
        ({"device": "tpu"}, "--device tpu"),
        ({"precision": "fp8"}, "--precision"),
        ({"memory": "6"}, "--memory takes a size with a unit"),
    ],
)
def test_bad_options(planted, colour_pairs, tests_made, options, message):
    with pytest.raises(vicd.InputError, match=message):
        vicd.discover(planted, colour_pairs, **{"target": "red thing"} | options)
    assert not tests_made


def test_too_few_usable_pairs_are_explained(planted, colour_pairs):
    shutil.copytree(colour_pairs / "signal", colour_pairs / "baseline", dirs_exist_ok=True)
    with pytest.raises(
        vicd.InputError, match=r"has 0 of 'red thing'.*baseline gives the class away"
    ):
        vicd.discover(planted, colour_pairs, "red thing")
    circuit = vicd.discover(planted, colour_pairs, "red thing", threshold=0.5, paper_filter=True)
    assert (len(circuit), circuit.evaluation.empty_accuracy) == (0, 1)
