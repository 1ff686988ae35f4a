"""A fitted member in its place: on top of another's predictions, perhaps, and with its corrections."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blend.blender import Columns
from blend.correction_kinds import Correction, kind_of
from blend.corrections import Factors, neighbour_corrections, q_correction, raters_of, user_corrections
from blend.questions import has_time
from members.contract import Member
from members.data import Interactions, Pairs, Probe, RatingMatrix
from members.kernels.jit import Floats, Ints, Matrix

Corrections = Mapping[Correction, float | None]  # each one's alpha; None if it has none, or none yet

_PAIRS_AT_ONCE = 2**22


def column_name(member: str, correction: Correction) -> str:
    return f"{member}.{correction}"


def residuals_of(ratings: RatingMatrix, predict: Callable[[Pairs], Floats]) -> RatingMatrix:
    pairs = ratings.pairs()
    residuals = ratings.values.copy()
    for at in range(0, len(pairs), _PAIRS_AT_ONCE):
        rows = slice(at, at + _PAIRS_AT_ONCE)
        residuals[rows] -= predict(pairs.take(rows))
    return ratings.with_values(residuals)


@dataclass(frozen=True)
class Predictor:
    name: str
    model: str  # the member's name in the registry
    member: Member
    ratings: RatingMatrix  # the ratings themselves, even if the member was given residuals
    unrated: Interactions
    corrections: Corrections
    base: "Predictor | None" = None  # whose residuals the member was trained on
    factor_source: "Predictor | None" = None  # whose item factors the corrections use, if not the member's own
    before_fold_in: "Predictor | None" = None  # whose users are the neighbours of users who were folded in

    def predict(self, pairs: Pairs) -> Floats:
        predictions = self.member.predict(pairs)
        return predictions + self.base.predict(pairs) if self.base else predictions

    def score_all_items(self, users: Ints) -> Matrix | None:
        """Rough scores: a member on residuals that has no fast way leaves it to its base."""
        own = self.member.score_all_items(users)
        if not self.base:
            return own
        base = self.base.score_all_items(users)
        return base if own is None or base is None else base + own

    @property
    def predicts_with_times(self) -> bool:
        return self.member.uses_times or bool(self.base and self.base.predicts_with_times)

    @property
    def uses_times(self) -> bool:
        return self.predicts_with_times or ("time" in self.corrections and self.ratings.dated)

    def column_names(self) -> list[str]:
        return [self.name, *(column_name(self.name, kind) for kind in self.corrections)]

    def _item_factors(self) -> Matrix:
        return (self.factor_source or self).member.item_factors()

    def _by_items(self, wanted: list[tuple[Correction, float]], pairs: Pairs) -> np.ndarray:
        needs_factors = any(kind_of(name).needs_item_factors for name, _ in wanted)
        factors = Factors.of(self._item_factors()) if needs_factors else None
        terms = np.empty((len(wanted), len(pairs)), np.float32)
        is_dated = has_time(pairs) & self.uses_times
        for rows, part in ((is_dated, pairs), (~is_dated, pairs.undated())):
            if rows.any():
                terms[:, rows] = neighbour_corrections(wanted, part.take(rows), self.ratings, self.predict, factors)
        return terms

    @cached_property
    def _raters(self) -> RatingMatrix:
        return raters_of(self.ratings)

    def _by_users(self, wanted: list[tuple[Correction, float]], pairs: Pairs) -> np.ndarray:
        trained = self.before_fold_in or self
        factors = Factors(self.member.user_factors(), trained.member.user_factors(), are_one_table=trained is self)
        return user_corrections(wanted, pairs, trained._raters, trained.predict, factors)

    def _neighbour_corrections(self, wanted: list[tuple[Correction, float]], pairs: Pairs) -> np.ndarray:
        """A row for each wanted name and alpha."""
        terms = np.empty((len(wanted), len(pairs)), np.float32)
        for by_users, correct in ((False, self._by_items), (True, self._by_users)):
            rows = [row for row, (name, _) in enumerate(wanted) if kind_of(name).by_users == by_users]
            if rows:
                terms[rows] = correct([wanted[row] for row in rows], pairs)
        return terms

    def columns(self, pairs: Pairs) -> Columns:
        """The member's predictions under its name, then a column for each correction."""
        alphas = {kind: alpha for kind, alpha in self.corrections.items() if alpha is not None}
        terms = dict(zip(alphas, self._neighbour_corrections(list(alphas.items()), pairs), strict=True))
        if "q" in self.corrections:
            terms["q"] = q_correction(pairs, self.ratings, self.unrated, self._item_factors())
        columns = {self.name: self.predict(pairs)}
        for kind in self.corrections:
            columns[column_name(self.name, kind)] = terms[kind]
        return columns

    def with_alphas_chosen(self, probe: Probe) -> "Predictor":
        """For each open alpha, the one whose column best mends the member's errors in a regression."""
        open_kinds = [kind for kind, alpha in self.corrections.items() if alpha is None]
        wanted = [(kind, alpha) for kind in open_kinds for alpha in kind_of(kind).alphas]
        if not wanted:
            return self
        plain = np.stack([np.ones(len(probe.pairs)), self.predict(probe.pairs)], axis=1)
        series = np.vstack([probe.values, self._neighbour_corrections(wanted, probe.pairs)]).T.astype(np.float64)
        errors, *terms = (series - plain @ np.linalg.lstsq(plain, series)[0]).T  # less what the member explains

        corrections = dict(self.corrections)
        best_gains: dict[Correction, float] = {}
        for (kind, alpha), term in zip(wanted, terms, strict=True):
            gain = (errors @ term) ** 2 / (term @ term + 1e-12)
            if kind not in best_gains or gain > best_gains[kind]:
                best_gains[kind] = gain
                corrections[kind] = alpha
        return replace(self, corrections=corrections)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions, base: "Predictor | None") -> "Predictor":
        """`base` is this predictor's own, already folded in."""
        member = self.member.fold_in(residuals_of(ratings, base.predict) if base else ratings, unrated)
        source = self.factor_source or self  # the items are the same, so their factors need not be worked out again
        trained = self.before_fold_in or self
        return replace(
            self,
            member=member,
            ratings=ratings,
            unrated=unrated,
            base=base,
            factor_source=source,
            before_fold_in=trained,
        )
