"""A fitted member in its place: on top of another's predictions, perhaps, and with its corrections."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from blend.corrections import ALPHAS, NEEDS_FACTORS, Correction, neighbour_corrections, q_correction
from members.contract import Member
from members.data import NO_TIME, Interactions, Pairs, Probe, RatingMatrix
from members.kernels.jit import Floats, Ints, Matrix

Columns = dict[str, Floats]
Corrections = Mapping[Correction, float | None]  # each one's alpha; None if it has none, or none yet

_PAIRS_AT_ONCE = 2**22


def column_name(member: str, correction: Correction) -> str:
    return f"{member}.{correction}"


def has_time(pairs: Pairs) -> np.ndarray:
    return pairs.times != NO_TIME if pairs.dated else np.zeros(len(pairs), bool)


def residuals_of(ratings: RatingMatrix, predict: Callable[[Pairs], Floats]) -> RatingMatrix:
    pairs, residuals = ratings.pairs(), ratings.values.copy()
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
    lender: "Predictor | None" = None  # whose item factors the corrections use, if not the member's own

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

    def _factors(self) -> Matrix | None:
        needed = any(kind in self.corrections for kind in NEEDS_FACTORS)
        return (self.lender or self).member.item_factors() if needed else None

    def _neighbour_corrections(self, wanted: list[tuple[Correction, float]], pairs: Pairs) -> np.ndarray:
        timed = has_time(pairs) & self.uses_times
        out = np.empty((len(wanted), len(pairs)), np.float32)
        for rows, part in ((timed, pairs), (~timed, pairs.undated())):
            if wanted and rows.any():
                out[:, rows] = neighbour_corrections(
                    wanted, part.take(rows), self.ratings, self.predict, self._factors()
                )
        return out

    def columns(self, pairs: Pairs) -> Columns:
        """The member's predictions under its name, then a column for each correction."""
        wanted = [(kind, alpha) for kind, alpha in self.corrections.items() if alpha is not None]
        terms = dict(zip(dict(wanted), self._neighbour_corrections(wanted, pairs), strict=True))
        if "q" in self.corrections:
            terms["q"] = q_correction(pairs, self.ratings, self.unrated, (self.lender or self).member.item_factors())
        return {
            self.name: self.predict(pairs),
            **{column_name(self.name, kind): terms[kind] for kind in self.corrections},
        }

    def with_alphas_chosen(self, probe: Probe) -> "Predictor":
        """For each open alpha, the one whose column best mends the member's errors in a regression."""
        wanted = [(kind, a) for kind, alpha in self.corrections.items() if alpha is None for a in ALPHAS.get(kind, ())]
        if not wanted:
            return self
        plain = np.stack([np.ones(len(probe.pairs)), self.predict(probe.pairs)], axis=1)
        series = np.vstack([probe.values, self._neighbour_corrections(wanted, probe.pairs)]).T.astype(np.float64)
        errors, *candidates = (series - plain @ np.linalg.lstsq(plain, series)[0]).T
        gains = [(errors @ column) ** 2 / (column @ column + 1e-12) for column in candidates]
        best_last = sorted(range(len(wanted)), key=lambda n: (gains[n], -n))
        return replace(self, corrections={**self.corrections, **dict(wanted[n] for n in best_last)})

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions, base: "Predictor | None") -> "Predictor":
        """`base` is this predictor's own, already folded in."""
        member = self.member.fold_in(residuals_of(ratings, base.predict) if base else ratings, unrated)
        return replace(self, member=member, ratings=ratings, unrated=unrated, base=base)
