"""The wrong-label control: each method is asked for a class that the model does not see.

`discover` refuses this, since no pair is usable. So the pairs are chosen for their true class and
then relabelled, and each method gets the size of the true class's default circuit.
"""

from dataclasses import replace
from functools import partial

from comparing import Bench, arguments

from vicd.api.splits import choose_splits, negative_candidates
from vicd.core.journal import Journal
from vicd.core.settings import Settings
from vicd.discovery import METHODS
from vicd.discovery.criteria import CRITERIA
from vicd.discovery.task import Task
from vicd.evaluation.curves import points

parser = arguments(__doc__)
parser.add_argument("--target", default="garbage truck")
parser.add_argument("--wrong", default="zebra")
parser.add_argument("--edges", type=int, help="another size")
parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
parser.add_argument("--baseline-samples", type=int, default=128)
options = parser.parse_args()
bench, target = Bench(options), options.target
wrong, size = (
    bench.model.labels.index(options.wrong),
    options.edges or len(bench.circuit("learned", target)),
)


def relabelled(cases):
    return [replace(case, target=wrong) for case in cases]


def measure(name):
    method, samples = METHODS[name], 128 if name == "learned" else options.baseline_samples
    settings = Settings(method=name, criterion=method.criterion, edges=size, samples=samples)
    selector = bench.selector(target, bench.pairs)
    others = negative_candidates(selector, settings) if method.uses_negatives else {}
    splits = choose_splits(selector, settings, others)
    selector.targets = (wrong,)
    task = Task(
        settings,
        CRITERIA.get(method.criterion),
        selector,
        Journal(),
        mining=relabelled(splits.cases("mining")),
        mining_negatives=splits.cases("mining negatives"),
    )
    own = relabelled(bench.cases(target, True, None))
    return points(selector, [method.find(task).mask], own)[0].model_dump()


for name in options.methods:
    point = bench.kept(
        f"wrong label/{target}, {options.wrong}, {size}, {name}", partial(measure, name)
    )
    print(
        f"| {name} | {point['edges']} | {point['accuracy']:.0%} | {point['agreement']:.2f} |",
        flush=True,
    )
