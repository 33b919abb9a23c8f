import csv
import json
import subprocess
import sys
from collections import Counter
from itertools import combinations, product
from statistics import fmean

import numpy as np
import pytest
import reference
import tiny
import torch

import vicd
from vicd.analysis.findings import Findings
from vicd.core.graph import Graph
from vicd.core.model_card import ModelCard
from vicd.core.outline import Outline
from vicd.core.results import UsedPair

CARD = ModelCard("model", "weights", Graph(4, 3), ("=1+1", "</script><b>", "$a$"), {})
EDGES = CARD.graph.names(CARD.graph.full())


def drawn(targets, seed, size=40):
    rng = np.random.default_rng([seed, *targets])
    used = tuple(UsedPair(pair="", photo=str(n), split="mining") for n in range(seed, seed + 4))
    return vicd.Circuit(CARD, targets, tuple(rng.choice(EDGES, size + seed, replace=False)), used)


def jaccard(one, other):
    return len(set(one) & set(other)) / len(set(one) | set(other))


def test_the_tables_match_their_definitions():
    runs = {t: [drawn((t,), seed, 55) for seed in range(4)] for t in range(3)}
    binary = [drawn((0, 2), seed) for seed in range(2)]
    tables = vicd.compare([*runs[0], *runs[1], *runs[2], *binary]).tables
    own, cores = runs[0], {t: set.intersection(*map(set, some)) for t, some in runs.items()}

    row = tables["stability"][0]
    assert row["jaccard"] == pytest.approx(fmean(jaccard(*two) for two in combinations(own, 2)))
    assert (row["runs"], row["edges"], row["core_edges"]) == (4, 56.5, len(cores[0]))
    assert row["shared_photos"] == pytest.approx((3 * 3 + 2 * 2 + 1) / 6 / 4)

    for row, (a, b) in zip(tables["similarity"], combinations(runs, 2), strict=True):
        assert row["jaccard"] == pytest.approx(
            fmean(jaccard(*p) for p in product(runs[a], runs[b]))
        )
        assert row["core_jaccard"] == pytest.approx(jaccard(cores[a], cores[b]))

    a, b = (set().union(*runs[t]) for t in (0, 2))
    parts = {"a_only": a - b, "b_only": b - a, "both": a & b, "neither": set(EDGES) - a - b}
    for part, edges in parts.items():
        assert tables["binary"][0][part] == fmean(len(edges & set(run)) for run in binary)

    tables, counts = vicd.compare(own).tables, Counter(edge for run in own for edge in run)
    shares = [list(counts.values()).count(n) / len(counts) for n in (1, 2, 3, 4)]
    assert [row["share"] for row in tables["inclusion"] if row["share"]] == pytest.approx(shares)
    row = next(row for row in tables["edge_types"] if row["type"] == "head to MLP")
    found = [count for edge, count in counts.items() if ".h" in edge and "->m" in edge]
    assert row["stable"] == pytest.approx(found.count(4) / len(found))
    assert row["unstable"] == pytest.approx(found.count(1) / len(found))


def test_random_circuits_are_at_chance():
    circuits = [drawn((t,), seed, 30 + 5 * t) for t in range(3) for seed in range(30)]
    tables = vicd.compare([*circuits, *(drawn((0, 1), seed) for seed in range(30))]).tables
    for row in tables["stability"] + tables["similarity"]:
        assert row["jaccard"] == pytest.approx(row["chance"], abs=0.015)
    for row in tables["inclusion"]:
        assert row["share"] == pytest.approx(row["chance"], abs=0.06)


def test_groups_part_by_settings_but_not_by_a_threshold_for_each_class():
    def outline(target, seed, **settings):
        own = Outline.of(drawn((target,), seed), "")
        return own.model_copy(update={"settings": {"model": "m", "seed": seed, **settings}})

    circuits = [
        outline(target, seed, method="sequential", threshold=target / 10, samples=samples)
        for target, seed, samples in product(range(2), range(2), (8, 16))
    ] + [outline(0, 0, method="learned", samples=128)]
    labels = [(group.label(), len(group.members)) for group in Findings("", circuits).groups]
    assert labels == [("sequential, samples 8", 4), ("sequential, samples 16", 4), ("learned", 1)]


