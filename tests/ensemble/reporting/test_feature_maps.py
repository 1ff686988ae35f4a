import numpy as np
import pytest

import ensemble
from ensemble.errors import InputError
from ensemble.reporting.feature_maps import feature_maps
from ensemble.reporting.standings import Standings

GRID = {"model": "2d-mf", "side": 6, "epochs": 10, "learning_rate": 0.03, "early_stopping": False}


def maps_of(run, *items):
    return feature_maps(Standings([run]).members, items)


def test_maps_show_the_chosen_items_factors_and_each_regions_extremes(rerun):
    run = rerun("served", members={"grid": GRID}, blends={})
    model, shown = run.model, maps_of(run, "7", "31")
    factors = model.base.stack.predictors["grid"].member.feature_maps()
    for item, drawn in zip(("7", "31"), shown.items, strict=True):
        assert drawn.title == model.base.items.titles[item]
        assert np.corrcoef(np.ravel(drawn.shades), factors[model.items.index(int(item))].ravel())[0, 1] > 0.97
    top_right, values = shown.regions[2], factors[:, :2, 4:].mean(axis=(1, 2))
    assert (top_right.x, top_right.y) == (5, 1)
    assert top_right.most[0] == model.base.items.titles[str(model.items[values.argmax()])]
    assert top_right.least[0] == model.base.items.titles[str(model.items[values.argmin()])]

    page = ensemble.report(run, items=[7]).read_text()
    assert "<figcaption>&lt;img src=x&gt; film 7</figcaption>" in page
    assert "<img" not in page
    with pytest.raises(InputError, match="no item with the id '007'"):
        ensemble.report(run, items="007")


def test_a_member_outside_the_saved_model_is_found_among_stale_fits(rerun):
    expected = maps_of(rerun("served", members={"grid": GRID}, blends={}))
    for seed in ({"seed": 1}, {"seed": 2}, {}):
        run = rerun("cached", members={"grid": GRID | seed, "other": "constant"}, blends={}, serve="other")
        assert (maps_of(run) == expected) == (not seed)


def test_items_need_a_2d_member(own_run):
    with pytest.raises(InputError, match="2d-mf"):
        ensemble.report(own_run, items=["7"])
