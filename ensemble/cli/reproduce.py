"""The command that checks the papers."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ensemble.cli.options import Address, Memory, Workers
from ensemble.cli.output import print_table
from ensemble.text import printable


def reproduce(
    names: Annotated[
        list[str] | None, typer.Argument(help="table-1 to table-10, claims, another study, or a file.  [default: all]")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for them all.  [default: runs/reproduce]")] = None,
    data: Annotated[
        str | None,
        typer.Option(help="For the claims: a data set's name, a file, or synthetic.  [default: movielens-1m]"),
    ] = None,
    workers: Workers = None,
    memory: Memory = None,
    address: Address = None,
) -> None:
    """Run the papers' tables, and compare each cell with the published figure."""
    from ensemble import api
    from ensemble.experiment.targets import tally
    from ensemble.paper.summary import HEADER, cells
    from ensemble.storage.results import ReproductionResults

    run = api.reproduce(names or (), out, data=data, workers=workers, memory=memory, address=address, progress=True)
    assert isinstance(run.results, ReproductionResults)
    targets = run.results.targets
    for study in run.results.studies:
        print(printable(study.title) + "\n")
        print_table(HEADER, [cells(target) for target in targets if target.study == study.name])
        print("", *map(printable, study.notes), "", sep="\n")
    print(tally(target.status for target in targets))
    print(printable(f"The results are in {run.folder}"), file=sys.stderr)
    if not run.succeeded:
        raise typer.Exit(1)
    if all(target.status == "not-run" for target in targets):
        raise typer.Exit(2)
