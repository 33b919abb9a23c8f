"""The commands from an attack to a defence. Each is one call of a public function."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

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
)
from vicd.cli.output import print_json, print_table, show_attack, show_defence

app = Typer()


@app.command()
def attack(
    photos: PhotoFolder,
    out: Annotated[Path, Option(help="The pair folder to write.")],
    word: Annotated[list[str], Option(help="A class's name, or TEXT=CLASS. May repeat.")],
    style: Annotated[
        list[str] | None, Option(help="big, small or bezel. May repeat.  [default: big]")
    ] = None,
    model: Annotated[
        str | None, Option(help="Draw within this model's crop, and report what fools it.")
    ] = None,
    labels: Labels = None,
    prompts: Prompts = None,
    picture: Annotated[Path | None, Option(help="Paste this in place of the text.")] = None,
    font: Annotated[Path | None, Option(help="A TrueType file.")] = None,
    limit: Limit = None,
    seed: Annotated[int, Option(help="Draws colours, sizes and places.")] = 0,
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Pair each photo with a copy that shows a word."""
    summary = vicd.attack(
        photos,
        out,
        word,
        style=style or "big",
        model=model,
        labels=labels,
        prompts=prompts,
        picture=picture,
        font=font,
        limit=limit,
        seed=seed,
        force=force,
        device=device,
        precision=precision,
        memory=memory,
    )
    show_attack(summary, as_json)


@app.command()
def steer(
    circuit: CircuitFile,
    pairs: PairFolder,
    out: Annotated[Path, Option(help="The .safetensors file to write.")],
    model: MovedModel = None,
    baselines: Baselines = None,
    method: Annotated[str, Option(help="fitted or paper.")] = "fitted",
    directions: Annotated[
        str, Option(help="pre-mean, pre-medoid, post-mean or post-medoid.")
    ] = "pre-mean",
    reduce: Annotated[
        float | None, Option(help="The share of attack success to cut.  [default: 0.95]")
    ] = None,
    strength: Annotated[float | None, Option(help="Or steer at this strength.")] = None,
    separate: Annotated[
        str | None, Option(help="Or stop this class being taken for the circuit's.")
    ] = None,
    samples: Annotated[int, Option(help="The most pairs to take directions from.")] = 160,
    steps: Annotated[int, Option(help="Of fitting.")] = 200,
    seed: Annotated[int, Option(help="Draws the pairs.")] = 0,
    controls: Annotated[
        bool, Option("--controls", help="Also run the full grid, random edges and head ablation.")
    ] = False,
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Make and test a defence along a circuit."""
    defence = vicd.steer(
        model,
        circuit,
        vicd.load_pairs(pairs, baselines),
        method=method,
        directions=directions,
        reduce=reduce,
        strength=strength,
        separate=separate,
        samples=samples,
        steps=steps,
        seed=seed,
        controls=controls,
        out=out,
        force=force,
        device=device,
        precision=precision,
        memory=memory,
    )
    show_defence(defence, out, as_json)


@app.command()
def predict(
    photos: Annotated[Path, Argument(help="A photo, or a folder of them.")],
    model: Annotated[str | None, Option(help="A hub name or a local folder.")] = None,
    defence: Annotated[Path | None, Option(help="Steer with this defence.")] = None,
    labels: Labels = None,
    prompts: Prompts = None,
    device: Device = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Give each photo's top class."""
    predictions = vicd.predict(
        model,
        photos,
        defence=defence,
        labels=labels,
        prompts=prompts,
        device=device,
        precision=precision,
        memory=memory,
    )
    if as_json:
        print_json({"predictions": list(map(dict, predictions))})
    else:
        rows = ((found.file, str(found.index), found.label) for found in predictions)
        print_table([("file", "index", "label"), *rows], left=(0, 2))


@app.command()
def retrieval(
    captions: Annotated[Path, Argument(help="One of RoCOCO's JSON files.")],
    images: Annotated[Path, Argument(help="The folder of its images.")],
    model: Annotated[str, Option(help="A CLIP's hub name or local folder.")],
    defence: Annotated[list[Path] | None, Option(help="Also steer with this. May repeat.")] = None,
    strength: Annotated[
        list[float] | None, Option(help="In place of each defence's own. May repeat.")
    ] = None,
    controls: Annotated[bool, Option("--controls", help="Also steer random edges.")] = False,
    limit: Annotated[int | None, Option(help="The most images to use.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Rank true and altered captions for each image."""
    result = vicd.retrieval(
        model,
        captions,
        images,
        defence=defence or (),
        strength=strength or (),
        controls=controls,
        limit=limit,
        device=device,
        precision=precision,
        memory=memory,
    )
    if as_json:
        print_json(result.model_dump())
    else:
        print_table(result.table())
