"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

CircuitFile = Annotated[Path, Argument(help="A circuit's JSON file.")]
ResultFile = Annotated[Path, Argument(help="A circuit's JSON file, or a defence.")]
PhotoFolder = Annotated[Path, Argument(help="A folder with one subfolder per class.")]
PairFolder = Annotated[
    Path, Argument(help="A folder with signal/ and baseline/, or photos if --baselines is given.")
]
Baselines = Annotated[
    Path | None, Option(help="A folder of images with the photos' stems, or ForNet's folder.")
]
MovedModel = Annotated[str | None, Option(help="Its model, if that has moved.")]
Labels = Annotated[Path | None, Option(help="Your classes, in a text, CSV or JSON file.")]
Prompts = Annotated[
    str | None, Option(help='For CLIP: a template such as "a photo of a {}.", or a file of them.')
]
Limit = Annotated[int | None, Option(help="The most photos to take from each class.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, Option(help="auto, fp32 or bf16.")]
Memory = Annotated[str | None, Option(help="The most memory to use, such as 6GB.")]
Force = Annotated[bool, Option("--force", help="Replace a different result.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