def test_a_consensus_keeps_the_live_edges_that_most_runs_have():
    runs = [drawn((0,), seed, 25) for seed in range(5)]
    common = {edge for edge in EDGES if sum(edge in set(run) for run in runs) >= 3}
    found = vicd.consensus(runs)
    assert set(found) == reference.live_edges(common) != set()
    assert {pair.photo for pair in found.used} == set(map(str, range(8)))
    with pytest.raises(vicd.InputError, match="same target"):
        vicd.consensus([*runs, drawn((1,), 0)])


def test_unions_match_the_reference(planted, colour_pairs):
    red, green = (vicd.discover(planted, colour_pairs, t, threshold=0.5) for t in (1, 2))
    (row,) = vicd.compare([red, green], pairs=colour_pairs, model=planted).tables["unions"]
    assert (row["edges"], row["two_class"], row["accuracy"]) == (len(red | green), 1, 1)

    lame = green.with_edges(["input->logits"])
    rows = vicd.compare([red.with_edges(red), lame], pairs=colour_pairs, precision="fp32")
    tests = [pair for pair in vicd.load_pairs(colour_pairs) if pair.split == "test"]
    sides = (torch.stack([planted.pixels(p.images()[side]) for p in tests]) for side in (0, 1))
    said = reference.patched_logits(tiny.planted_vit(), *sides, set(red | lame))[:, 1:].argmax(1)
    is_green = torch.tensor([pair.label == "Green Thing" for pair in tests])
    recalls = (said[is_green] == 1).double().mean(), (said[~is_green] == 0).double().mean()
    assert rows.tables["unions"][0]["two_class"] == pytest.approx(fmean(recalls))
    assert rows.tables["unions"][0]["accuracy"] < 1


def test_the_command_needs_no_torch_and_keeps_labels_as_text(tmp_path):
    for target, seed in product(range(3), range(2)):
        drawn((target,), seed).save(tmp_path / "runs" / f"{target}-{seed}.json")
    script = (
        "import sys, vicd.cli\ntry: vicd.cli.main()\nfinally: assert 'torch' not in sys.modules"
    )
    arguments = ["compare", tmp_path / "runs", "--out", tmp_path / "out", "--json"]
    run = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, check=True
    )
    assert len(json.loads(run.stdout)["overlap"]) == 15
    with (tmp_path / "out/tables/stability.csv").open(encoding="utf-8-sig") as file:
        assert [row["target"] for row in csv.DictReader(file)] == ["'=1+1", "</script><b>", "$a$"]
    assert "<b>" not in (tmp_path / "out/report.html").read_text("utf-8")
    assert ">$a$<" in (tmp_path / "out/figures/cores.svg").read_text("utf-8")


def test_circuits_of_other_shapes_are_refused():
    other = vicd.Circuit(ModelCard("small", "w", Graph(1, 1), ("a", "b"), {}), (0,), ())
    with pytest.raises(vicd.InputError, match="layers or heads"):
        vicd.compare([drawn((0,), 0), other])


def test_a_goal_is_never_shown_as_a_figure(planted, colour_pairs):
    alone = [(p.signal, p.baseline, p.label) for p in vicd.load_pairs(colour_pairs)]
    alone = [pair for pair in alone if pair[2] == "red_thing"]
    circuit = vicd.discover(planted, alone, 1, steps=4, samples=4, false_fire=0.3, agreement=0.4)
    row = vicd.compare([circuit, circuit.resized(1)]).tables["circuits"][0]
    assert (row["false_fire_asked"], row["agreement_asked"]) == (0.3, 0.4)
    assert row["agreement"] == circuit.evaluation.agreement and "false_fire" not in row
