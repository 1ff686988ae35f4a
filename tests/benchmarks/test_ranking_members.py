"""Each ranking member's fit and lists on one thread, and the ranker of `fast` against the implicit package."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ensemble
from benchmarks.harness import frame_of, seconds
from blend.ranking.blend import RankingBlend
from blend.ranking.metrics import list_metrics
from blend.ranking.ranker import Ranker
from ensemble.data.synthetic import generate
from members.contract import Training
from members.data import Interactions, Pairs, RatingMatrix
from members.kernels.threads import CORES, using_threads
from members.registry import BUILT_IN, find_member
from support import SHARED_DATA

every_member = pytest.mark.parametrize(
    "name", [entry.name for entry in BUILT_IN if entry.member_class.objective == "ranking"]
)
LENGTH = 20


def fit(name, training, threads, **settings):
    entry = find_member(name)
    with using_threads(threads):
        return entry.member_class.fit(entry.settings(**settings), training)


def lists_for_all(ranker, threads, n=LENGTH):
    with using_threads(threads):
        return ranker.top(np.arange(ranker.ratings.n_users, dtype=np.int32), n).items


def alone(member, training):
    return Ranker(training.ratings, training.unrated, {"member": member}, RankingBlend.of_one("member"))


def training_of(case):
    read = case.ratings
    shape = len(read.user_ids), len(read.item_ids)
    return Training(RatingMatrix.of(read.pairs, read.values, *shape), Interactions.none(*shape))


def briefly(name):
    """One short epoch, and a small table, where a member has such settings."""
    brief = {"epochs": 1, "most_examples": 50_000, "most_items": 2000}
    return {key: value for key, value in brief.items() if key in find_member(name).settings().model_dump()}


@every_member
def test_fit_for_lists(measure, case, name):
    training = training_of(case)
    measure(lambda: fit(name, training, 1, **briefly(name)))


@every_member
def test_lists_of_a_member(measure, case, name):
    training = training_of(case)
    ranker = alone(fit(name, training, 1, **briefly(name)), training)
    users = np.arange(min(2000, training.ratings.n_users), dtype=np.int32)
    with using_threads(1):
        assert (measure(lambda: ranker.top(users, 10)).items[:, 0] >= 0).any()


class Events(NamedTuple):
    frame: pd.DataFrame
    known: Interactions
    held_out: Interactions

    @staticmethod
    def of(known, held_out):
        both = pd.concat([known, held_out])
        users, items = (pd.factorize(both.iloc[:, column])[0].astype(np.int32) for column in (0, 1))
        pairs, shape = Pairs(users, items), (int(users.max()) + 1, int(items.max()) + 1)
        parts = pairs.take(slice(len(known))), pairs.take(slice(len(known), None))
        return Events(known, *(Interactions.group(part, *shape)[0] for part in parts))

    @staticmethod
    def synthetic(rows, **shape):
        frame = frame_of(generate(rows, **shape).ratings)[["user", "item"]]
        held = np.random.default_rng(0).random(len(frame)) < 0.1
        return Events.of(frame[~held], frame[held])

    def training(self):
        none = Interactions.none(self.known.n_users, self.known.n_items)
        return Training(RatingMatrix.of(none.pairs(), np.zeros(0, np.float32), none.n_users, none.n_items), self.known)

    def ndcg(self, lists):
        return float(np.nanmean(list_metrics(lists, self.held_out, self.known.n_items).ndcg))


@pytest.fixture(scope="module")
def gowalla(timed):
    """Untimed, small synthetic events stand in."""
    if not timed:
        return Events.synthetic(3000)
    if not SHARED_DATA.is_dir():
        pytest.skip("needs ../shared/data")
    return Events.of(*(pd.read_csv(SHARED_DATA / "gowalla" / f"{part}.csv.gz") for part in ("train", "test")))


class ImplicitAls:
    """The peer with 128 factors, on all cores, and with BLAS on one thread as its manual asks."""

    def __init__(self, events, iterations=15):
        self.als = pytest.importorskip("implicit.als")
        known = events.known
        self.matrix = sparse.csr_matrix(
            (np.ones(len(known), np.float32), known.items, known.start.astype(np.int32)), (known.n_users, known.n_items)
        )
        self.settings = {"factors": 128, "iterations": iterations, "alpha": 20, "regularization": 60}

    def fit(self):
        with using_threads():
            self.model = self.als.AlternatingLeastSquares(**self.settings, num_threads=CORES, random_state=0)
            self.model.fit(self.matrix, show_progress=False)

    def lists(self):
        with using_threads():
            return self.model.recommend(np.arange(self.matrix.shape[0]), self.matrix, N=LENGTH)[0]


def test_implicit_als_against_implicit(target, gowalla):
    """The same objective and the same number of epochs. Their alpha is our confidence plus 1."""
    peer, training = ImplicitAls(gowalla), gowalla.training()
    ours = functools.partial(fit, "implicit-als", training, CORES, factors=128, epochs=15, confidence=19, penalty=60)
    our_ndcg = gowalla.ndcg(lists_for_all(alone(ours(), training), CORES))
    our_seconds, their_seconds = seconds(ours), seconds(peer.fit)
    their_ndcg = gowalla.ndcg(peer.lists())
    target("Implicit ALS against implicit", their_seconds / our_seconds, 2, our_s=our_seconds, their_s=their_seconds)
    target("Implicit ALS, NDCG as a share of implicit's", our_ndcg / their_ndcg, 0.99, ours=our_ndcg, theirs=their_ndcg)


@pytest.mark.parametrize("data", ["Gowalla", "100,000 synthetic users and items"])
def test_lists_against_implicit(target, timed, gowalla, data):
    events = gowalla
    if timed and data != "Gowalla":
        events = Events.synthetic(2_000_000, users=100_000, items=100_000)
    peer = ImplicitAls(events, iterations=1)
    peer.fit()
    ranker = ensemble.fit(events.frame, workers=1).base.ranker
    ours, theirs = seconds(lambda: lists_for_all(ranker, CORES), 2), seconds(peer.lists)
    target(f"The ranker's lists against implicit's, {data}", theirs / ours, at_least=2, our_s=ours, their_s=theirs)

    users = np.random.default_rng(0).permutation(ranker.ratings.n_users)[:500].astype(np.int32)
    with using_threads():
        quick, whole = (ranker.top(users, 10, exhaustive=exhaustive).items for exhaustive in (False, True))
    kept = (whole[:, :, None] == quick[:, None, :]).any(axis=2).mean()
    target(f"The ranker's entries as from scoring every item, {data}", kept, at_least=0.99)
