import numpy as np
import pytest

import ensemble
from ensemble.errors import InputError, TrainingError
from ensemble.running.proposals import anywhere

RANGES = {"learning_rate": [0.01, 0.05], "factors": [2, 6]}


@pytest.fixture
def tune(ratings_csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def tune_with(learning_rate, **keys):
        member = {"model": "brismf", "factors": 4, "epochs": 3, "learning_rate": learning_rate}
        content = {"data": str(ratings_csv), "members": {"mf": member}, "tune": {"steps": 3} | keys}
        return ensemble.tune(content, "tuned.yaml", workers=1)

    return tune_with


def test_random_search_draws_every_setting_in_its_range_and_keeps_the_best(tune):
    tuned = tune(0.0001, method="random-search", ranges=RANGES)
    draws = [trial for step in tuned.steps for trial in step.tried[1:]]
    assert len({trial.value["learning_rate"] for trial in draws}) == 6
    for trial in draws:
        assert all(low <= trial.value[name] <= high for name, (low, high) in RANGES.items())
    best = min(draws, key=lambda trial: trial.loss)
    assert best.value.items() <= tuned.experiment.members["mf"].given.items()
    assert ensemble.run(tuned.path, workers=1).results.row("mf").probe_rmse == pytest.approx(best.loss, abs=1e-6)


def test_without_ranges_it_draws_the_papers_parameters(tune):
    [step] = tune(0.01, method="random-search", steps=1).steps
    given, drawn = step.tried[0].value, step.tried[1].value
    assert len(drawn) == 10 and all(drawn[name] != given[name] for name in given)


def test_a_random_start_is_taken_even_if_it_is_worse(tune):
    start, *steps = tune(0.03, start="random", ranges={"learning_rate": [0.0001, 0.0002]}).steps
    assert start.loss > start.tried[0].loss
    assert steps[0].tried[0] == (start.chosen["learning_rate"], start.loss)
    assert len(steps) == 3 and steps[-1].loss <= start.loss


def test_a_start_that_can_never_be_trained_names_the_remedy(tune):
    with pytest.raises(TrainingError, match=r"give tune\.ranges"):
        tune(0.01, start="random", ranges={"learning_rate": [-2, -1]})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ranges": RANGES}, "ranges needs method"),
        ({"start": "random", "values": {"factors": [2]}}, "leaves nothing to chance"),
        ({"start": "random", "ranges": {"factors": [6, 2]}}, "lowest value comes first"),
        ({"start": "random", "ranges": RANGES, "settings": ["factors"]}, "ranges.learning_rate: it is not among"),
        ({"start": "random", "ranges": {"factor": [2, 6]}}, "did you mean 'factors'"),
    ],
)
def test_a_key_that_would_have_no_effect_is_refused(tune, keys, message):
    with pytest.raises(InputError, match=message):
        tune(0.01, **keys)


def test_a_range_above_zero_gives_each_power_of_ten_the_same_chance():
    rng = np.random.default_rng(0)
    draws = [anywhere((0.0001, 1), 0.5, rng) for _ in range(2000)]
    np.testing.assert_allclose(np.histogram(np.log10(draws), bins=4, range=(-4, 0))[0], 500, rtol=0.15)
