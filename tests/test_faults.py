"""Bad days: each ends in the right result or a clear message."""

import gc
import json
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import tiny
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import vicd
from vicd.core.label_file import read_labels
from vicd.core.locking import exclusive
from vicd.engine.patching import Engine
from vicd.studies.spec import read_study

FORMATS = Path(__file__).parent / "formats"
SEARCH = {"method": "sequential", "samples": 16}
KILLED = """
import os, signal, sys, vicd
from vicd.core.journal import Journal

def recall(journal, key, measure, recall=Journal.recall):
    if len(journal) == 12:
        os.kill(os.getpid(), signal.SIGKILL)
    return recall(journal, key, measure)

Journal.recall = recall
vicd.discover(*sys.argv[1:4], method="sequential", samples=16, out=sys.argv[4])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGKILL")
def test_a_killed_search_resumes(planted_folder, planted, colour_pairs, tmp_path, caplog):
    out = tmp_path / "out" / "red.json"
    arguments = planted_folder, colour_pairs, "red thing", out
    assert subprocess.run([sys.executable, "-c", KILLED, *arguments]).returncode == -signal.SIGKILL
    caplog.set_level("INFO", "vicd")
    resumed = vicd.discover(planted, colour_pairs, "red thing", out=out, **SEARCH)
    assert "Resuming after 12" in caplog.text
    assert resumed.scores == vicd.discover(planted, colour_pairs, "red thing", **SEARCH).scores
    assert {path.name for path in out.parent.iterdir()} == {"red.json", "red.safetensors"}


def test_a_second_run_leaves_the_first_ones_output_alone(planted, colour_pairs, tmp_path):
    file, folder = tmp_path / "red.json", tmp_path / "made"
    with exclusive(file), pytest.raises(vicd.InputError, match="Another run"):
        vicd.discover(planted, colour_pairs, 1, out=file)
    with exclusive(folder, is_folder=True), pytest.raises(vicd.InputError, match="Another run"):
        vicd.attack(colour_pairs / "signal", folder, "word")
    assert not file.exists() and not folder.exists()


def test_running_out_of_memory_shrinks_the_batches(planted, red_circuit, colour_pairs, monkeypatch):
    sizes = []

    def patch(engine, signal, *rest, patch=Engine.patch):
        sizes.append(len(signal))
        if len(signal) > 2:
            raise torch.OutOfMemoryError
        return patch(engine, signal, *rest)

    monkeypatch.setattr(Engine, "patch", patch)
    # A process's own size moves by more than this model's batches take, so it is left out.
    monkeypatch.setattr("vicd.engine.hardware.Hardware.memory_in_use", lambda hardware: 0)
    monkeypatch.setattr("vicd.engine.memory.Footprint._working", lambda _, size: size * 10**8)
    pairs = ((pair.signal, pair.baseline, pair.label) for pair in vicd.load_pairs(colour_pairs))
    found = vicd.evaluate(planted, red_circuit, pairs, memory="1GB")
    assert sizes[:3] == [8, 4, 2] and (found.accuracy, found.pairs) == (
        1,
        red_circuit.evaluation.pairs,
    )


def test_runs_leave_no_tensors_behind(planted, colour_pairs):
    def tensors_after_a_run(seed):
        vicd.discover(planted, colour_pairs, 1, edges=3, steps=4, samples=4, seed=seed)
        gc.collect()
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    assert tensors_after_a_run(0) == tensors_after_a_run(1)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 10**12) | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)
fuzzed = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


def edited(content, data):
    """With one value, at any depth, replaced."""
    if not content or not isinstance(content, dict | list) or not data.draw(st.integers(0, 4)):
        return data.draw(VALUES)
    copy = content.copy()
    key = data.draw(st.sampled_from(list(copy if isinstance(copy, dict) else range(len(copy)))))
    copy[key] = edited(copy[key], data)
    return copy


def damaged(content, data):
    start = data.draw(st.integers(0, len(content)))
    end = data.draw(st.sampled_from([start, start + 1, len(content)]))
    return content[:start] + data.draw(st.binary(max_size=2)) + content[end:]


@fuzzed
@given(st.data())
def test_an_edited_circuit_opens_or_is_refused(tmp_path, data):
    (source,) = (FORMATS / "study-1/circuits").glob("red-thing-sequential-0-*.json")
    shutil.copy(source.with_suffix(".safetensors"), tmp_path / "c.safetensors")
    (tmp_path / "c.json").write_text(json.dumps(edited(json.loads(source.read_bytes()), data)))
    with suppress(vicd.InputError):
        circuit = vicd.load_circuit(tmp_path / "c.json")
        page = vicd.report(circuit, tmp_path / "c.html", force=True)
        assert f"{len(circuit)} of the" in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "content", "read"),
    [
        ("c.json", (FORMATS / "circuit-1.json").read_bytes(), vicd.load_circuit),
        ("d.safetensors", (FORMATS / "defence-1.safetensors").read_bytes(), vicd.load_defence),
        ("s.toml", b'model = "m"\npairs = "."\n[[circuits]]\nthreshold = [1, 2]\n', read_study),
        ("l.csv", b'index,label,prompt\n0,cat,"a cat, asleep"\n1,dog,a dog\n', read_labels),
        ("l.json", b'{"labels": {"0": ["n01440764", "a"], "1": "b"}}', read_labels),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@fuzzed
@given(data=st.data())
def test_a_damaged_file_opens_or_is_refused_by_name(tmp_path, name, content, read, data):
    (tmp_path / name).write_bytes(damaged(content, data))
    try:
        read(tmp_path / name)
    except vicd.InputError as error:
        assert name in str(error)


def test_a_study_of_format_1_still_opens(tmp_path):
    shutil.copytree(FORMATS / "study-1", tmp_path / "study")
    tables = vicd.compare(tmp_path / "study").tables
    assert [row["edges"] for row in tables["circuits"]] == [3, 3, 2, 2]
    assert tables["unions"][0]["two_class"] == 1
    circuit = vicd.load_circuit(tmp_path / "study" / tables["circuits"][0]["circuit"])
    assert set(circuit) == tiny.PLANTED and circuit.heat.effects.shape == (1, 3, 4, 4)
    (tmp_path / "study/study.json").write_text('{"format": 2}')
    with pytest.raises(vicd.InputError, match="Upgrade vicd"):
        vicd.report(tmp_path / "study")
