"""The model that users hold."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemble.data.opening import open_ratings
from ensemble.data.ratings import Queries
from ensemble.data.reading import id_column, queries_from_columns, read_attributes, read_queries, read_titles
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from ensemble.experiment.own_code import load_stored_model
from ensemble.serving import (
    evaluation,
    explanation,
    factors,
    forgetting,
    lists,
    prediction,
    similarity,
    updating,
    warming,
)
from ensemble.serving.base import Base
from ensemble.serving.explanation import Explanation
from ensemble.serving.lists import ListRequest, Order
from ensemble.serving.overlay import Overlay
from ensemble.serving.served import Served
from ensemble.storage.bundles import MANIFEST
from ensemble.storage.model_format import Arrivals, ModelParts, model_folder, read_model, save_model
from members.data import UNKNOWN, Side

if TYPE_CHECKING:
    import pandas as pd


def _table(columns: Mapping[str, Any], like: Any = None) -> "pd.DataFrame":
    """With the index of `like`, if that is a pandas table."""
    import pandas as pd

    return pd.DataFrame(columns, index=like.index if isinstance(like, pd.DataFrame) else None)


def _checked_count(n: Any) -> int:
    if not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"n must be a whole number from 1, not {n!r}")
    return int(n)


def _queries(users: Any, items: Any, times: Any) -> Queries:
    if items is not None:
        return queries_from_columns(users, items, times)
    if times is not None:
        raise InputError("times go with users and items; a table of pairs has its own column of times")
    return read_queries(users)


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """Predicts ratings and recommends items. `ensemble.fit`, `ensemble.train` and `ensemble.load` make one.

    A model never changes: the methods that add to it give a new one. Any number of threads may call it at once, and
    it can be pickled. The ids `12`, `12.0` and `"12"` are one id.

    Example:
        >>> model.recommend("ana", n=3).shape
        (3, 4)
    """

    served: Served

    @staticmethod
    def of(base: Base, overlay: Overlay | None = None) -> "Model":
        return Model(Served.of(base, overlay.afresh() if overlay else Overlay.of(Arrivals.none())))

    @property
    def base(self) -> Base:
        return self.served.base

    @property
    def overlay(self) -> Overlay:
        return self.served.overlay

    def parts(self) -> ModelParts:
        return self.base.parts(self.overlay.arrivals())

    @property
    def _user_ids(self) -> Vocabulary:
        trained = self.base.users.ids
        return trained.extended(self.overlay.user_ids) if len(self.overlay.user_ids) else trained

    @property
    def users(self) -> list[Any]:
        """The ids of all the users that it knows."""
        return list(self.base.users.labels_of(self._user_ids).tolist())

    @property
    def items(self) -> list[Any]:
        """The ids of all the items that it knows."""
        return list(self.base.items.labels.tolist())

    def __repr__(self) -> str:
        members = ", ".join(self.base.stack.predictors if self.base.stack else self.base.ranker.members)
        return f"<Model of {members}: {len(self._user_ids):,} users, {len(self.base.items):,} items>"

    def predict(self, users: Any, items: Any = None, times: Any = None) -> Any:
        """Predict a rating for each pair of a user and an item.

        Args:
            users: The users' ids, or one id for all the pairs. Without `items`, it is a table or a file of pairs.
            items: The items' ids, or one id for all the pairs.
            times: When each rating is given, as dates or as seconds since 1970. Some or all may be missing.

        Returns:
            An array of ratings within the scale, in the order asked. For a pandas table it is a series with the
            table's index. A user or an item that the model has never seen is predicted as a new one.

        Example:
            >>> model.predict(["ana", "ben"], "Casablanca").shape
            (2,)
        """
        columns = self.answer(_queries(users, items, times))
        if items is None and type(users).__module__.startswith("pandas"):
            return _table(columns, like=users)["prediction"]
        return columns["prediction"]

    def predict_interval(self, users: Any, items: Any = None, times: Any = None, level: float = 0.9) -> "pd.DataFrame":
        """Predict ratings, each with a range that the true rating probably lies in.

        Args:
            users: As for `predict`.
            items: As for `predict`.
            times: As for `predict`.
            level: The share of the true ratings that should lie within their ranges.

        Returns:
            A table with the columns prediction, lower and upper.

        Example:
            >>> model.predict_interval("ana", "Casablanca", level=0.8).columns.tolist()
            ['prediction', 'lower', 'upper']
        """
        return _table(self.answer(_queries(users, items, times), level), like=users if items is None else None)

    def answer(self, queries: Queries, level: float | None = None) -> dict[str, np.ndarray]:
        """`predict` or, given a level, `predict_interval`, as plain columns."""
        located = prediction.locate(self.served, queries)
        prediction.report_unknown(self.base, queries, located)
        if level is None:
            return {"prediction": prediction.predictions(self.base, located)}
        return prediction.intervals(self.base, located, level)

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        items: Any = None,
        exclude: Any = None,
        include_seen: bool = False,
        order: Order = "likely",
        exhaustive: bool = False,
    ) -> "pd.DataFrame":
        """List the best items for each user.

        Args:
            users: One id, several, or None for everyone. A user whom the model does not know gets what is popular now.
            n: The length of each list.
            items: The only items to list. Give ids for all users alike, or each user's own as a mapping from user to
                ids or as a table of pairs. A file must be a `Path`, since a string is one id.
            exclude: Items never to list, in the same forms.
            include_seen: Whether to list items that the user has already rated, bought or clicked.
            order: `likely` puts first what the user is most likely to pick and like. `rating` goes by the predicted
                rating alone, which favours obscure items.
            exhaustive: Whether to score every item, rather than a shortlist. It is slow and changes few entries.

        Returns:
            A table with the columns user, item, prediction, title if the model has titles, and score. Each user's
            rows are sorted by score. The prediction is NaN if the model predicts no ratings.

        Example:
            >>> model.recommend("ana", n=2, exclude=["Alien"]).columns.tolist()
            ['user', 'item', 'prediction', 'score']
        """
        candidates = lists.choice_of(items, "items", self.base.items.ids)
        if users is not None:
            user_ids = id_column(users, "users")[0]
        else:
            user_ids = candidates.user_ids if isinstance(candidates, Queries) else self._user_ids
        excluded = lists.choice_of(exclude, "exclude", self.base.items.ids)
        request = ListRequest(user_ids, _checked_count(n), candidates, excluded, include_seen, order, exhaustive)
        return _table(self.list_columns(request))

    def list_columns(self, request: ListRequest) -> dict[str, np.ndarray]:
        """`recommend`, as plain columns."""
        entries = lists.list_entries(self.served, request)
        users = self.base.users.labels_of(request.users)[entries.users]
        columns = self.base.items.columns(entries.items, prediction=entries.predictions)
        return {"user": users, **columns, "score": entries.scores}

    def similar_items(self, item: Any, n: int = 10) -> "pd.DataFrame":
        """List the items that are most like one.

        Args:
            item: Its id.
            n: How many to list.

        Returns:
            A table with the columns item and similarity, and title if the model has titles.

        Example:
            >>> len(model.similar_items("Alien", n=3))
            3
        """
        positions = self.base.items.ids.positions(id_column(item, "item")[0])
        if len(positions) != 1 or positions[0] == UNKNOWN:
            raise InputError(f"the model does not know the item {item!r}")
        best, similarities = similarity.most_similar(self.served.new_items, int(positions[0]), _checked_count(n))
        return _table(self.base.items.columns(best, similarity=similarities))

    def explain(self, user: Any, item: Any, time: Any = None, n: int = 5) -> Explanation:
        """Show what makes up one prediction, and which of the user's own items are behind the item's place in a list.

        Args:
            user: The user's id.
            item: The item's id.
            time: When the rating is given, as for `predict`.
            n: How many of the user's own items to name.

        Returns:
            The explanation, which prints as text.

        Example:
            >>> model.explain("ana", "Casablanca", n=3).ratings.columns.tolist()
            ['item', 'rating', 'effect']
        """
        query = queries_from_columns(user, item, time)
        if len(query) != 1:
            raise InputError("explain takes one user and one item")
        return explanation.explain(self.served, query, _checked_count(n))

    def evaluate(self, held_out: Any, n: int = 10, liked: float | None = None) -> "pd.DataFrame":
        """Score the model on rows that it has not trained on, beside plain baselines.

        Args:
            held_out: Ratings or events, in any form that `ensemble.read` takes.
            n: The length of the lists that are judged.
            liked: The lowest rating that makes an item relevant to a list. By default the top quarter of the scale
                is, such as four and five stars. Every event is relevant.

        Returns:
            A table with a row for each group (all, known, new users, new items) and predictor (model, mean, biases,
            popular, recently-popular). Its first row is the model's on all rows. The figures are rmse, mae, the
            coverage of 90% intervals, ndcg, recall and mrr. One that does not apply is NaN.

        Example:
            >>> model.evaluate("held-out.csv").loc[0, ["group", "predictor"]].tolist()
            ['all', 'model']
        """
        import pandas as pd

        figures = evaluation.evaluate(self.served, open_ratings(held_out, {})[0], _checked_count(n), liked)
        table = pd.DataFrame(figures, columns=evaluation.Figures._fields)
        return table.astype(dict.fromkeys(["rmse", "mae", "coverage", "ndcg", "recall", "mrr"], float))

    def with_ratings(self, ratings: Any) -> "Model":
        """Add ratings or events, of any users and items, without retraining.

        The users are learnt anew from all their rows, and new items are learnt from theirs. Items that had ratings in
        the fit stay as they were.

        Args:
            ratings: In any form that `ensemble.read` takes. A new rating of a pair replaces the old one, and a
                repeated event adds to its weight.

        Returns:
            A new model that knows them too.

        Example:
            >>> model.with_ratings([("zoe", "Casablanca", 5)]).recommend("zoe", n=3).user.unique().tolist()
            ['zoe']
        """
        return Model.of(*updating.with_rows(self.base, self.overlay, open_ratings(ratings, {})[0]))

    def with_attributes(self, items: Any = None, users: Any = None) -> "Model":
        """Add the attributes of new items or users, or correct those of known ones, without retraining.

        The model must have been fitted with attributes of that side.

        Args:
            items: A file or a table like the one that `fit` had. It may have just some of the columns, and the others
                then keep their values.
            users: The same for users.

        Returns:
            A new model, which can predict and list for them.

        Example:
            >>> model = ensemble.fit("ratings.csv", item_attributes="films.csv")
            >>> arrival = pd.DataFrame({"item": ["Solaris"], "genres": ["Drama|Sci-Fi"], "year": [1972]})
            >>> "Solaris" in model.with_attributes(items=arrival).items
            True
        """
        catalogues = {"users": self.base.users, "items": self.base.items}
        sources: dict[Side, Any] = {"user": users, "item": items}
        for side, source in sources.items():
            if source is not None:
                catalogues[f"{side}s"] = catalogues[f"{side}s"].with_table(read_attributes(source, side))
        return Model.of(self.base.with_catalogues(**catalogues), self.overlay)

    def without_users(self, users: Any) -> "Model":
        """Forget some users: their ids, ratings, events, attributes and factors.

        What their rows taught the model about the items stays until it is fitted again.

        Args:
            users: One id or several. The model must know them.

        Returns:
            A new model, to which they are strangers.

        Example:
            >>> "ana" in model.without_users("ana").users
            False
        """
        ids = id_column(users, "users")[0]
        if len(unknown := ids.texts(self._user_ids.positions(ids) == UNKNOWN)):
            raise InputError(f"the model does not know the user {unknown[0]!r}, so nobody was forgotten")
        return Model.of(forgetting.base_without(self.base, ids), self.overlay.without_users(ids))

    @property
    def refit_would_pay(self) -> bool:
        """Whether so many rows have been added that fitting again would clearly be more accurate.

        That is a tenth as many as the fit had, where a row of a new item counts three times.
        """
        return updating.later_share(self.base, self.overlay) >= updating.REFIT_PAYS_AT

    def warm(self) -> "Model":
        """Do now what the first requests would otherwise wait for: load the kernels, and fold in what came later.

        Returns:
            This model.

        Example:
            >>> model = model.warm()
        """
        warming.warm(self.served)
        return self

    def item_factors(self, member: str | None = None, *, with_bias: bool = False) -> "pd.DataFrame":
        """The numbers by which one member describes each item that it was fitted on.

        Args:
            member: Its name. By default it is the factorization that counts most in the blend.
            with_bias: Whether to add a last column, bias.

        Returns:
            A table indexed by item, with a column for each factor.

        Example:
            >>> ensemble.train("als", "ratings.csv", factors=2).item_factors().columns.tolist()
            ['factor_1', 'factor_2']
        """
        return factors.item_factors(self.base, member, with_bias)

    def user_factors(self, member: str | None = None, *, with_bias: bool = False) -> "pd.DataFrame":
        """The numbers by which one member describes each user. Multiply them by an item's to get a taste.

        Args:
            member: As for `item_factors`.
            with_bias: As for `item_factors`.

        Returns:
            A table indexed by user, with a column for each factor. Users who were added later are in it too.

        Example:
            >>> ensemble.train("als", "ratings.csv", factors=2).user_factors().loc["ana"].shape
            (2,)
        """
        return factors.user_factors(self.base, self.overlay, self._user_ids, member, with_bias)

    def feature_maps(self, member: str | None = None) -> "pd.DataFrame":
        """Each item's factors as they lie on the grid of a `2d-mf` member.

        Args:
            member: Its name, if there are several.

        Returns:
            A table indexed by item, whose columns are the grid's rows and columns. `unstack` gives one item's map.

        Example:
            >>> ensemble.train("2d-mf", "ratings.csv", side=3).feature_maps().loc["Alien"].unstack().shape
            (3, 3)
        """
        return factors.feature_maps(self.base, member)

    def with_titles(self, titles: Any) -> "Model":
        """Show titles beside the items' ids.

        Args:
            titles: A file or a table of items and titles, or a mapping from item to title.

        Returns:
            A new model whose tables have a column of titles.

        Example:
            >>> "title" in model.with_titles({"Alien": "Alien (1979)"}).recommend("ana")
            True
        """
        items = replace(self.base.items, titles=read_titles(titles, known_ids=self.base.items.ids))
        return Model.of(self.base.with_catalogues(items=items), self.overlay)

    def save(self, folder: str | Path) -> None:
        """Write the model, replacing one that is there. **It holds its users' ratings**, so guard it as you would them.

        Args:
            folder: A folder of its own, which is made if need be.

        Example:
            >>> model.save("my-model")
        """
        save_model(self.parts(), Path(folder))


def load(path: str | Path, *, allow_code: bool = False) -> Model:
    """Open a saved model. No code from the folder is run, unless you allow it.

    Args:
        path: A folder that `Model.save`, `fit` or `run` wrote.
        allow_code: Whether to run the code of a model of your own that is among its members.

    Returns:
        The model.

    Example:
        >>> model.save("my-model")
        >>> ensemble.load("my-model").items == model.items
        True
    """
    parts = read_model(Path(path), load_code=functools.partial(load_stored_model, allow_code=allow_code))
    return Model.of(Base.of(parts), Overlay.of(parts.arrivals))


def saved_at(path: str | Path) -> float:
    """When the model in a folder was last written. It takes no time, so a server can ask it often.

    Args:
        path: As for `load`.

    Returns:
        The time, in seconds since 1970.

    Example:
        >>> model.save("my-model")
        >>> ensemble.saved_at("my-model") > 0
        True
    """
    return (model_folder(Path(path)) / MANIFEST).stat().st_mtime
