"""Every member's fit and predict, on one thread and for three epochs."""

import pytest

import ensemble
from ensemble.errors import InputError
from members.kernels.threads import using_threads
from members.registry import BUILT_IN, find_member

every_member = pytest.mark.parametrize(
    "name",
    [entry.name for entry in BUILT_IN if "#" not in entry.name and entry.member_class.objective == "rating"]
    + ["BRISMF#1000UM"],
)


def train(name, case):
    settings = dict.fromkeys(
        find_member(name).member_class.settings_class.model_fields.keys() & {"epochs", "retrain_epochs"}, 3
    )
    try:
        return ensemble.train(name, case.ratings, workers=1, **settings)
    except InputError as refusal:
        pytest.skip(str(refusal))


@every_member
def test_fit(measure, case, name):
    measure(lambda: train(name, case), lambda model: case.rmse(case.predict(model)))


@every_member
def test_predict(measure, case, name):
    model = train(name, case)
    with using_threads(1):
        measure(lambda: case.predict(model), case.rmse)
