"""Planning and resuming 20,000 jobs, comparing 1,000 circuits, and drawing a page.

The circuits are random, and stand in for ones that would take weeks to find.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import VIT_TI, seconds
from playwright.sync_api import sync_playwright

import vicd
from vicd.core.heat_maps import HeatMaps
from vicd.core.outline import Outline
from vicd.core.study_folder import Outcome, StudyFolder
from vicd.studies.job import Machine
from vicd.studies.plan import Plan
from vicd.studies.spec import read_study

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pairs", type=Path, help="of ten classes")
parser.add_argument("circuit", type=Path, help="of a model with ViT-B's edges")
options = parser.parse_args()
like, rng = vicd.load_circuit(options.circuit), np.random.default_rng(0)
graph = like.model.graph


def command(name, *arguments):
    line = [sys.executable, "-m", "vicd", *map(str, arguments)]
    taken = seconds(lambda: subprocess.run(line, check=True, capture_output=True))
    print(f"| {name} | {taken:.1f} s |", flush=True)


def planning(root):
    file, folder = root / "study.toml", StudyFolder(root / "out")
    pairs = json.dumps(str(options.pairs.resolve()))
    file.write_text(f'model = "{VIT_TI}"\npairs = {pairs}\nseeds = 2000\n')
    command("planning 20,000 jobs", "study", file, "--out", folder.root, "--dry-run")
    (folder.root / "circuits").mkdir(parents=True)
    outline = Outline.of(like, "")
    for job in Plan(read_study(file), root, Machine("auto", 1, "auto", None)).jobs:
        bits = rng.bytes(len(outline.bits) // 2).hex()
        own = {"name": job.output, "targets": job.targets, "settings": job.settings, "bits": bits}
        folder.record(Outcome(job=job.name, seconds=1, outline=outline.model_copy(update=own)))
        job.path(folder.root).touch()
    command("finding that all are done", "study", file, "--out", folder.root, "--dry-run")
    command("writing their tables, figures and report", "study", file, "--out", folder.root)
    command("the same command again", "study", file, "--out", folder.root)


def comparing(root):
    for number in range(1000):
        edges = tuple(rng.choice(like.order, len(like), replace=False).tolist())
        circuit = replace(like, targets=(number // 20,), edges=edges, heat=None, thumbnails=None)
        card = replace(circuit.model, head=None)
        replace(circuit, model=card).save(root / "circuits" / f"{number}.json")
    command("comparing 1,000 circuits of 50 classes", "compare", root / "circuits")
    command("the same with all files", "compare", root / "circuits", "--out", root / "compared")


def drawing(root):
    """The worst case: every edge has heat maps, of ViT-B/16's 14 × 14 patches."""
    shapes = ((4, count, 14, 14) for count in (graph.total_edges, len(graph.senders)))
    heat = HeatMaps(like.heat.photos, *map(rng.standard_normal, shapes))
    path = vicd.report(replace(like, edges=like.order, heat=heat), root / "page.html")
    painted = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        taken = seconds(lambda: (page.goto(path.as_uri()), page.evaluate(painted)))
        click = seconds(lambda: (page.click("[data-node=m5]"), page.evaluate(painted)))
    print(
        f"| a page of {path.stat().st_size / 1e6:.1f} MB | {taken:.2f} s, a click {click:.2f} s |"
    )


for measure in (drawing, comparing, planning):
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary))
