"""Tables on stdout."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ensemble.text import csv_lines, printable

_NEVER_CUT = 100_000  # a width that no table reaches


def write_csv(columns: Mapping[str, Any], header: bool = True) -> None:
    sys.stdout.writelines(csv_lines(columns, header))
    sys.stdout.flush()


def say(text: str) -> None:
    """A remark, which goes to stderr so that it stays out of a pipe."""
    print(printable(text), file=sys.stderr)


def _cell_text(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if isinstance(value, float) else printable(str(value))


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Text to the left and numbers to the right. A column without values is left out."""
    from rich.console import Console
    from rich.table import Table

    shown = [place for place in range(len(header)) if any(row[place] is not None for row in rows)]
    table = Table(box=None, pad_edge=False)
    for place in shown:
        is_text = any(isinstance(row[place], str) and not row[place][:1].isdigit() for row in rows)
        table.add_column(header[place], justify="left" if is_text else "right")
    for row in rows:
        table.add_row(*(_cell_text(row[place]) for place in shown))
    Console(width=_NEVER_CUT, markup=False, emoji=False, highlight=False).print(table)
