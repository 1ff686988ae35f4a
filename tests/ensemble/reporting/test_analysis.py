import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.reporting import bootstrap
from ensemble.reporting.analysis import Analysis
from ensemble.reporting.metrics import RMSE
from ensemble.reporting.standings import Standings
from ensemble.reporting.stored import SavedModel, figures_from_sums, held_out_files


def analysed(run):
    standings = Standings([run])
    return Analysis(standings, standings.all), standings.members


def plain_bootstrap(table, one, other):
    squares = table[[one, other]].sub(table.rating, axis=0) ** 2
    sums = squares.assign(rows=1).groupby(table.user).sum().to_numpy()
    drawn = sums[np.random.default_rng(5).integers(len(sums), size=(4000, len(sums)))].sum(axis=1)
    return np.quantile(np.sqrt(drawn[:, 0] / drawn[:, 2]) - np.sqrt(drawn[:, 1] / drawn[:, 2]), [0.025, 0.975])


@pytest.mark.parametrize(("groups", "slack"), [(2000, 0.07), (80, 0.15)])
def test_intervals_are_those_of_a_paired_bootstrap_over_users(own_run, monkeypatch, groups, slack):
    """Each user's errors move together here, so a bootstrap over rows would be far too narrow."""
    monkeypatch.setattr(bootstrap, "MOST_GROUPS", groups)
    path = own_run.folder / "qualifying.parquet"
    table = pd.read_parquet(path)
    table["=1+1"] = table["<script>"] + np.random.default_rng(0).normal(0, 1, 200)[table.user.astype(int)]
    table.to_parquet(path)
    found, members = analysed(own_run)
    by_name = {member.label: member for member in members}
    difference = found.difference(by_name["=1+1"], by_name["<script>"])
    low, high = plain_bootstrap(table, "=1+1", "<script>")
    assert difference[1:] == pytest.approx((low, high), abs=slack * (high - low))
    assert difference.excludes_zero


@pytest.mark.parametrize("part", ["probe", "qualifying"])
@pytest.mark.parametrize("objective", ["folds", "ranking"])
def test_the_lines_of_a_file_add_up_to_the_leaderboards_figures(request, objective, part):
    first_fold = ensemble.Run.open(request.getfixturevalue(objective).folder / "seed-0-fold-1")
    standings = Standings([first_fold])
    (file,) = held_out_files(standings.runs[0], part)
    for row in first_fold.results.leaderboard:
        for metric in standings.metrics:
            figure = figures_from_sums(metric, file.terms(row.name, metric).sum(), file.weights.sum())
            assert figure == pytest.approx(metric.of(row, part), rel=1e-5)


def test_a_difference_that_is_noise_may_be_chance(own_run):
    path = own_run.folder / "qualifying.parquet"
    table = pd.read_parquet(path)
    found, (first, *_, last) = analysed(own_run)
    assert found.difference(first, last).excludes_zero
    table[last.label] = table.rating + np.random.default_rng(0).permutation(table[first.label] - table.rating)
    table.to_parquet(path)
    found, (first, *_, last) = analysed(own_run)
    assert not found.difference(first, last).excludes_zero


def test_correlations_are_those_of_the_errors(run):
    found, members = analysed(run)
    table = pd.read_parquet(run.folder / "qualifying.parquet")
    errors = table[[member.label for member in members]].sub(table.rating, axis=0)
    np.testing.assert_allclose(found.correlations(members), errors.corr(), atol=1e-5)


@pytest.mark.parametrize("side", ["user", "item"])
def test_error_by_support_counts_the_training_ratings(run, experiment, side):
    found, members = analysed(run)
    starts, figures = found.by_support(members[:1], RMSE, side, SavedModel(run.folder).support(side))
    table, probe = (pd.read_parquet(run.folder / f"{part}.parquet") for part in ("qualifying", "probe"))
    everything = pd.read_csv(experiment["data"]["ratings"], dtype=str)[side].value_counts()
    support = everything.sub(pd.concat([table, probe])[side].value_counts(), fill_value=0)
    bins = pd.cut(table[side].map(support), [*starts, np.inf], right=False)
    expected = ((table[members[0].label] - table.rating) ** 2).groupby(bins, observed=False).mean() ** 0.5
    assert len(starts) > 3
    np.testing.assert_allclose(figures[members[0]], expected, rtol=1e-5)
