"""The members' factors, labelled by id."""

import numpy as np
import pytest

import ensemble
from ensemble.errors import InputError


@pytest.mark.parametrize("name", ["als", "brismf", "svd++"])
def test_factors_and_biases_rebuild_the_predictions(frame, name):
    model = ensemble.train(name, frame, factors=5, epochs=10).with_ratings([("zoe", "i1", 5), ("zoe", "i2", 1)])
    users, items = model.user_factors(with_bias=True), model.item_factors(with_bias=True)
    assert (users.shape, items.shape) == ((201, 6), (80, 6))
    assert users.index.tolist() == model.users and items.index.tolist() == model.items
    for user in ("u3", "zoe"):
        rebuilt = model.item_factors() @ model.user_factors().loc[user] + items.bias + users.bias[user]
        predicted = model.predict(user, model.items)
        assert np.ptp((predicted - rebuilt)[(predicted > 1) & (predicted < 5)]) < 1e-4  # the rest is one offset


def test_a_blend_gives_its_weightiest_members_or_the_one_that_is_named(fast_model):
    assert fast_model.item_factors().equals(fast_model.item_factors("gibbs"))
    assert fast_model.item_factors().shape[1] == fast_model.user_factors().shape[1] == 2 * 30  # two runs of the sampler
    assert len(fast_model.user_factors("graph-filter")) == 200
    with pytest.raises(InputError, match=r"are gibbs, .*; 'effects' is not among them"):
        fast_model.item_factors("effects")


def test_feature_maps_lie_on_the_grid(frame, fast_model):
    model = ensemble.train("2d-mf", frame, side=3, epochs=5)
    maps = model.feature_maps()
    assert maps.loc["i7"].unstack().shape == (3, 3)
    np.testing.assert_allclose(np.linalg.norm(maps, axis=1), np.linalg.norm(model.item_factors(), axis=1), rtol=1e-4)
    with pytest.raises(InputError, match="no member of this model has feature maps"):
        fast_model.feature_maps()
