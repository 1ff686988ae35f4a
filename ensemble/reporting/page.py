"""The HTML pages: what they show, and their filling in. They load nothing from anywhere."""

import base64
import functools
import hashlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from ensemble.experiment.targets import STATUS_WORDS, tally
from ensemble.reporting import plots
from ensemble.reporting.analysis import MOST_GROUPS, RESAMPLES, Analysis
from ensemble.reporting.exports import columns_of, duration, memory, rating_units
from ensemble.reporting.feature_maps import feature_maps
from ensemble.reporting.standings import CheckedRun, Entry, Standings
from ensemble.reporting.stored import SavedModel, reading
from ensemble.reporting.target_tables import target_figure, target_tables
from ensemble.storage.results import Record, Verdict, read_record
from ensemble.storage.run_folder import EXPERIMENT, RECORD

FIRST_LINE = "<!doctype html><!-- written by mf-ensemble -->"

# These keep the page under 3 MB, and readable.
_MOST_ROWS = 200
_MOST_CORRELATED = 24
_MOST_SUPPORT_MEMBERS = 3
_MOST_EXPERIMENT_CHARACTERS = 50_000

_TEMPLATES = Path(__file__).with_name("templates")


class Provenance(NamedTuple):
    run: CheckedRun
    record: Record | None
    experiment: str


def _signed(value: float) -> str:
    return f"{value:+.4f}".replace("-", "\N{MINUS SIGN}") if round(value, 4) else rating_units(0)


def _breakable(name: str) -> Markup:
    """So that a grid member's name wraps between its settings, not within them."""
    return Markup("<wbr>").join(re.split(r"(?<=[,\[])", name))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (_TEMPLATES / "sort.js").read_text("utf-8")
    environment.filters |= {
        "units": rating_units,
        "signed": _signed,
        "breakable": _breakable,
        "count": "{:,}".format,
        "share": "{:.2%}".format,
        "duration": duration,
        "memory": memory,
        "shell": shlex.quote,
        "tally": tally,
        "target_tables": target_tables,
        "target_figure": target_figure,
        "bars": plots.bars,
    }
    environment.globals |= {
        "first_line": FIRST_LINE,
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "status_words": STATUS_WORDS,
        "resamples": RESAMPLES,
        "most_groups": MOST_GROUPS,
    }
    return environment


def _render(template: str, **content: Any) -> str:
    page = _environment().get_template(template).render(content)
    return page.encode(errors="backslashreplace").decode()  # JSON can hold half a surrogate pair


def _provenance(run: CheckedRun, characters: int) -> Provenance:
    """A link is not followed, or a stranger's folder could put one of the reader's files on the page."""
    record, experiment, text = run.single_folders[0] / RECORD, run.folder / EXPERIMENT, ""
    if experiment.is_file() and not experiment.is_symlink():
        with reading(experiment):
            text = experiment.read_text("utf-8")
    text = text if len(text) <= characters else f"{text[:characters]}\n# ... the rest is in {EXPERIMENT}"
    return Provenance(run, read_record(record.parent) if record.is_file() else None, text)


def _support_plots(analysis: Analysis, headline: Entry, members: Sequence[Entry]) -> list[plots.Plot]:
    entries = analysis.with_same_rows(list(dict.fromkeys([headline, *members[:_MOST_SUPPORT_MEMBERS]])))
    if not entries or not (model := SavedModel.of(entries[0].run.single_folders[0])):
        return []
    both = (plots.error_by_support(s, entries, *analysis.by_support(entries, model, s)) for s in ("user", "item"))
    return [plot for plot in both if plot]


def report_page(standings: Standings, items: Sequence[str]) -> str:
    headline = standings.headline
    maps = feature_maps(standings.members, items)
    featured = {headline, *standings.members[:_MOST_CORRELATED]}
    entries = [entry for place, entry in enumerate(standings.entries) if place < _MOST_ROWS or entry in featured]
    members = [entry for entry in entries if entry.row.kind == "member"]
    analysis = Analysis(entries, standings.part)
    correlated = analysis.with_same_rows(members)[:_MOST_CORRELATED]
    trained = [entry for entry in entries if entry.row.model or entry.row.method]
    blends = [entry for entry in [headline, *entries] if len(entry.row.weights) > 1]
    rows = [*entries, standings.baseline]
    return _render(
        "report.html",
        title=standings.title,
        standings=standings,
        headline=headline,
        rows=rows,
        columns={column.key: column for column in columns_of(standings, rows)},
        members=members,
        analysis=analysis,
        blend=blends[0] if blends else None,
        correlated=correlated,
        correlations=analysis.correlations(correlated).tolist() if len(correlated) > 1 else [],
        support_plots=_support_plots(analysis, headline, members),
        curves=plots.learning_curves(members),
        maps=maps,
        time_plot=plots.error_against_time(trained),
        front=plots.best_for_their_time(trained),
        provenances=[_provenance(run, _MOST_EXPERIMENT_CHARACTERS // len(standings.runs)) for run in standings.runs],
    )


def targets_page(title: str, verdicts: Sequence[Verdict], notes: Sequence[str]) -> str:
    return _render("targets.html", title=title, verdicts=verdicts, notes=notes)
