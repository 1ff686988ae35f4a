import numpy as np
import pytest

from blend.features import item_features
from blend.questions import Period, Question, questions_of
from members.data import NO_TIME, UNKNOWN, Pairs, RatingMatrix

EARLY, LATE, UNDATED, IDLE = range(4)  # users: the last has no ratings
RATED, UNRATED = 0, 2  # items


def pairs_of(*rows):
    users, items, times = zip(*rows, strict=True)
    return Pairs(np.int32(users), np.int32(items), np.uint32(times))


ROWS = pairs_of((EARLY, 0, 100), (EARLY, 1, 200), (LATE, 0, 300), (UNDATED, 1, NO_TIME))
RATINGS = RatingMatrix.of(ROWS, np.float32([1, 2, 3, 4]), 4, 3)
PERIOD = Period(first=100, last=300, horizon=50)


def ask(pairs, period=PERIOD):
    return questions_of(pairs, RATINGS, item_features(RATINGS, 5.0), period).tolist()


def test_the_period_spans_the_ratings_that_have_times():
    assert Period.of(RATINGS, 50) == PERIOD


@pytest.mark.parametrize(
    ("time", "question"),
    [
        (NO_TIME, Question.UNDATED),
        (99, Question.UNDATED),
        (100, Question.GAP),
        (199, Question.GAP),
        (200, Question.NEXT),
        (300, Question.NEXT),
        (301, Question.FUTURE),
        (350, Question.FUTURE),
        (351, Question.DISTANT),
    ],
)
def test_a_known_pairs_question_follows_its_time(time, question):
    assert ask(pairs_of((EARLY, RATED, time))) == [question]


def test_without_a_time_on_both_sides_it_is_undated():
    assert ask(pairs_of((EARLY, RATED, 150)).undated()) == [Question.UNDATED]
    assert ask(pairs_of((UNDATED, RATED, 150))) == [Question.UNDATED]


def test_the_future_of_a_user_who_has_rated_since_the_fit_starts_at_their_last_rating():
    asked = pairs_of(*((LATE, RATED, time) for time in (299, 300, 350, 351)))
    expected = [Question.GAP, Question.NEXT, Question.FUTURE, Question.DISTANT]
    assert ask(asked, PERIOD._replace(last=200)) == expected


@pytest.mark.parametrize(("user", "item"), [(UNKNOWN, UNKNOWN), (IDLE, UNRATED)])
def test_an_id_without_ratings_is_as_new_as_an_unknown_one(user, item):
    asked = pairs_of((user, RATED, 150), (EARLY, item, 150), (user, item, 150))
    assert ask(asked) == ask(asked.undated()) == [Question.NEW_USER, Question.NEW_ITEM, Question.NEW_PAIR]
