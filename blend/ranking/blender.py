"""Fitting a ranking blend on a probe: first the probe users' candidates, then the network that orders them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt

from blend.ranking import shortlists
from blend.ranking.blend import USUAL_LENGTH, RankingBlend
from blend.ranking.features import MEMBER, feature_names, row_counts
from blend.ranking.metrics import ListMetrics, find_pairs, list_metrics, rank_discounts
from blend.ranking.network import Batch, Scaling, Weights, loss_gradient, network_scores
from blend.ranking.ranker import Ranker, cut_into_parts
from members.contract import Member, Settings
from members.data import Interactions, RatingMatrix
from members.kernels.jit import Floats, Ints, Matrix
from members.kernels.threads import parallel_map
from members.ranking.contract import RankingMember
from members.ranking.sparse import Allowed

_FEWEST_USERS = 10  # with a hit among their candidates: with fewer, the first member does as well as a blend
_CLEAR_LEAD = 2.0  # in standard errors: the best of several members is often ahead by less through luck
_OUTSIDERS = 16  # random items among each probe user's candidates
_USERS_AT_ONCE = 32
_LEARNING_RATE = 0.04
_FEWEST_STEPS = 60
_PENALTY = 2.0


class RankingBlenderSettings(Settings):
    candidates: int = Field(50, ge=1, description="How many items each ranking member proposes for a list of ten.")
    candidates_of: dict[str, NonNegativeInt] = Field(
        default_factory=dict, description="That number for single members, by name. With 0 a member only scores."
    )
    most_users: int = Field(5000, ge=1, description="The most users of one probe that the blend learns from.")
    units: int = Field(12, ge=0, le=1024, description="Hidden units in each network. With 0 the blend is linear.")
    networks: int = Field(
        3, ge=2, le=32, description="Each leaves out a share of the users, to be judged on. The blend is their mean."
    )
    epochs: int = Field(3, ge=1, le=1000, description="Passes over the candidates.")


@dataclass(frozen=True)
class Candidates:
    """The shortlists of a probe's users, with all that the blender needs to know of them.

    Attributes:
        users: Their positions. With several probes, a user may come several times.
        shortlists: The candidates. Its k-th user is `users[k]`.
        relevant: The items that count as hits, numbered likewise.
        table: A row per feature, and a column per row of the shortlists.
        features: The names of the table's rows.
        proposals: How many candidates each member proposed.
    """

    users: Ints
    shortlists: Interactions
    relevant: Interactions
    table: Matrix
    features: Sequence[str]
    proposals: Mapping[str, int]

    @staticmethod
    def concatenate(parts: Sequence["Candidates"]) -> "Candidates":
        """Those of several probes, which must have the same members."""
        first = parts[0]
        if any(part.features != first.features for part in parts):
            raise ValueError("the probes do not have the same members")
        return Candidates(
            users=np.concatenate([part.users for part in parts]),
            shortlists=shortlists.stacked([part.shortlists for part in parts]),
            relevant=shortlists.stacked([part.relevant for part in parts]),
            table=np.concatenate([part.table for part in parts], axis=1),
            features=first.features,
            proposals=first.proposals,
        )

    def metrics(self, scores: Floats, n: int = USUAL_LENGTH) -> ListMetrics:
        """The figures of the lists of `n` that these scores, one per candidate, give. Each user has an entry."""
        lists = shortlists.ordered(self.shortlists, scores, n)
        return list_metrics(lists.items, self.relevant, self.shortlists.n_items)


def probe_candidates(
    ratings: RatingMatrix,
    unrated: Interactions,
    members: Mapping[str, Member],
    relevant: Interactions,
    settings: RankingBlenderSettings,
    seed: int = 0,
    n: int = USUAL_LENGTH,
) -> Candidates:
    """The candidates of the users who have training rows and a relevant item, or of a random `most_users` of them.

    Args:
        ratings: The ratings of the probe's stage, without the probe's own rows.
        unrated: Its events.
        members: Fitted on that stage, by name. At least one is a ranking member, and the first of those is what the
            blend falls back on when the probe is too small to choose.
        relevant: The probe's rows that count as hits, with the stage's users and items.
        settings: The blender's settings.
        seed: Decides which users are taken.
        n: The length of the lists that are to be judged.
    """
    ranking = [name for name, member in members.items() if isinstance(member, RankingMember)]
    counts = {name: settings.candidates_of.get(name, settings.candidates) for name in ranking}
    proposals = {name: count for name, count in counts.items() if count}
    if not proposals:
        raise ValueError("a ranking blend needs a ranking member that proposes candidates")
    ranker = Ranker(ratings, unrated, members, RankingBlend(feature_names(list(members)), proposals, {}))
    users = np.flatnonzero(relevant.user_counts).astype(np.int32)
    users = users[row_counts(ratings, unrated, users) > 0]
    rng = np.random.default_rng(seed)
    users = np.sort(rng.permutation(users)[: settings.most_users])
    # The blend is also asked about items that no member proposes. Half of these are drawn from the more popular few.
    outsiders = ranker.popular.order[(ratings.n_items * rng.random((len(users), _OUTSIDERS)) ** 3).astype(np.int32)]

    def candidates_of(part: Ints) -> Candidates:
        allowed = Allowed.of(ranker.seen(part))
        asked = ranker.propose(part, n, allowed, others=outsiders[np.searchsorted(users, part)])
        table = ranker.features(part, asked)
        return Candidates(part, asked, shortlists.rows_of(relevant, part), table, ranker.blend.features, proposals)

    parts = cut_into_parts(users, len(users) * ranker.shortlist_size(n))
    return Candidates.concatenate(parallel_map(candidates_of, parts or [users]))


class FittedBlend(NamedTuple):
    blend: RankingBlend
    held_out: Floats  # a score per candidate, from a network that never saw its user: give it to `Candidates.metrics`


def _rows_of(start: np.ndarray, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the row numbers of these users' candidates, one user after another."""
    counts = start[users + 1] - start[users]
    own_start = np.append(0, np.cumsum(counts))
    return own_start, np.arange(own_start[-1]) + np.repeat(start[users] - own_start[:-1], counts)


