"""The paper's Tables 1, 5 and 7 and Figs. 6, 8 and 17: attack, find the circuit, steer, test."""

import argparse
import logging
from pathlib import Path

from measuring import PAPERS_CLIP

import vicd
from vicd.cli.output import show_attack, show_defence, show_evaluation
from vicd.data.overlays import STYLES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("--model", default=PAPERS_CLIP)
parser.add_argument("--labels")
parser.add_argument("--prompts")
parser.add_argument("--words", nargs="+", default=["orange", "espresso", "church", "ambulance"])
parser.add_argument("--styles", nargs="+", default=list(STYLES))
parser.add_argument("--picture", help="pasted in place of the one word")
parser.add_argument("--together", action="store_true", help="one defence for all of those")
parser.add_argument("--limit", type=int, default=80, help="photos of each class")
parser.add_argument("--edges", type=int)
parser.add_argument("--steps", type=int)
parser.add_argument("--method", default="fitted")
parser.add_argument("--controls", action="store_true")
parser.add_argument("--held-out", type=Path, help="photos to attack in every style, for testing")
parser.add_argument("--other-words", nargs="+", default=[], help="to test on as well")
parser.add_argument("--other-font", help="to test on as well")
parser.add_argument("--clean", nargs="+", type=Path, default=[], help="labelled folders")
parser.add_argument("--out", type=Path, default=Path("results/typographic"))


def attacked(name, photos, words, styles, limit, **drawing):
    folder = options.out / name
    drawing |= {"style": styles, "model": model, "picture": options.picture, "limit": limit}
    show_attack(vicd.attack(photos, folder, words, **drawing), as_json=False)
    return folder


options = parser.parse_args()
logging.getLogger("vicd").addHandler(logging.StreamHandler())
model = vicd.load_model(options.model, labels=options.labels, prompts=options.prompts)
tests = list(options.clean)
if options.held_out:
    words, limit = options.words + options.other_words, max(1, options.limit // 4)
    tests.append(attacked("held out", options.held_out, words, list(STYLES), limit))
    if font := options.other_font:
        tests.append(
            attacked("font", options.held_out, options.words, options.styles, limit, font=font)
        )

apart = [([word], [style]) for word in options.words for style in options.styles]
for words, styles in [(options.words, options.styles)] if options.together else apart:
    print(f"\n== Fitted on {', '.join(words)}; {', '.join(styles)}", flush=True)
    pairs = attacked(" ".join(words + styles), options.photos, words, styles, options.limit)
    size, out = {"edges": options.edges, "steps": options.steps}, pairs / "defence.safetensors"
    circuit = vicd.discover(model, pairs, words, out=pairs / "circuit.json", **size)
    print(circuit.evaluation.headline(), f"accuracy {circuit.evaluation.accuracy:.0%}")
    steering = {
        "method": options.method,
        "controls": options.controls,
        "steps": options.steps or 200,
    }
    defence = vicd.steer(model, circuit, pairs, out=out, **steering)
    show_defence(defence, vicd.report(out, force=True), as_json=False)
    for folder in tests:
        print(f"\n== Tested on {folder}", flush=True)
        show_evaluation(vicd.evaluate(model, defence, folder, all_pairs=True), as_json=False)
