import numpy as np
import pydantic
import pytest

from members.factors import BIASES
from members.sgd.grid import GridFactorization, GridSettings, grid_modes
from members.sgd.member import SgdTrainer
from support import planted_training


@pytest.mark.parametrize("side", [6, 12], ids=["narrow", "wide"])
def test_it_follows_the_gradient_of_section_3_7(side):
    rho, rate, penalty = 0.05, 0.03, 0.02
    ranges = {"user_init": (-0.2, 0.2), "item_init": (-0.2, 0.2)}
    settings = GridSettings(side=side, smoothing=rho, learning_rate=rate, penalty=penalty, biases=False, **ranges)
    trainer = SgdTrainer(settings, planted_training(40, 25))
    cells = list(np.ndindex(side, side))
    similarity = np.array([[0 if c == d else rho / np.square(np.subtract(c, d)).sum() for d in cells] for c in cells])

    def on_grid():
        return [
            trainer.arrays[name][:, BIASES : BIASES + side**2] @ grid_modes(side).patterns.T for name in trainer.arrays
        ]

    def pull(row):
        return penalty * row + 2 * (similarity * (row[:, None] - row)).sum(axis=1)

    (users, items), schedule = on_grid(), trainer.schedule
    for u, i, rating in zip(*schedule.examples, strict=False):
        p, q = users[u].copy(), items[i].copy()
        users[u] += rate * ((rating - p @ q) * q - pull(p))
        items[i] += rate * ((rating - p @ q) * p - pull(q))
    trainer.run_epoch("epochs", 0)
    np.testing.assert_allclose(np.vstack(on_grid()), np.vstack([users, items]), atol=3e-5)


def test_smoothing_makes_neighbouring_cells_alike():
    def likeness(**given):
        settings = GridSettings(epochs=100, early_stopping=False, **given)
        maps = GridFactorization.fit(settings, planted_training()).feature_maps()
        assert maps.shape == (60, 8, 8)
        return np.corrcoef(maps[:, 1:].ravel(), maps[:, :-1].ravel())[0, 1]

    assert abs(likeness(smoothing=0)) < 0.3 < likeness(smoothing=0.01)


@pytest.mark.parametrize("given", [{"factors": 40}, {"smoothing": 100}, {"non_negative": "both"}])
def test_settings_that_break_the_grid_are_refused(given):
    with pytest.raises(pydantic.ValidationError):
        GridSettings(**given)
