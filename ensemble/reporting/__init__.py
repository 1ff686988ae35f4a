"""Runs as a page to show to others, and their leaderboard as a table. Only the pages import Jinja and Arrow."""

from collections.abc import Sequence
from pathlib import Path

from ensemble.errors import InputError
from ensemble.reporting.exports import EXPORTS
from ensemble.reporting.standings import Standings
from ensemble.storage.files import write_text
from ensemble.storage.results import StoredRun, Verdict
from ensemble.storage.run_folder import REPORT, opened
from ensemble.validation import suggestion

_FORMAT_OF_ENDING = {".md": "markdown", ".csv": "csv", ".tex": "latex"}


def write_report(runs: Sequence[StoredRun], path: Path, items: Sequence[str] = ()) -> None:
    """`items` are the ids whose feature maps to show. The caller sees to it that `path` may be written."""
    from ensemble.reporting.page import report_page

    write_text(path, report_page(Standings(runs), items))


def write_targets_report(title: str, targets: Sequence[Verdict], path: Path, notes: Sequence[str] = ()) -> None:
    """A page of just the targets' tables, under the notes."""
    from ensemble.reporting.page import targets_page

    write_text(path, targets_page(title, targets, notes))


def _is_report(path: Path) -> bool:
    from ensemble.reporting.page import FIRST_LINE

    with path.open("rb") as file:
        return file.read(len(FIRST_LINE)) == FIRST_LINE.encode()


def report_runs(runs: Sequence[StoredRun], out: Path | None, format: str | None, items: Sequence[str]) -> Path | str:
    """The file that was written or, for a table with no file named, its text."""
    format = format or _FORMAT_OF_ENDING.get(out.suffix.lower() if out else "", "html")
    if format != "html":
        if format not in EXPORTS:
            raise InputError(f"there is no format {format!r}{suggestion(format, ['html', *EXPORTS])}")
        if items:
            raise InputError("feature maps of items are only in the html format")
        table = EXPORTS[format](Standings(runs))
        if out is None:
            return table
        if out.is_symlink() or out.exists():
            raise InputError(f"{out} exists; remove it, or name another file")
        write_text(out, table)
        return out
    out = out or (runs[0].folder if len(runs) == 1 else Path()) / REPORT
    if out.name == REPORT and out.parent.resolve() in {run.folder.resolve() for run in runs}:
        with opened(out.parent, [REPORT]) as folder:
            write_report(runs, folder.claim(REPORT), items)
        return out
    if out.is_symlink() or (out.exists() and not (out.is_file() and _is_report(out))):
        raise InputError(f"{out} is in the way, and is no earlier report; move it, or name another file")
    write_report(runs, out, items)
    return out
