"""Three models of one's own. `docs/own-models.md` explains what a class needs."""

import numpy as np
import pandas as pd


class TruncatedSvd:
    """Item means, plus the first singular vectors of what they leave."""

    def __init__(self, factors=10, shrinkage=10.0):
        self.factors = factors
        self.shrinkage = shrinkage

    def fit(self, users, items, ratings, n_users, n_items):
        counts = np.bincount(items, minlength=n_items)
        sums = np.bincount(items, ratings - ratings.mean(), minlength=n_items)
        self.item_means = ratings.mean() + sums / (counts + self.shrinkage)
        left_over = np.zeros((n_users, n_items))
        left_over[users, items] = ratings - self.item_means[items]
        left, lengths, right = np.linalg.svd(left_over, full_matrices=False)
        self.user_rows = (left * lengths)[:, : self.factors]
        self.item_rows = right.T[:, : self.factors]

    def predict(self, users, items):
        return self.item_means[items] + (self.user_rows[users] * self.item_rows[items]).sum(axis=1)


class PureSvd:
    """For lists: the first singular vectors of who picked what (Cremonesi et al., 2010)."""

    objective = "ranking"

    def __init__(self, factors=10):
        self.factors = factors

    def fit(self, users, items, weights, n_users, n_items):
        picks = np.zeros((n_users, n_items))
        picks[users, items] = weights
        self.item_rows = np.linalg.svd(picks, full_matrices=False)[2][: self.factors].T
        self.user_rows = picks @ self.item_rows

    def predict(self, users, items):
        return (self.user_rows[users] * self.item_rows[items]).sum(axis=1)


class Surprise:
    """Any algorithm of the Surprise library, by its name and with its own settings."""

    def __init__(self, algorithm="SVD", **settings):
        self.algorithm = algorithm
        self.settings = settings

    def fit(self, users, items, ratings, seed):
        import surprise

        np.random.seed(seed)  # Surprise draws from it unless it is given a random_state
        reader = surprise.Reader(rating_scale=(ratings.min(), ratings.max()))
        table = pd.DataFrame({"user": users, "item": items, "rating": ratings})
        rows = surprise.Dataset.load_from_df(table, reader).build_full_trainset()
        self.fitted = getattr(surprise, self.algorithm)(**self.settings).fit(rows)

    def predict(self, users, items):
        return [self.fitted.predict(user, item).est for user, item in zip(users.tolist(), items.tolist(), strict=True)]
