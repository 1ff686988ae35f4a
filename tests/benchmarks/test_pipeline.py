"""Everything around the members, through the Python API and on every core."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

import ensemble
from blend.blender import Blend, BlenderSettings, Examples, Method, fit_blend
from ensemble.data.dataset import Dataset
from ensemble.experiment.schema import Experiment
from ensemble.running.rating.prepared import prepare
from ensemble.running.settling import settle
from ensemble.running.stages import TrainingData
from members.data import Interactions, rmse
from members.kernels.threads import using_threads


@pytest.fixture(scope="session")
def model(case):
    return case.run.model


@pytest.fixture(scope="session")
def held(case, model):
    """The held-out pairs and ratings as the model's stack sees them."""
    rows = ensemble.read(case.held)
    return rows.pairs_in(model.base.users.ids, model.base.items.ids), model.base.scale.to_working(rows.values)


def test_read_csv(measure, case):
    assert len(measure(lambda: ensemble.read(case.csv))) == len(case.known)


def test_read_frame(measure, case):
    assert len(measure(lambda: ensemble.read(case.known))) == len(case.known)


@pytest.mark.parametrize("kind", ["random", "latest"])
def test_split(measure, case, kind, tmp_path):
    experiment = Experiment(members={"mean": "constant"}, split={"kind": kind, "qualifying": 0.1}, refit=True)

    def split():
        settled, dataset = settle(experiment, Dataset(case.ratings))
        return prepare(TrainingData(dataset, standardise=False), settled, tmp_path)

    assert measure(split).served_stage.shape.ratings < len(case.ratings)


@pytest.mark.parametrize("kind", ["q", "s1", "s2", "time", "s2-top30"])
def test_correction(measure, model, held, kind):
    gibbs, pairs = model.base.stack.predictors["gibbs"], held[0]
    unrated = Interactions.group(
        pairs.take((pairs.users >= 0) & (pairs.items >= 0)), gibbs.ratings.n_users, gibbs.ratings.n_items
    )[0]
    predictor = replace(gibbs, unrated=unrated, corrections={kind: None if kind == "q" else 2})
    assert measure(lambda: predictor.columns(pairs))[f"gibbs.{kind}"].any()


@pytest.mark.parametrize("method", get_args(Method))
def test_blender(measure, model, held, method):
    stack, (pairs, values) = model.base.stack, held
    columns = [column for predictor in stack.predictors.values() for column in predictor.column_names()]
    design = stack.design(Blend(columns, "constant", {}, dated=True), pairs, with_features=True)
    settings = BlenderSettings(method=method, rounds=50)
    owners = {name: name.partition(".")[0] for name in design.columns}
    with using_threads():
        measure(
            lambda: fit_blend(settings, owners, Examples(design, values, stack.bounds)),
            lambda fitted: rmse(fitted.held_out, values),
        )


def test_fit_fast(measure, case):
    measure(lambda: ensemble.fit(case.ratings), lambda fitted: case.rmse(case.predict(fitted)))


def test_predict_fast(measure, case, model):
    measure(lambda: case.predict(model), case.rmse)


def test_save(measure, model, tmp_path):
    measure(lambda: model.save(tmp_path))
    assert ensemble.load(tmp_path).items == model.items


def test_load(measure, case):
    assert measure(lambda: ensemble.load(case.run.folder)).items


def test_top_ten_of_one_user(measure, case, model):
    assert len(measure(lambda: model.recommend(case.known.user.iloc[0])))


def test_top_ten_of_a_thousand_users(measure, model):
    users = model.users[:1000]
    assert len(measure(lambda: model.recommend(users)))


def test_fold_in(measure, case, model):
    rows = case.known.drop_duplicates("item")[:30].assign(user=-1)
    assert np.isfinite(measure(lambda: model.with_ratings(rows)).predict(-1, rows.item)).all()


def test_report(measure, case):
    assert measure(lambda: ensemble.report(case.run.folder)).stat().st_size < 3e6
