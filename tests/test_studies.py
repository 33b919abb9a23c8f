import csv
import json
import os
import shutil
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import tiny

import vicd
from vicd.core.locking import exclusive
from vicd.studies import inputs, on_slurm, running

STUDY = """
model = "model"
pairs = "pairs"
seeds = 2
samples = 8

[[circuits]]
threshold = 0.5

[[circuits]]
edges = 4
steps = 12
"""


@pytest.fixture
def study(tmp_path, planted_folder, colour_pairs):
    shutil.copytree(planted_folder, tmp_path / "model")

    def run(text=STUDY, out="out", **options):
        (tmp_path / "study.toml").write_text(text, encoding="utf-8")
        return vicd.study(tmp_path / "study.toml", tmp_path / out, **options)

    return run


def table(folder, name):
    with (folder / "tables" / f"{name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def circuits(folder):
    found = {path.name: vicd.load_circuit(path) for path in folder.glob("circuits/*.json")}
    return {name: (circuit.order, circuit.scores) for name, circuit in found.items()}


def test_a_study_gives_what_discover_gives(study, ran, planted, colour_pairs, tmp_path):
    summary = study(
        "unions = 2\nconsensus = true" + STUDY + "[[circuits]]\nbinary = true\nthreshold = 0.2"
    )
    assert (summary.jobs, summary.failed, summary.worker_seconds > 0) == (8 + 2 + 2 + 5, {}, True)
    assert inputs.workers_model.cache_info().misses == 1
    out = tmp_path / "out"
    row = next(r for r in table(out, "circuits") if (r["method"], r["seed"]) == ("learned", "1"))
    alone = vicd.discover(
        planted, colour_pairs, row["target"], edges=4, steps=12, samples=8, seed=1
    )
    assert vicd.load_circuit(out / row["circuit"]).order == alone.order
    assert {r["two_class"] for r in table(out, "unions") if r["group"] == "sequential"} == {"1.0"}
    assert len(table(out, "binary")) == 1 and len(table(out, "consensus")) == 5
    figures = {
        "curves",
        "stability",
        "inclusion",
        "ridges-1",
        "ridges-2",
        "cores",
        "unions",
        "binary",
    }
    assert {path.stem for path in out.glob("figures/*.pdf")} == figures
    assert vicd.report(out) == summary.report


def test_finished_jobs_stay_and_stale_ones_do_not(study, ran, colour_pairs, tmp_path):
    text = STUDY.partition("[[")[0] + "threshold = 0.5\ntarget = 'red thing'\n"

    def redone(text):
        ran.clear()
        assert study(text).failed == {}
        return len(ran)

    assert [redone(text), redone(text), redone(text.replace("red thing", "RED_THING"))] == [2, 0, 0]
    assert redone(text.replace("seeds = 2", "seeds = 3")) == 1
    assert redone(text.replace("0.5", "0.4").replace("seeds = 2", "seeds = 1")) == 1
    assert [row["threshold"] for row in table(tmp_path / "out", "circuits")] == ["0.4"]
    assert not (tmp_path / "out/tables/stability.csv").exists()

    photo = colour_pairs / "baseline/Green Thing/0.png"
    photo.touch()
    assert redone(text) == 0
    next((tmp_path / "out/circuits").glob("*-1-*.json")).unlink()
    assert redone(text) == 1
    tiny.coloured(None, 999).save(photo)
    assert redone(text) == 2
    module = tiny.planted_vit()
    module.classifier.bias[0] += 0.01
    tiny.save(module, tmp_path / "model")
    assert redone(text) == 2


def test_disjoint_draws_share_no_photo(study, ran, colour_pairs, tmp_path):
    shutil.copytree(colour_pairs, tmp_path / "held")
    text = STUDY.partition("[[")[0].replace("samples = 8", "threshold = 0.5\ntest_photos = 3")
    (tmp_path / "table.csv").write_text("target,threshold\nred_thing,0.3\n2,0.6")
    study(text + "[[circuits]]\n[[circuits]]\ndisjoint = true\nthreshold = 'table.csv'")
    rows = table(tmp_path / "out", "circuits")
    assert {(r["target"], r["threshold"]) for r in rows if r["disjoint"] == "True"} == {
        ("red thing", "0.3"),
        ("green thing", "0.6"),
    }
    assert {row["test_pairs"] for row in rows} == {"3"}
    assert [row["shared_photos"] for row in table(tmp_path / "out", "summary")] == ["1.0", "0.0"]


def test_a_failed_job_is_reported_and_the_rest_go_on(study, ran, command, colour_pairs, tmp_path):
    for path in colour_pairs.glob("signal/Green Thing/*"):
        tiny.coloured(None, int(path.stem)).save(path)
    summary = study("unions = 1" + STUDY)
    assert len(summary.failed) == 6 and len(table(tmp_path / "out", "circuits")) == 4
    assert "Too few usable pairs" in summary.report.read_text("utf-8")
    ran.clear()
    code, printed = command("study", tmp_path / "study.toml", "--out", tmp_path / "out", "--json")
    assert (code, json.loads(printed)["failed"], len(ran)) == (1, summary.failed, 4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("threshold", "treshold", "no key 'treshold' in .circuits.. Did you mean 'threshold'"),
        ("seeds", "seed", "Did you mean 'seeds'"),
        ("steps = 12", "unions = 1", "above the first table"),
        ("samples = 8", "word = 'a'", "belongs in .attack."),
        ("samples = 8", "target = 'red thin'", "Did you mean 'red thing'"),
        ("samples = 8", "target = 'nothing'", "has no pairs of"),
        ("samples = 8", "samples = []", "samples"),
        ("steps = 12", "threshold = 0.1", "Give only one"),
        ("steps = 12", "method = 'eep'", "not 'eep'"),
        ('"pairs"', '"piars"', "does not exist"),
        ('"pairs"', "“pairs”", "plain spaces and quotes"),
        ("seeds = 2", "seeds = 150_000", "limit"),
    ],
)
def test_a_mistake_is_named_before_any_job_runs(study, tmp_path, old, new, message):
    with pytest.raises(vicd.InputError, match=message):
        study(STUDY.replace(old, new))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("count", ["3", '"3"', "3.0"])
