import numpy as np
import pytest

from ensemble.data.synthetic import generate
from ensemble.data.synthetic.generator import _shape
from ensemble.errors import InputError
from ensemble.storage.bundles import digest
from members.contract import Training
from members.data import DAY, Interactions, Probe, RatingMatrix
from members.kernels.threads import using_threads
from members.registry import find_member


@pytest.fixture(scope="module")
def dataset():
    """Netflix's 209 ratings per user."""
    return generate(1_000_000, users=4780, items=3000)


def split(dataset):
    return dataset.ratings.take(np.delete(np.arange(len(dataset.ratings)), dataset.probe_rows)), dataset.ratings.take(
        dataset.probe_rows
    )


def baseline_residuals(dataset):
    """Of all ratings, after the mean, the item effect and the user effect, which are fitted without the probe."""
    ratings, weights = dataset.ratings, np.ones(len(dataset.ratings))
    weights[dataset.probe_rows] = 0
    residuals = [ratings.values - np.average(ratings.values, weights=weights)]
    for keys, shrinkage in (ratings.pairs.items, 25), (ratings.pairs.users, 7):
        effects = np.bincount(keys, weights * residuals[-1]) / (np.bincount(keys, weights) + shrinkage)
        residuals.append(residuals[-1] - effects[keys])
    return residuals


@pytest.mark.parametrize(
    ("ratings", "users", "items"),
    [(1000, None, None), (30_000, None, None), (40_000, 20_000, 20_000), (1100, 100, 20), (50_000, 10, 6000)],
)
def test_counts_are_exact_and_the_latest_are_held_out(ratings, users, items):
    dataset = generate(ratings, 3, users, items)
    known, qualifying = dataset.ratings, dataset.qualifying
    n_users, n_items = _shape(ratings, users, items)
    assert (len(known), len(known.user_ids), len(known.item_ids)) == (ratings, users or n_users, items or n_items)
    assert known.source.synthetic
    assert set(dataset.titles) == set(known.item_ids.ids)
    assert set(known.values) | set(qualifying.values) == {1, 2, 3, 4, 5}

    asked = qualifying.pairs_in(known.user_ids, known.item_ids)
    keys = np.concatenate([pairs.users.astype(np.int64) * n_items + pairs.items for pairs in (known.pairs, asked)])
    assert min(asked.users.min(), asked.items.min()) >= 0
    assert len(np.unique(keys)) == len(keys)

    train, probe = split(dataset)
    last_trained, held_out = np.zeros(n_users, np.uint32), np.zeros(n_users, int)
    np.maximum.at(last_trained, train.pairs.users, train.pairs.times)
    assert last_trained.all()
    for pairs in probe.pairs, asked:
        assert (pairs.times >= last_trained[pairs.users]).all()
        held_out += np.bincount(pairs.users, minlength=n_users)
    assert (held_out == np.minimum(9, np.bincount(known.pairs.users) - 1)).all()


def test_full_scale_has_netflix_s_users_and_items():
    assert _shape(100_000_000, None, None) == _shape(100_480_507, None, None) == (480_189, 17_770)


def test_the_seed_decides_and_the_threads_do_not():
    def fingerprint(seed, threads):
        with using_threads(threads):
            made = generate(60_000, seed)
        return digest(*vars(made.ratings.pairs).values(), made.ratings.values, made.qualifying.values, made.probe_rows)

    assert fingerprint(0, 1) == fingerprint(0, 2) != fingerprint(1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ratings": 10}, "ratings must be from"),
        ({"ratings": 10**12}, "ratings must be from"),
        ({"ratings": 5000, "users": 0}, "users must be from"),
        ({"ratings": 5000, "items": 5000}, "items must be from"),
        ({"ratings": 5000, "users": 50, "items": 50}, "room for 2,050"),
        ({"ratings": 5000, "seed": -1}, "seed"),
    ],
)
def test_impossible_shapes_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        generate(**arguments)


def test_counts_are_near_netflix_s(dataset):
    pairs, values = dataset.ratings.pairs, dataset.ratings.values
    stars = np.bincount(values.astype(int))[1:] / len(values)
    np.testing.assert_allclose(stars, [0.046, 0.101, 0.287, 0.336, 0.231], atol=0.005)
    np.testing.assert_allclose(np.quantile(np.bincount(pairs.users), [0.25, 0.5, 0.75]), [39, 96, 259], rtol=0.05)
    assert len(dataset.qualifying) / len(dataset.probe_rows) == pytest.approx(2, abs=0.1)
    dates = pairs.times.astype("datetime64[s]")
    assert np.datetime64("1999-11-11") <= dates.min() < dates.max() <= np.datetime64("2005-12-31")
    assert np.mean(dates >= np.datetime64("2005-01-01")) == pytest.approx(0.528, abs=0.05)
    assert len(np.unique(pairs.users * 10**5 + pairs.times // DAY)) / 4780 == pytest.approx(40, abs=4)


def test_baselines_are_near_netflix_s_and_factors_beat_them(dataset):
    errors = [np.sqrt(np.mean(residuals[dataset.probe_rows] ** 2)) for residuals in baseline_residuals(dataset)]
    np.testing.assert_allclose(errors, [1.1296, 1.0527, 0.9841], atol=0.025)  # 14,000 probe rows of 4,780 users
    train, probe = split(dataset)
    matrix = RatingMatrix.of(train.pairs, train.values, 4780, 3000)
    training = Training(matrix, Interactions.none(4780, 3000), Probe(probe.pairs, probe.values), forecasting=True)
    entry = find_member("brismf")
    member = entry.member_class.fit(entry.settings(), training)
    assert training.probe.rmse(member.predict(probe.pairs)) < errors[-1] - 0.04


def test_days_and_series_leave_something_to_find(dataset):
    pairs, residuals = dataset.ratings.pairs, baseline_residuals(dataset)[-1]
    series = np.array([int(dataset.titles[item].split()[-1]) for item in dataset.ratings.item_ids.ids])[pairs.items]
    same_user = np.diff(pairs.users) == 0
    same_day, same_series = np.diff(pairs.times) == 0, np.diff(series) == 0

    def agreement(rows):
        return np.mean((residuals[1:] * residuals[:-1])[same_user & rows])

    assert agreement(same_day & ~same_series) > agreement(~same_day & ~same_series) + 0.01
    assert agreement(same_day & same_series) > agreement(same_day & ~same_series) + 0.05


def test_what_a_user_rates_tells_what_they_like(dataset):
    pairs, residuals = dataset.ratings.pairs, baseline_residuals(dataset)[-1]
    rated = np.zeros((4780, 3000), np.float32)
    rated[pairs.users, pairs.items] = 1
    popular = np.argsort(rated.sum(0))[-200:]
    rated /= np.sqrt(rated.sum(1, keepdims=True))
    liking = np.zeros_like(rated)
    liking[pairs.users, pairs.items] = residuals
    rated, liking = rated[:, popular] - rated[:, popular].mean(0), liking[:, popular]
    # Learn from half of the users how having rated one item goes with liking another, and try it on the others.
    weights = rated[::2].T @ liking[::2]
    np.fill_diagonal(weights, 0)
    seen = liking[1::2] != 0
    assert np.corrcoef((rated[1::2] @ weights)[seen], liking[1::2][seen])[0, 1] > 0.1
