import logging
import os
import sys
from contextlib import nullcontext

import pytest
import tiny
import torch
from hypothesis import settings

import vicd
from vicd.cli import main
from vicd.core import cache
from vicd.studies import inputs, running
from vicd.studies.work import run_job

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

# The workers share the cores. A subprocess needs the same threads to give the same digits.
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
    torch.set_num_threads(max(1, torch.get_num_threads() // int(workers)))
    os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / ".cache")
    return tmp_path / ".cache"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(scope="session")
def planted_folder(tmp_path_factory):
    return tiny.save(tiny.planted_vit(), tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="session")
def planted(planted_folder):
    return vicd.load_model(planted_folder)


@pytest.fixture
def colour_pairs(tmp_path):
    root = tmp_path / "pairs"
    for channel, label in enumerate(["red_thing", "Green Thing"]):
        for number in range(50):
            seed = 100 * channel + number
            sides = tiny.coloured(channel, seed), tiny.coloured(None, seed)
            tiny.write_pair(root, f"{label}/{number}", *sides)
    return root


@pytest.fixture
def red_circuit(planted, colour_pairs):
    return vicd.discover(planted, colour_pairs, "red thing", threshold=0.5)


@pytest.fixture
def ran(monkeypatch):
    """Studies run their jobs in this process, which saves starting workers. Lists those jobs."""
    jobs, threads = [], torch.get_num_threads()

    def here(request):
        def run(ready):
            for job in ready:
                jobs.append(job)
                yield job, run_job(job, request.folder)

        return nullcontext((run, 1))

    inputs.workers_model.cache_clear()
    monkeypatch.setitem(running.BACKENDS, "local", here)
    yield jobs
    torch.set_num_threads(threads)


@pytest.fixture
def command(monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger("vicd"), "handlers", [])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["vicd", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr().out

    return run
