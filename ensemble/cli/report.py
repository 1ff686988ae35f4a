"""The command that shows finished runs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ensemble.text import printable


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Runs on the same data and split.")],
    out: Annotated[
        Path | None,
        typer.Option(help="The file.  [default: DIR/report.html; ./report.html for several runs; stdout for a table]"),
    ] = None,
    format: Annotated[
        str | None, typer.Option(help="html, markdown, csv or latex.  [default: by the ending of --out, or html]")
    ] = None,
    item: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Show this item's feature map; may be repeated.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Test whether each other row differs from this one.")
    ] = None,
) -> None:
    """Show a run as a page or as a table, or rank several runs together."""
    from ensemble import api

    made = api.report(folders, out, format=format, items=item or (), baseline=baseline)
    if isinstance(made, Path):
        print(printable(f"The report is {made}"), file=sys.stderr)
    else:
        print(made, end="", flush=True)
