"""Each command is one call of a public function."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer, echo

import vicd
from vicd.cli.options import (
    Baselines,
    CircuitFile,
    Device,
    Force,
    Json,
    Labels,
    Limit,
    Memory,
    MovedModel,
    PairFolder,
    PhotoFolder,
    Precision,
    Prompts,
    ResultFile,
)
from vicd.cli.output import show_evaluation, show_file, show_pairs

app = Typer(
    help="Find, draw and steer the circuit behind a vision transformer's behaviour.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_METHOD = (
    "learned, sequential, eap, eap-ig or random.  [default: learned; sequential with --threshold]"
)
_PAPER_FILTER = "Keep pairs whose baseline gives the class away, as the paper does."


@app.command()
def demo(
    out: Annotated[Path, Option(help="The folder to work in.")] = Path("vicd-demo"),
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Do the whole job on a small model and three sample photos."""
    circuit, page = vicd.run_demo(
        out, force=force, device=device, precision=precision, memory=memory
    )
    show_evaluation(circuit.evaluation, as_json, report=page)


@app.command()
def pairs(
    photos: PhotoFolder,
    out: Annotated[Path, Option(help="The pair folder to write.")],
    limit: Limit = None,
    masks: Annotated[Path | None, Option(help="Your own masks, laid out like PHOTOS.")] = None,
    force: Annotated[
        bool, Option("--force", help="Replace others' files, and remove pairs of deleted photos.")
    ] = False,
    device: Device = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Pair each photo with a copy that lacks the object."""
    summary = vicd.make_pairs(
        photos,
        out,
        limit=limit,
        masks=masks,
        force=force,
        device=device,
        precision=precision,
        memory=memory,
    )
    show_pairs(summary, as_json)


@app.command()
def discover(
    pairs: PairFolder,
    model: Annotated[str, Option(help="A hub name or a local folder.")],
    target: Annotated[list[str], Option(help="A class name, WordNet id or index. May repeat.")],
    out: Annotated[Path, Option(help="The circuit file to write.")],
    baselines: Baselines = None,
    labels: Labels = None,
    prompts: Prompts = None,
    method: Annotated[str | None, Option(help=_METHOD)] = None,
    criterion: Annotated[str | None, Option(help="logit, kl or margin.")] = None,
    threshold: Annotated[float | None, Option(help="Remove edges that matter less.")] = None,
    edges: Annotated[int | None, Option(help="Or prune to at most this many edges.")] = None,
    retain: Annotated[float | None, Option(help="Or keep this accuracy.  [default: 0.9]")] = None,
    false_fire: Annotated[
        float | None, Option(help="With learned: the most false fire.  [default: 0.1]")
    ] = None,
    agreement: Annotated[
        float | None, Option(help="With learned: the least agreement.  [default: 0.65]")
    ] = None,
    steps: Annotated[int | None, Option(help="Of training, or of eap-ig's integral.")] = None,
    samples: Annotated[int, Option(help="The most mining pairs to use.")] = 128,
    seed: Annotated[int, Option(help="Draws the mining pairs.")] = 0,
    exact: Annotated[bool, Option("--exact", help="Test every edge on every pair.")] = False,
    paper_filter: Annotated[bool, Option("--paper-filter", help=_PAPER_FILTER)] = False,
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Find and test the circuit behind a class. A stopped run resumes when run again."""
    try:
        circuit = vicd.discover(
            model,
            vicd.load_pairs(pairs, baselines),
            target,
            labels=labels,
            prompts=prompts,
            method=method,
            criterion=criterion,
            threshold=threshold,
            edges=edges,
            retain=retain,
            false_fire=false_fire,
            agreement=agreement,
            steps=steps,
            samples=samples,
            seed=seed,
            exact=exact,
            paper_filter=paper_filter,
            out=out,
            force=force,
            device=device,
            precision=precision,
            memory=memory,
        )
    except KeyboardInterrupt:
        echo("\nStopped. Run the same command to resume.", err=True)
        raise Exit(130) from None
    show_evaluation(circuit.evaluation, as_json, circuit=out)


@app.command()
def evaluate(
    circuit: ResultFile,
    pairs: PairFolder,
    model: MovedModel = None,
    baselines: Baselines = None,
    all_pairs: Annotated[
        bool, Option("--all-pairs", help="Use every split, less the circuit's own photos.")
    ] = False,
    paper_filter: Annotated[bool | None, Option(help=_PAPER_FILTER)] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Measure a circuit or a defence on test pairs."""
    evaluation = vicd.evaluate(
        model,
        circuit,
        vicd.load_pairs(pairs, baselines) if baselines else pairs,
        all_pairs=all_pairs,
        paper_filter=paper_filter,
        device=device,
        precision=precision,
        memory=memory,
    )
    show_evaluation(evaluation, as_json)


@app.command()
def report(
    circuit: Annotated[Path, Argument(help="A circuit, a defence, or a folder of results.")],
    out: Annotated[Path | None, Option(help="The page.  [default: beside CIRCUIT]")] = None,
    against: Annotated[Path | None, Option(help="Another circuit, to lay over it.")] = None,
    figures: Annotated[Path | None, Option(help="A folder for its figures' SVG and PDF.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write one offline HTML page about a circuit, a defence or a study."""
    page = vicd.report(circuit, out, against=against, figures=figures, force=force)
    show_file("report", page, as_json)


@app.command()
def export(
    circuit: CircuitFile,
    out: Annotated[Path, Option(help="A .json for EAP-IG and MIB, a .csv or a .graphml.")],
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a circuit for other tools."""
    show_file("export", vicd.export(circuit, out, force=force), as_json)
