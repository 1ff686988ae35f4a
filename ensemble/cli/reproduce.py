"""The command that checks the papers."""

from pathlib import Path
from typing import Annotated

import typer

from ensemble.cli.options import Address, Memory, Workers
from ensemble.cli.output import print_table, say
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
    from ensemble.paper.summary import verdict_table
    from ensemble.reporting.target_tables import legend
    from ensemble.storage.results import ReproductionResults

    run = api.reproduce(names or (), out, data=data, workers=workers, memory=memory, address=address, progress=True)
    assert isinstance(run.results, ReproductionResults)
    verdicts = run.results.targets
    for study in run.results.studies:
        own_verdicts = [verdict for verdict in verdicts if verdict.study == study.name]
        print(printable(study.title), end="\n\n")
        print_table(*verdict_table(own_verdicts))
        print()
        for note in [*study.notes, *legend(own_verdicts)]:
            print(printable(note))
        print()
    print(tally(verdicts))
    say(f"The results are in {run.folder}")
    if not run.succeeded:
        raise typer.Exit(1)
    if all(verdict.status == "not-run" for verdict in verdicts):
        raise typer.Exit(2)
