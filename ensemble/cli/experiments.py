"""The commands for experiments and their run folders."""

from pathlib import Path
from typing import Annotated

import typer

from ensemble.cli.options import Address, AllowCode, Memory, Workers
from ensemble.cli.output import print_table, say
from ensemble.cli.results import print_run
from ensemble.text import printable

ExperimentPath = Annotated[Path, typer.Argument(help="A YAML file, or a shipped one's name, such as quickstart.")]


def run(
    experiment: ExperimentPath,
    out: Annotated[Path | None, typer.Option(help="The run folder.  [default: runs/<the file's name>]")] = None,
    workers: Workers = None,
    memory: Memory = None,
    address: Address = None,
    allow_code: AllowCode = False,
) -> None:
    """Run an experiment, or finish an interrupted one."""
    from ensemble import api

    print_run(
        api.run(experiment, out, workers=workers, memory=memory, address=address, allow_code=allow_code, progress=True)
    )


def tune(
    experiment: ExperimentPath,
    out: Annotated[Path | None, typer.Option(help="The new file.  [default: <the file's name>-tuned.yaml]")] = None,
    member: Annotated[list[str] | None, typer.Option(help="Whose settings; may be repeated.  [default: all]")] = None,
    blend: Annotated[str | None, typer.Option(help="Lower this blend's RMSE, not the member's own.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Per member.  [default: 30]")] = None,
    workers: Workers = None,
    memory: Memory = None,
    address: Address = None,
    allow_code: AllowCode = False,
) -> None:
    """Search for better settings, on the probe."""
    from ensemble import api

    tuned = api.tune(
        experiment,
        out,
        members=member or None,
        blend=blend,
        steps=steps,
        workers=workers,
        memory=memory,
        address=address,
        allow_code=allow_code,
        progress=True,
    )
    figure = "1 - NDCG" if tuned.experiment.objective == "ranking" else "RMSE"
    rows = [(name, *errors) for name, errors in tuned.rmse_before_and_after.items()]
    print_table(("member", f"probe {figure} before", "after"), rows)
    say(f"The tuned experiment is {tuned.path}")


def split(
    experiment: ExperimentPath,
    out: Annotated[Path, typer.Option(help="A new folder for the files.")],
    allow_code: AllowCode = False,
) -> None:
    """Write an experiment's training and held-out rows as CSV, for another tool to train on."""
    from ensemble import api

    paths = api.export_split(experiment, out, allow_code=allow_code)
    say(f"Wrote {len(paths)} files to {out}")


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The run's folder.")],
    workers: Workers = None,
    memory: Memory = None,
    address: Address = None,
    allow_code: AllowCode = False,
) -> None:
    """Repeat a run, and compare the predictions."""
    from ensemble import api

    verification = api.verify(
        folder, workers=workers, memory=memory, address=address, allow_code=allow_code, progress=True
    )
    print("\n".join(map(printable, verification.lines())))
    if not verification.same:
        raise typer.Exit(1)
