import json

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.errors import InputError
from members.data import rmse
from support import command


@pytest.fixture(scope="module")
def held(frame):
    strangers = pd.DataFrame([("new", "i1", 5, 10**9), ("new", "i2", 2, 10**9), ("u1", "film", 4, 10**9)])
    return pd.concat([frame[-600:], strangers.set_axis(frame.columns, axis=1)], ignore_index=True)


def plain_list_figures(lists, relevant, n):
    ndcg, recall = [], []
    for user, items in relevant.groupby("user").item:
        hits = lists.item[lists.user == user].isin(items).to_numpy()
        discounts = 1 / np.log2(np.arange(n) + 2)
        ndcg.append(discounts[hits].sum() / discounts[: len(items)].sum())
        recall.append(hits.sum() / len(items))
    return np.mean(ndcg), np.mean(recall)


def test_the_figures_are_those_of_predict_and_recommend(fast_model, held):
    table = fast_model.evaluate(held, n=5).set_index(["group", "predictor"])
    own = table.loc["all", "model"]
    answers = fast_model.predict_interval(held)
    assert own.rmse == pytest.approx(rmse(answers.prediction, held.rating))
    assert own.mae == pytest.approx((answers.prediction - held.rating).abs().mean())
    assert own.coverage == pytest.approx(held.rating.between(answers.lower, answers.upper).mean())
    relevant = held[(held.rating >= 4) & (held.user != "new")]
    assert [own.ndcg, own.recall] == pytest.approx(plain_list_figures(fast_model.recommend(n=5), relevant, 5))
    assert table.xs("model", level=1).rows.to_dict() == {"all": 603, "known": 600, "new users": 2, "new items": 1}


def test_baselines_stand_beside_the_model(fast_model, frame, held):
    known = frame[:-600]
    table = fast_model.evaluate(held, liked=1).query("group == 'all'").set_index("predictor")
    assert table.index.tolist() == ["model", "mean", "biases", "popular", "recently-popular"]
    assert table.rmse["mean"] == pytest.approx(rmse(known.rating.mean(), held.rating))
    assert table.rmse["model"] < table.rmse["biases"] < table.rmse["mean"]
    order = known.item.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
    lists = [(user, item) for user, own in known.groupby("user").item for item in order[~order.isin(own)][:10]]
    expected = plain_list_figures(pd.DataFrame(lists, columns=["user", "item"]), held[held.user != "new"], 10)
    assert table.ndcg["popular"] == pytest.approx(expected[0])


def test_rows_that_the_model_trained_on_flatter_no_figure(fast_model, frame, caplog):
    pd.testing.assert_frame_equal(fast_model.evaluate(frame[-900:]), fast_model.evaluate(frame[-600:]))
    assert "trained on 300 of the 900" in caplog.text
    with pytest.raises(InputError, match="trained on all 50"):
        fast_model.evaluate(frame[:50])


def test_the_command_gives_null_for_what_does_not_apply(frame, held, tmp_path):
    ensemble.train("biases", frame[:-600]).save(tmp_path / "model")
    held.to_csv(tmp_path / "held.csv", index=False)
    figures = json.loads(command("evaluate", tmp_path / "model", tmp_path / "held.csv", "--json").out)
    assert figures["coverage"] is None and all(figures[key] > 0 for key in ("rmse", "mae", "ndcg", "recall"))
    held.drop(columns="rating").to_csv(tmp_path / "events.csv", index=False)
    figures = json.loads(command("evaluate", tmp_path / "model", tmp_path / "events.csv", "--json").out)
    assert figures["rmse"] is None and figures["ndcg"] > 0
    assert "new users" in command("evaluate", tmp_path / "model", tmp_path / "held.csv").out
