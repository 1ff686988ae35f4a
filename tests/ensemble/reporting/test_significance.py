import io
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import ensemble
from ensemble.errors import InputError
from ensemble.reporting.significance import holm_corrected, paired_p_value


def csv_against(runs, baseline):
    return pd.read_csv(io.StringIO(ensemble.report(runs, format="csv", baseline=baseline)), index_col="name")


def rating_totals(folder):
    """By metric: a table of users by rows of the leaderboard."""
    table = pd.read_parquet(folder / "qualifying.parquet")
    table["the mean rating"] = ensemble.Run.open(folder).results.data.mean
    errors = table.drop(columns=["user", "item", "rating"]).astype(float).sub(table.rating, axis=0)
    return {"rmse": (errors**2).groupby(table.user).sum(), "mae": errors.abs().groupby(table.user).sum()}


def ranking_totals(folder):
    table = pd.read_parquet(folder / "qualifying.parquet")
    ranks = table.drop(columns=["user", "item", "time", "relevant"]).replace(0, np.inf)
    relevant = table.groupby("user").size()
    ideal = relevant.map(lambda count: sum(1 / np.log2(rank + 1) for rank in range(1, min(count, 3) + 1)))
    return {
        "ndcg": (1 / np.log2(ranks + 1)).groupby(table.user).sum().div(ideal, axis=0),
        "recall": np.isfinite(ranks).groupby(table.user).sum().div(relevant, axis=0),
        "mrr": 1 / ranks.groupby(table.user).min(),
    }


@pytest.mark.parametrize(
    ("objective", "totals_of", "baseline"),
    [
        ("folds", rating_totals, "biases"),
        ("folds", rating_totals, "the mean rating"),
        ("ranking", ranking_totals, "(most popular)"),
    ],
)
def test_p_values_are_scipys_over_users_with_holms_correction(request, objective, totals_of, baseline):
    run = request.getfixturevalue(objective)
    by_fold = [totals_of(run.folder / fold) for fold in run.results.runs]
    plain = {}
    for metric in by_fold[0]:
        totals = pd.concat(fold[metric] for fold in by_fold).groupby(level=0).sum()
        for name in totals.columns.drop(baseline):
            plain[name, metric] = ttest_rel(totals[name], totals[baseline]).pvalue
    rising = pd.Series(plain).sort_values()
    expected = (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1)

    table = csv_against(run, baseline)
    for (name, metric), p_value in expected.items():
        key = f"qualifying_{metric}"
        assert table.loc[name, f"{key}_p"] == pytest.approx(p_value, rel=1e-6, abs=0)
        is_lower = table.loc[name, key] < table.loc[baseline, key]
        word = "better" if is_lower == (objective == "folds") else "worse"
        assert table[f"{key}_significantly"].fillna("")[name] == (word if p_value < 0.05 else "")
    assert (expected < 0.05).any()
    for text in (run.to_markdown(baseline), run.to_latex(baseline), table.test.iloc[0]):
        assert f"paired t-test over {len(totals)} users" in text
        assert f"Holm's correction for {len(expected)} comparisons" in text


def test_holms_correction_on_a_worked_example():
    assert holm_corrected([0.01, 0.04, 0.03, 0.005, 0.7]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.7])
    assert holm_corrected([0.6, 0.7]) == [1, 1]


def test_equal_rows_do_not_differ():
    assert paired_p_value(np.zeros(20)) == 1


def test_marks_say_which_way_a_row_differs(folds):
    markdown = {line.split(" | ")[1]: line for line in folds.to_markdown("biases").splitlines() if " | " in line}
    assert [markdown[name].count(r" \* |") for name in ("mf", "biases", "the mean rating")] == [2, 0, 0]
    assert [markdown[name].count(" † |") for name in ("mf", "biases", "the mean rating")] == [0, 0, 2]
    latex = {line.split(" & ")[1]: line for line in folds.to_latex("biases").splitlines() if " & " in line}
    assert latex["mf"].count("$^*$") == latex["the mean rating"].count(r"$^\dagger$") == 2


def test_a_baseline_of_several_runs_is_named_with_its_run(run, own_run):
    with pytest.raises(InputError, match="several runs have a row 'all'; say which") as refusal:
        csv_against([run, own_run], "all")
    table = csv_against([run, own_run], str(refusal.value).split("'")[-2])
    assert sorted(table.loc["all", "qualifying_rmse_p"].fillna(-1)) == [-1, 1]


def test_a_test_that_cannot_be_made_is_refused(run, own_run, tmp_path):
    with pytest.raises(InputError, match="no row 'alll'; did you mean 'all'"):
        run.to_latex("alll")
    path = own_run.folder / "qualifying.parquet"
    pd.read_parquet(path).query("user in ['1', '2', '3']").to_parquet(path)
    with pytest.raises(InputError, match="needs 10 users, and only 3"):
        own_run.to_latex("all")
    shutil.copy(run.folder / "results.json", tmp_path)
    with pytest.raises(InputError, match=r"needs qualifying\.parquet"):
        ensemble.report(tmp_path, format="latex", baseline="all")
