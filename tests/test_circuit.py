import json
from dataclasses import replace
from pathlib import Path

import pytest
import tiny

import vicd


@pytest.fixture
def saved(red_circuit, tmp_path):
    red_circuit.save(tmp_path / "red.json")
    return tmp_path / "red.json"


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_circuit_survives_saving(red_circuit, saved):
    loaded = vicd.load_circuit(saved)
    assert loaded == red_circuit
    for name in ("used", "scores", "discovery", "evaluation", "samples"):
        assert getattr(loaded, name) == getattr(red_circuit, name)
    assert (loaded.thumbnails == red_circuit.thumbnails).all()


def test_format_1_still_opens():
    circuit = vicd.load_circuit(Path(__file__).parent / "formats" / "circuit-1.json")
    assert (set(circuit), circuit.target) == (tiny.PLANTED, "red thing")
    assert circuit.evaluation.accuracy == 1
    assert circuit.discovery.settings.retain == 0.9
    assert len(circuit.thumbnails) == len(circuit.samples) == 2
    assert circuit.model.weights == vicd.load_model(tiny.planted_vit()).card.weights


def test_set_operations(planted, red_circuit, colour_pairs):
    green = vicd.discover(planted, colour_pairs, "green thing", threshold=0.5)
    both = red_circuit | green
    assert (len(both), both.target) == (5, "red thing, green thing")
    assert set(both.used) == set(red_circuit.used + green.used)
    assert not both.scores and both.evaluation is None
    assert set(both - green) == set(both & red_circuit) == tiny.PLANTED
    assert vicd.evaluate(planted, both, colour_pairs).accuracy == 1

    cut = red_circuit - red_circuit.with_edges(["input->a0"])
    assert (len(cut), len(cut.live())) == (2, 0)
    with pytest.raises(vicd.InputError, match="one model"):
        red_circuit | replace(green, model=replace(green.model, weights="other"))


def test_saving_replaces_a_different_circuit_only_on_request(red_circuit, saved):
    red_circuit.save(saved)
    smaller = red_circuit.with_edges(["input->logits"])
    with pytest.raises(vicd.InputError, match="--force"):
        smaller.save(saved)
    smaller.save(saved, force=True)
    assert vicd.load_circuit(saved) == smaller


def test_a_failed_write_leaves_the_old_file(red_circuit, saved, monkeypatch):
    def disk_full(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in saved.parent.glob("*.*")}
    monkeypatch.setattr(Path, "write_bytes", disk_full)
    with pytest.raises(OSError, match=r"red\.json"):
        red_circuit.with_edges([]).save(saved, force=True)
    assert {path: path.read_bytes() for path in saved.parent.glob("*.*")} == before


def test_edited_edges_lose_the_stored_figures(saved):
    edit(saved, edges=["m1->logits"])
    circuit = vicd.load_circuit(saved)
    assert (circuit.edges, circuit.evaluation) == (("m1->logits",), None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(red_circuit, saved, encoding):
    saved.write_text(saved.read_text(), encoding=encoding, newline="\r\n")
    assert vicd.load_circuit(saved).evaluation == red_circuit.evaluation


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "Upgrade vicd"),
        ({"format": "1"}, "must be a whole number"),
        ({"edges": ["m1->a0"]}, "'m1->a0' is not an edge"),
        ({"edges": "all"}, "edges: "),
        ({"target": "green thing"}, "must name the same classes"),
        ({"layers": 10**9}, "layers: "),
    ],
)
def test_broken_files_name_the_cause(saved, changes, message):
    edit(saved, **changes)
    with pytest.raises(vicd.InputError, match=message):
        vicd.load_circuit(saved)


def test_a_truncated_file_names_the_cause(saved):
    saved.write_bytes(saved.read_bytes()[:300])
    with pytest.raises(vicd.InputError, match="not valid JSON"):
        vicd.load_circuit(saved)