def _targets(candidates: Candidates) -> Floats:
    """A hit weighs what it adds to its user's NDCG at the top of the list."""
    asked = candidates.shortlists
    hits = find_pairs(asked.users(), asked.items, candidates.relevant)
    ideal = np.cumsum(rank_discounts(USUAL_LENGTH))[np.minimum(candidates.relevant.user_counts, USUAL_LENGTH) - 1]
    return (hits / np.repeat(ideal, asked.user_counts)).astype(np.float32)


def _train(batches: list[Batch], prior: Floats, settings: RankingBlenderSettings, rng: np.random.Generator) -> Weights:
    """Adam, with a falling rate. The penalty draws the network to the prior, the more so the fewer hits there are."""
    n_features = len(prior)
    weights = Weights(
        direct=prior.copy(),
        hidden=rng.normal(0, n_features**-0.5, (settings.units, n_features)).astype(np.float32),
        biases=rng.normal(0, 0.5, settings.units).astype(np.float32),
        output=np.zeros(settings.units, np.float32),
    )
    resting = Weights(prior, np.zeros_like(weights.hidden), weights.biases.copy(), np.zeros_like(weights.output))
    means = [np.zeros_like(array) for array in weights]
    squares = [np.zeros_like(array) for array in weights]
    epochs = max(settings.epochs, -(-_FEWEST_STEPS // len(batches)))
    order = np.concatenate([rng.permutation(len(batches)) for _ in range(epochs)])
    penalty = _PENALTY / len(batches)
    for step, number in enumerate(order, 1):
        rate = _LEARNING_RATE * (1 - (step - 1) / len(order)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        gradients = loss_gradient(weights, batches[number])
        for array, gradient, rest, mean, square in zip(weights, gradients, resting, means, squares, strict=True):
            gradient += penalty * (array - rest)
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            array -= rate * mean / (np.sqrt(square) + 1e-6)
    return weights


def _folds(users: Ints, has_hit: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each entry of `users`. A user has the same one in every probe. Those with hits are dealt evenly."""
    distinct, numbers = np.unique(users, return_inverse=True)
    lacks_hits = np.bincount(numbers, has_hit) == 0
    dealing_order = np.lexsort((rng.random(len(distinct)), lacks_hits))
    return np.argsort(dealing_order)[numbers] % count


def _fit_networks(candidates: Candidates, targets: Floats, settings: RankingBlenderSettings, seed: int) -> FittedBlend:
    start = candidates.shortlists.start
    scaling = Scaling.of(candidates.table)
    inputs = scaling.apply(candidates.table)
    rng = np.random.default_rng(seed)
    has_hit = np.bincount(candidates.shortlists.users(), targets, len(candidates.users)) > 0
    folds = _folds(candidates.users, has_hit, settings.networks, rng)
    batches_by_fold = []
    for fold in range(settings.networks):
        users = rng.permutation(np.flatnonzero(has_hit & (folds == fold)))
        batches = []
        for first in range(0, len(users), _USERS_AT_ONCE):
            own_start, rows = _rows_of(start, users[first : first + _USERS_AT_ONCE])
            batches.append(Batch(inputs.take(rows, axis=1), own_start, targets[rows]))
        batches_by_fold.append(batches)
    is_member = np.array([name.startswith(MEMBER) for name in candidates.features])
    prior = (is_member / is_member.sum()).astype(np.float32)
    held_out = np.empty(len(targets), np.float32)

    def train_without(fold: int) -> Weights:
        batches = [batch for other, own in enumerate(batches_by_fold) if other != fold for batch in own]
        weights = _train(batches, prior, settings, np.random.default_rng([seed, fold]))
        _, rows = _rows_of(start, np.flatnonzero(folds == fold))
        held_out[rows] = network_scores(weights, scaling, candidates.table.take(rows, axis=1))
        return weights

    weights = Weights.mean(parallel_map(train_without, range(settings.networks)))
    blend = RankingBlend(candidates.features, candidates.proposals, scaling._asdict() | weights._asdict())
    return FittedBlend(blend, held_out)


def fit_ranking_blend(candidates: Candidates, settings: RankingBlenderSettings, seed: int = 0) -> FittedBlend:
    """Learn to order the candidates. If one member alone does clearly better on the probe, the blend is that member.

    Args:
        candidates: From `probe_candidates`, for one probe or for several concatenated.
        settings: The blender's settings.
        seed: For the networks' first weights and the order of the users.

    Returns:
        The blend, to be used with members that are fitted on all rows, and honest scores for the candidates.
    """
    alone = [
        FittedBlend(RankingBlend.of_one(name), candidates.table[candidates.features.index(MEMBER + name)])
        for name in candidates.proposals
    ]
    targets = _targets(candidates)
    users_with_hits = np.unique(candidates.users[candidates.shortlists.users()[targets > 0]])
    if len(users_with_hits) < _FEWEST_USERS:
        return alone[0]
    blended = _fit_networks(candidates, targets, settings, seed)
    of_the_blend = candidates.metrics(blended.held_out).ndcg
    leads = [candidates.metrics(member.held_out).ndcg - of_the_blend for member in alone]
    best = int(np.argmax([lead.mean() for lead in leads]))
    standard_error = leads[best].std(ddof=1) / np.sqrt(len(of_the_blend))
    return alone[best] if leads[best].mean() > _CLEAR_LEAD * standard_error else blended
