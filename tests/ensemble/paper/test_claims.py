from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from ensemble.paper.claims import Claim, gain_over_seeds
from ensemble.storage.results import Row, StoredRun

USERS = np.repeat(np.arange(300), 20)
CLAIM = Claim(name="Ours wins", of="run: ours", gain_over="run: theirs")


def stored_run(folder, errors, users=USERS, probe_rmse=None):
    """A run's folder, given each row's errors on the qualifying set."""
    folder.mkdir()
    pd.DataFrame({"user": users.astype(str), "item": "i", "rating": 0.0} | errors).to_parquet(
        folder / "qualifying.parquet"
    )
    rows = []
    for name, own in errors.items():
        figures = {"qualifying_rmse": np.sqrt(np.mean(own**2)), "probe_rmse": (probe_rmse or {}).get(name)}
        rows.append(Row(name=name, kind="member", **figures))
    return StoredRun(folder, SimpleNamespace(leaderboard=rows))


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=len(USERS))


@pytest.mark.parametrize(
    ("factor", "comparison", "status"), [(1.001, "holds", "met"), (0.999, "contradicted", "missed")]
)
def test_pairing_shows_a_gain_far_below_the_noise_of_one_rmse(factor, comparison, status, tmp_path):
    verdict = CLAIM.check({"run": [stored_run(tmp_path / "a", {"ours": noise(), "theirs": factor * noise()})]})
    assert (verdict.comparison, verdict.status) == (comparison, status)
    assert verdict.measured == pytest.approx(factor - 1, rel=0.05)


def test_a_gain_that_comes_from_two_users_does_not_hold(tmp_path):
    """A bootstrap over rows would take their forty rows for plenty of evidence."""
    theirs = np.where(USERS < 2, 5, noise())
    verdict = CLAIM.check({"run": [stored_run(tmp_path / "a", {"ours": noise(), "theirs": theirs})]})
    assert verdict.measured > 0.05
    assert (verdict.comparison, verdict.status) == ("undecided", "missed")


def test_across_runs_and_seeds_the_interval_is_that_of_a_plain_bootstrap(tmp_path):
    """Users differ in how hard they are, and each seed of the second run has another third of them."""
    difficulty = np.random.default_rng(9).lognormal(0, 0.4, 300)[USERS]
    tables = {"all": [], "few": []}
    for seed in range(3):
        is_kept = seed == USERS % 3
        tables["all"].append((USERS, difficulty * noise(seed)))
        tables["few"].append((USERS[is_kept], 1.1 * (difficulty * noise(10 + seed))[is_kept]))
    draws = np.random.default_rng(1).multinomial(300, np.full(300, 1 / 300), size=4000)
    runs = {"all": [], "few": []}
    resampled = {"all": 0, "few": 0}
    for name, seeds in tables.items():
        for seed, (users, errors) in enumerate(seeds):
            runs[name].append(stored_run(tmp_path / f"{name}{seed}", {"mf": errors}, users))
            squares = draws @ np.bincount(users, errors**2, 300)
            resampled[name] += np.sqrt(squares / (draws @ np.bincount(users, minlength=300))) / 3
    low, high = np.quantile(resampled["few"] - resampled["all"], [0.025, 0.975])
    verdict = Claim(name="More users help", of="all: mf", gain_over="few: mf").check(runs)
    assert verdict.interval == pytest.approx((low, high), abs=0.07 * (high - low))


def test_a_grids_member_is_chosen_on_the_probe_and_never_on_the_qualifying_set(tmp_path):
    errors = {"ours[k=1]": 0.5 * noise(), "ours[k=2]": 2 * noise(), "theirs": noise()}
    run = stored_run(tmp_path / "a", errors, probe_rmse={"ours[k=1]": 0.9, "ours[k=2]": 0.8})
    assert CLAIM.check({"run": [run]}).comparison == "contradicted"


def test_a_row_that_is_missing_with_one_seed_misses_its_claim(tmp_path):
    whole = stored_run(tmp_path / "a", {"ours": noise(), "theirs": 2 * noise()})
    verdict = CLAIM.check({"run": [whole, stored_run(tmp_path / "b", {"theirs": noise()})]})
    assert (verdict.status, verdict.measured) == ("missed", None)


def test_too_few_users_earn_no_verdict(tmp_path):
    run = stored_run(tmp_path / "a", {"ours": noise(), "theirs": 2 * noise()}, USERS % 5)
    assert CLAIM.check({"run": [run]}).status == "not-run"


def test_a_gain_in_epochs_has_a_paired_t_interval():
    fewer, more = [10, 14, 11, 12], [12, 15, 11, 15]
    expected = ttest_rel(more, fewer).confidence_interval()
    assert gain_over_seeds(fewer, more) == pytest.approx((1.5, expected.low, expected.high))
    assert gain_over_seeds([10], [12]) is None
