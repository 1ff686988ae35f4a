"""Runs as a page to show to others, and their leaderboard as a table.

Every `fit` imports this module, so each function imports what it needs when it is called.
"""

from collections.abc import Sequence
from pathlib import Path

from ensemble.errors import InputError
from ensemble.storage.files import write_text
from ensemble.storage.results import StoredRun, Verdict
from ensemble.storage.run_folder import REPORT, opened
from ensemble.validation import suggestion

_FORMATS = ("html", "markdown", "csv", "latex")
_FORMAT_OF_ENDING = {".md": "markdown", ".csv": "csv", ".tex": "latex"}


def table_text(runs: Sequence[StoredRun], format: str, baseline: str | None = None) -> str:
    """The leaderboard as `markdown`, `csv`, `latex` or `notebook`. `baseline` is the row to test the others against."""
    from ensemble.reporting import exports, latex
    from ensemble.reporting.standings import Standings
    from ensemble.reporting.table import make_table

    writers = {
        "markdown": exports.to_markdown,
        "csv": exports.to_csv,
        "latex": latex.to_latex,
        "notebook": exports.to_notebook,
    }
    return writers[format](make_table(Standings(runs), baseline))


def write_report(runs: Sequence[StoredRun], path: Path, items: Sequence[str] = (), baseline: str | None = None) -> None:
    """`items` are the ids whose feature maps to show. The caller sees to it that `path` may be written."""
    from ensemble.reporting.page import report_page

    write_text(path, report_page(runs, items, baseline))


def write_targets_report(title: str, targets: Sequence[Verdict], path: Path, notes: Sequence[str] = ()) -> None:
    """A page of just the targets' tables, under the notes."""
    from ensemble.reporting.rendering import render

    write_text(path, render("targets.html", title=title, verdicts=targets, notes=notes))


def _is_report(path: Path) -> bool:
    from ensemble.reporting.rendering import FIRST_LINE

    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(FIRST_LINE)) == FIRST_LINE.encode()


def _report_as_page(runs: Sequence[StoredRun], out: Path | None, items: Sequence[str], baseline: str | None) -> Path:
    if out is None:
        out = runs[0].folder / REPORT if len(runs) == 1 else Path(REPORT)
    run_folders = {run.folder.resolve() for run in runs}
    if out.name == REPORT and out.parent.resolve() in run_folders:
        with opened(out.parent, [REPORT]) as folder:
            write_report(runs, folder.claim(REPORT), items, baseline)
        return out
    if out.is_symlink() or (out.exists() and not _is_report(out)):
        raise InputError(f"{out} is in the way, and is no earlier report; move it, or name another file")
    write_report(runs, out, items, baseline)
    return out


def report_runs(
    runs: Sequence[StoredRun], out: Path | None, format: str | None, items: Sequence[str], baseline: str | None
) -> Path | str:
    """The file that was written or, for a table with no file named, its text."""
    ending = out.suffix.lower() if out else ""
    format = format or _FORMAT_OF_ENDING.get(ending, "html")
    if format not in _FORMATS:
        raise InputError(f"there is no format {format!r}{suggestion(format, _FORMATS)}")
    if format == "html":
        return _report_as_page(runs, out, items, baseline)
    if items:
        raise InputError("feature maps of items are only in the html format")
    text = table_text(runs, format, baseline)
    if out is None:
        return text
    if out.is_symlink() or out.exists():
        raise InputError(f"{out} exists; remove it, or name another file")
    write_text(out, text)
    return out
