"""The peers, each by its documented recipe. A test is skipped if its peer is not installed."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import sparse


def cornac_fit(rows):
    """A function of factors and epochs. With a seed, cornac uses one thread."""
    cornac = pytest.importorskip("cornac")
    users, items = pd.factorize(rows.user)[0], pd.factorize(rows.item)[0]
    maps = [{n: n for n in range(ids.max() + 1)} for ids in (users, items)]
    dataset = cornac.data.Dataset(*map(len, maps), *maps, (users, items, rows.rating.to_numpy(float)))
    return lambda factors, epochs: cornac.models.MF(k=factors, max_iter=epochs, seed=0).fit(dataset)


def surprise_trainset(rows):
    surprise = pytest.importorskip("surprise")
    dataset = surprise.Dataset.load_from_df(rows[["user", "item", "rating"]], surprise.Reader(rating_scale=(1, 5)))
    return surprise, dataset.build_full_trainset()


def surprise_predictions(algorithm, held):
    return np.array([p.est for p in algorithm.test(held[["user", "item", "rating"]].itertuples(index=False))])


def surprise_top_ten(algorithm, trainset):
    """Score every unrated pair, group by user, and sort."""
    lists = defaultdict(list)
    for prediction in algorithm.test(trainset.build_anti_testset()):
        lists[prediction.uid].append((prediction.est, prediction.iid))
    return {user: sorted(scored, reverse=True)[:10] for user, scored in lists.items()}


def myfm_fit(known, held, probit):
    """Bayesian timeSVD++ flipped at K=32: a function of the sweeps, which gives a function for the predictions."""
    myfm = pytest.importorskip("myfm")
    both, count = pd.concat([known, held]), len(known)
    users, items, days = (pd.factorize(column)[0] for column in (both.user, both.item, both.time // 86400))
    rated = sparse.csr_matrix((np.ones(count), (users[:count], items[:count])), (users.max() + 1, items.max() + 1))

    def block(matrix):
        shares = sparse.diags(np.maximum(np.asarray(matrix.sum(axis=1)).ravel(), 1) ** -0.5)
        return sparse.hstack([sparse.identity(matrix.shape[0]), shares @ matrix], format="csr")

    def design(rows):
        relations = [myfm.RelationBlock(users[rows], block(rated)), myfm.RelationBlock(items[rows], block(rated.T))]
        return sparse.identity(days.max() + 1, format="csr")[days[rows]], relations

    (table, relations), asked = design(slice(count)), design(slice(count, None))
    groups = [days.max() + 1, *rated.shape, *rated.shape[::-1]]

    def fit(sweeps):
        model = (myfm.MyFMOrderedProbit if probit else myfm.MyFMRegressor)(rank=32)
        model.fit(
            table,
            known.rating.to_numpy(float) - probit,
            relations,
            n_iter=sweeps,
            n_kept_samples=max(1, sweeps - 5),
            group_shapes=groups,
        )
        return lambda: model.predict_proba(*asked) @ np.arange(1, 6) if probit else model.predict(*asked).clip(1, 5)

    return fit
