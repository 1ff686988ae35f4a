"""What the report of one or more runs shows. `templates/report.html` lays it out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from blend.evidence import FEWEST_ROWS
from ensemble.reporting.analysis import Analysis
from ensemble.reporting.bootstrap import Difference
from ensemble.reporting.cost_plot import cost_plot
from ensemble.reporting.feature_maps import feature_maps
from ensemble.reporting.plots import Colours, LinePlot, learning_curves, support_plot
from ensemble.reporting.provenance import provenance_of
from ensemble.reporting.rendering import render
from ensemble.reporting.standings import ReportedRun, Standing, Standings
from ensemble.reporting.stored import SavedModel, Side
from ensemble.reporting.table import LeaderboardTable, make_table
from ensemble.storage.results import ListsResults, StoredRun

# These keep the page under 3 MB, and readable.
_MOST_ROWS = 200
_MOST_CORRELATED = 24
_MOST_SUPPORT_MEMBERS = 3
_MOST_EXPERIMENT_CHARACTERS = 50_000

_SIDES: tuple[Side, Side] = ("user", "item")


class DifferenceColumn(NamedTuple):
    key: str
    heading: str
    cells: dict[Standing, Difference | None]


class ShownLeaderboard(NamedTuple):
    table: LeaderboardTable
    rows: list[Standing]  # those that the page shows
    differences: list[DifferenceColumn]


class Correlations(NamedTuple):
    members: list[Standing]
    values: list[list[float | None]]  # None where an error never varies
    depths: list[list[float]]  # of each cell's colour, from 0 to 1


def _shown_rows(standings: Standings) -> list[Standing]:
    """The best, and wherever they rank the headline, the best members and the baselines."""
    featured = {standings.headline, *standings.members[:_MOST_CORRELATED]}
    return [one for one in standings.all if one.rank is None or one.rank <= _MOST_ROWS or one in featured]


def _difference_columns(
    table: LeaderboardTable, rows: Sequence[Standing], analysis: Analysis
) -> list[DifferenceColumn]:
    def column(key: str, heading: str, other_of: Callable[[Standing], Standing | None]) -> DifferenceColumn:
        return DifferenceColumn(key, heading, {row: analysis.difference(row, other_of(row)) for row in rows})

    by_rank = {standing.rank: standing for standing in rows}
    columns = [
        column("from_first", "Against rank 1", lambda _: by_rank[1]),
        column("from_previous", "Against the rank before", lambda row: by_rank.get(row.rank - 1) if row.rank else None),
    ]
    return [column for column in columns if any(column.cells.values())]


def _lists_leaderboard(run: ReportedRun, lists: ListsResults) -> ShownLeaderboard | None:
    """Of the ranker that a run fitted beside its blend of ratings. It keeps no predictions, so it has no intervals."""
    if not any(row.probe_ndcg is not None for row in lists.leaderboard):
        return None
    # Its popular lists are rows of its own, and the blend's `baseline` says nothing about lists.
    results = run.results.changed(objective="ranking", leaderboard=lists.leaderboard, served=lists.served, baseline={})
    standings = Standings([StoredRun(run.folder, results)])
    return ShownLeaderboard(make_table(standings), _shown_rows(standings), [])


def _correlations(analysis: Analysis, members: Sequence[Standing]) -> Correlations | None:
    members = analysis.with_same_lines(members)[:_MOST_CORRELATED]
    if len(members) < 2:
        return None
    matrix = analysis.correlations(members)
    is_known = np.isfinite(matrix)
    if not is_known.any():
        return None
    lowest = matrix.min(where=is_known, initial=1)
    depths = np.square((matrix - lowest) / (1 - lowest + 1e-9))
    return Correlations(members, np.where(is_known, matrix, np.array(None)).tolist(), depths.tolist())


def _support_plots(standings: Standings, analysis: Analysis, colours: Colours) -> dict[Side, LinePlot]:
    wanted = dict.fromkeys([standings.headline, *standings.members[:_MOST_SUPPORT_MEMBERS]])
    rows = analysis.with_same_lines(list(wanted))
    model = SavedModel.of(rows[0].run.single_folders[0]) if rows else None
    if model is None:
        return {}
    plots = {}
    for side in _SIDES:
        # A list's NDCG cannot be shared out among its items, but its recall can.
        metric = standings.metrics[1] if standings.is_ranking and side == "item" else standings.metric
        found = analysis.by_support(rows, metric, side, model.support(side, with_events=standings.is_ranking))
        x_title = f"{'Rows' if standings.is_ranking else 'Ratings'} of the {side} in training"
        if plot := support_plot(found, x_title, f"{standings.part.capitalize()} {metric.name}", colours):
            plots[side] = plot
    return plots


def report_page(runs: Sequence[StoredRun], items: Sequence[str], baseline: str | None) -> str:
    """`items` are the ids whose feature maps to show, and `baseline` names the row to test the others against."""
    standings = Standings(runs)
    table = make_table(standings, baseline)
    maps = feature_maps(standings.members, items)
    rows = _shown_rows(standings)
    members = [standing for standing in rows if standing.row.kind == "member"]
    blends = [standing for standing in [standings.headline, *rows] if len(standing.row.weights) > 1]
    analysis = Analysis(standings, rows)
    colours = Colours(standings)
    characters_per_run = _MOST_EXPERIMENT_CHARACTERS // len(standings.runs)
    return render(
        "report.html",
        title=standings.title,
        standings=standings,
        has_tiny_probe=standings.data.rows.get("probe", 0) < FEWEST_ROWS,
        leaderboard=ShownLeaderboard(table, rows, _difference_columns(table, rows, analysis)),
        lists_of={run: _lists_leaderboard(run, run.results.lists) for run in standings.runs if run.results.lists},
        members=members,
        analysis=analysis,
        colours=colours,
        blend=blends[0] if blends else None,
        correlations=_correlations(analysis, members),
        support_plots=_support_plots(standings, analysis, colours),
        curves=learning_curves(members, colours),
        maps=maps,
        cost=cost_plot(standings, rows),
        provenances=[provenance_of(run, characters_per_run) for run in standings.runs],
    )
