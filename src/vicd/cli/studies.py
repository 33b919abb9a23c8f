"""The commands for many circuits. Each is one call of a public function."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer, echo

import vicd
from vicd.cli.options import Baselines, Device, Force, Json, Memory, MovedModel, Precision
from vicd.cli.output import print_json, show_findings

app = Typer()


@app.command()
def compare(
    circuits: Annotated[list[Path], Argument(help="Circuit files, folders of them, or a study.")],
    out: Annotated[Path | None, Option(help="A folder for tables, figures and a report.")] = None,
    pairs: Annotated[
        Path | None, Option(help="Also test each two classes' union on these.")
    ] = None,
    baselines: Baselines = None,
    model: MovedModel = None,
    consensus: Annotated[
        Path | None, Option(help="Save the edges that repeated runs agree on, in this file.")
    ] = None,
    share: Annotated[float, Option(help="Of the runs, that a consensus edge needs.")] = 0.5,
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Measure how far circuits overlap, beside what chance would give."""
    if consensus:
        vicd.consensus(circuits, share=share).save(consensus, force=force)
    findings = vicd.compare(
        circuits,
        pairs=vicd.load_pairs(pairs, baselines) if pairs else None,
        model=model,
        out=out,
        force=force,
        device=device,
        precision=precision,
        memory=memory,
    )
    files = {"consensus": consensus, "report": out and out / "report.html"}
    show_findings(findings, as_json, {kind: path for kind, path in files.items() if path})


@app.command()
def study(
    file: Annotated[Path, Argument(help="The study's TOML file.")],
    out: Annotated[Path, Option(help="The folder to work in.")],
    on: Annotated[str, Option(help="local, ray or slurm.")] = "local",
    workers: Annotated[int | None, Option(help="Jobs at once.  [default: what fits]")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count and estimate.")] = False,
    force: Force = False,
    device: Device = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Run many jobs from one file. A stopped study resumes when run again."""
    summary = vicd.study(
        file,
        out,
        on=on,
        workers=workers,
        dry_run=dry_run,
        force=force,
        device=device,
        precision=precision,
        memory=memory,
    )
    if as_json:
        print_json(summary.model_dump())
    elif dry_run:
        echo(summary.outlook(workers or 1))
    else:
        done = summary.jobs - len(summary.failed)
        echo(
            f"{done:,} of {summary.jobs:,} jobs are done, {summary.finished_before:,} from before."
        )
        echo(f"Tables: {out / 'tables'}\nReport: {summary.report}")
    if summary.failed:
        echo(f"{len(summary.failed)} jobs failed. The same command tries them again.", err=True)
        raise Exit(1)