def test_a_number_of_seeds_is_a_count_however_it_is_typed(study, count):
    assert study("\ufeff" + STUDY.replace("2\n", f"{count}\r\n", 1), dry_run=True).jobs == 12


def test_a_folder_in_use_is_left_alone(study, tmp_path):
    (tmp_path / "out/tables").mkdir(parents=True)
    with pytest.raises(vicd.InputError, match="--force"):
        study()
    with (
        exclusive(tmp_path / "out", is_folder=True),
        pytest.raises(vicd.InputError, match="Another"),
    ):
        study(force=True)


@contextmanager
def killing_a_worker(folder, kill):
    """As soon as one is in the middle of a job."""
    killed = []

    def watch():
        while not killed and not over.is_set():
            for process in psutil.Process().children(recursive=True):
                try:
                    logs = [Path(file.path) for file in process.open_files()]
                except psutil.Error:
                    continue
                if own := [log.stem for log in logs if log.parent == folder / "logs"]:
                    kill(process)
                    return killed.extend(own)
            time.sleep(0.05)
        return None

    over, thread = threading.Event(), threading.Thread(target=watch)
    thread.start()
    try:
        yield killed
    finally:
        over.set()
        thread.join()


@pytest.fixture
def expected(study, ran, tmp_path):
    study(out="expected")
    running.BACKENDS["local"] = running.local
    return circuits(tmp_path / "expected")


def test_a_killed_local_worker_costs_one_job(study, expected, tmp_path):
    with killing_a_worker(tmp_path / "out", psutil.Process.kill) as killed:
        summary = study(workers=2)
    assert list(summary.failed) == killed != []
    assert study().finished_before == 7
    assert circuits(tmp_path / "out") == expected


def test_a_ray_cluster_that_loses_a_node(study, expected, tmp_path, monkeypatch):
    # Even with usage reports off, a head asks cloud metadata addresses unless it finds this file.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 2")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    own = {"HOME": str(tmp_path), "RAY_AUTH_MODE": "disabled", "RAY_worker_niceness": "0"}
    for name, value in (quiet | own).items():
        monkeypatch.setenv(name, value)
    from ray.cluster_utils import Cluster

    cluster = Cluster(enable_token_auth=False)
    small = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20, "num_gpus": 0}
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False, **small)
        nodes = [cluster.add_node(num_cpus=1, **small) for _ in range(2)]
        monkeypatch.setenv("RAY_ADDRESS", cluster.address)

        def kill_its_node(process):
            above = {parent.pid for parent in process.parents()}
            (node,) = (n for n in nodes if n.all_processes["raylet"][0].process.pid in above)
            process.kill()
            cluster.remove_node(node, allow_graceful=False)

        with killing_a_worker(tmp_path / "out", kill_its_node) as killed:
            summary = study(on="ray")
    finally:
        cluster.shutdown()
    assert killed and summary.failed == {}
    assert circuits(tmp_path / "out") == expected


def test_slurm(study, expected, tmp_path, monkeypatch):
    """Through submitit's local executor, or on a real Slurm if VICD_TEST_SLURM is set."""
    if not os.environ.get("VICD_TEST_SLURM"):
        monkeypatch.setattr(on_slurm, "CLUSTER", "local")
    assert study(on="slurm", workers=2).failed == {}
    assert circuits(tmp_path / "out") == expected
