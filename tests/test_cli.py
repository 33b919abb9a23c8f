import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import tiny

import vicd
from vicd.core import progress


def test_discover_evaluate_and_report(command, planted_folder, colour_pairs, tmp_path):
    out = tmp_path / "red.json"
    options = ["--model", planted_folder, "--target", "red thing", "--out", out]
    code, found = command("discover", colour_pairs, *options)
    assert code == 0
    assert found.startswith(command("evaluate", out, colour_pairs)[1])

    figures = json.loads(command("evaluate", out, colour_pairs, "--json")[1])
    expected = {"edges": 3, "total_edges": 21, "accuracy": 1, "false_fire": 0}
    assert figures.items() >= (expected | {"full_accuracy": 1, "empty_accuracy": 0}).items()
    assert figures.keys() >= {"pairs", "random_accuracy", "agreement", "cpr", "cmd", "curve"}
    assert json.loads(command("report", out, "--json")[1]) == {"report": str(tmp_path / "red.html")}


def test_bad_input_ends_with_one_message(command, planted_folder, colour_pairs, tmp_path):
    (tmp_path / "file").touch()
    options = ["--model", planted_folder, "--target", "red thing", "--out"]
    for arguments, message in [
        (["report", tmp_path / "absent.json"], "no circuit file"),
        (["pairs", tmp_path / "absent", "--out", tmp_path / "out"], "no folder"),
        (["discover", tmp_path, *options, tmp_path / "a.json"], "not a pair folder"),
        (["discover", colour_pairs, *options, tmp_path / "file" / "a.json"], "file"),
    ]:
        code, printed = command(*arguments)
        assert (printed, code.count("\n")) == ("", 0)
        assert code.startswith("Error: ") and message in code


def test_a_search_runs_with_its_bars_hidden(planted, colour_pairs, monkeypatch):
    monkeypatch.setattr(progress, "tqdm", partial(progress.tqdm, disable=True))
    assert set(vicd.discover(planted, colour_pairs, 1, method="sequential")) == tiny.PLANTED


def test_a_report_does_not_load_torch(red_circuit, tmp_path):
    red_circuit.save(tmp_path / "red.json")
    script = "import sys, vicd.cli; vicd.report(sys.argv[1]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "red.json"]).returncode == 0


def test_a_command_has_the_last_word_once_the_model_libraries_are_loaded(tmp_path):
    script = "import timm, vicd.cli; vicd.cli.main()"
    arguments = [sys.executable, "-c", script, "report", tmp_path / "absent.json"]
    ended = subprocess.run(arguments, capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.splitlines()[-1].startswith("Error: ")


def test_the_demo_and_the_tutorial(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code, printed = command("demo", "--json")
    figures = json.loads(printed)
    assert code == 0
    assert figures["accuracy"] >= 0.8 > 0.3 >= figures["random_accuracy"]
    assert figures["edges"] < 0.6 * figures["total_edges"]
    assert "other views of the same" in Path(figures["report"]).read_text(encoding="utf-8")

    tutorial, names = (Path(__file__).parents[1] / "docs/tutorial.md").read_text("utf-8"), {}
    exec("".join(re.findall(r"```python\n(.*?)```", tutorial, re.DOTALL)), names)
    recall = names["defence"].evaluation.figures["asr"]
    assert recall.steered.value < 0.2 < 0.8 < recall.plain.value
    assert "5 jobs" in capsys.readouterr().out


@tiny.needs_imagenette
def test_real_photos_give_a_circuit_that_beats_random_edges(tmp_path):
    summary = vicd.make_pairs(tiny.IMAGENETTE / "val" / "n03888257", tmp_path, limit=50)
    circuit = vicd.discover(tiny.VIT_TI, tmp_path, "parachute", threshold=0.15, samples=4)
    assert summary.made >= 43
    assert circuit.evaluation.accuracy >= 0.7 > 0.3 >= circuit.evaluation.random_accuracy
    assert len(circuit) < 0.7 * circuit.evaluation.total_edges
