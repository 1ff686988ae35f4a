"""Results on stdout."""

import csv
import functools
import sys
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import typer

from ensemble.text import printable, spreadsheet_text

if TYPE_CHECKING:
    from ensemble.running.results import Run

_ROWS_AT_ONCE = 2**16


def write_csv(columns: Mapping[str, Any], header: bool = True) -> None:
    """Columns of NumPy arrays: text, or numbers, which get seven digits."""
    row_text = csv.writer(SimpleNamespace(write=str)).writerow  # it gives back what `write` does

    @functools.cache
    def cell(text: str) -> str:
        """Quoted once for each distinct text: the csv module would take most of a long answer's time."""
        return row_text([spreadsheet_text(text), ""]).removesuffix(",\r\n")

    line = ",".join("%.7g" if column.dtype.kind == "f" else "%s" for column in columns.values()) + "\n"
    if header:
        print(*columns, sep=",")
    for at in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
        parts = [column[at : at + _ROWS_AT_ONCE] for column in columns.values()]
        cells = (part.tolist() if part.dtype.kind == "f" else map(cell, part.tolist()) for part in parts)
        sys.stdout.write("".join(map(line.__mod__, zip(*cells, strict=True))))
    sys.stdout.flush()


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Text to the left and numbers to the right. A column without values is left out, and no cell is ever cut."""
    columns = []
    for name, values in zip(header, zip(*rows, strict=True), strict=True):
        if any(value is not None for value in values):
            cells = [
                name,
                *("" if v is None else f"{v:.4f}" if isinstance(v, float) else printable(str(v)) for v in values),
            ]
            is_text = any(isinstance(value, str) and not value[:1].isdigit() for value in values)
            columns.append([(str.ljust if is_text else str.rjust)(cell, max(map(len, cells))) for cell in cells])
    print("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))


def print_targets(targets: Sequence[Mapping[str, Any]]) -> None:
    rows = [
        (
            t["name"],
            t["expected"],
            t["measured"],
            None if t["measured"] is None else t["measured"] - t["expected"],
            t["tolerance"],
            t["status"],
        )
        for t in targets
    ]
    print_table(("target", "expected", "measured", "difference", "tolerance", "status"), rows)


def print_run(run: "Run") -> None:
    """The leaderboard and verdicts. Exits with 1 if a target was missed or a member failed."""
    results, data = run.results, run.results["data"]
    credit = f" ({data['credit']})" if data["credit"] else ""
    mean = f", mean of {len(results['runs'])} runs" if "runs" in results else ""
    print(
        printable(f"{results['title']}: {'SYNTHETIC data, ' if data['synthetic'] else ''}{data['name']}{credit}{mean}")
        + "\n"
    )
    rows = [
        (
            r["name"],
            r["kind"],
            r["probe_rmse"],
            r["qualifying_rmse"],
            r.get("epochs") and f"{r['epochs']:g}",
            f"{r['seconds']:.1f}",
        )
        for r in results["leaderboard"]
    ]
    print_table(("name", "kind", "probe RMSE", "qualifying RMSE", "epochs", "seconds"), rows)
    if results["targets"]:
        print()
        print_targets(results["targets"])
    for part, share in data["unknown_share"].items():
        if share:
            print(
                f"{share:.2%} of the {part} pairs have an unknown user or item, which counts as an average one",
                file=sys.stderr,
            )
    for failure in results["failures"]:
        print(printable(f"Member {failure['name']!r} is missing: {failure['reason']}"), file=sys.stderr)
    saved = "" if "runs" in results else f", with {results['served']!r} as its model"
    print(printable(f"The run is in {run.folder}{saved}"), file=sys.stderr)
    if not run.succeeded:
        raise typer.Exit(1)
