import numpy as np

from members.levels import find_levels, levels_of


def test_few_distinct_ratings_get_a_level_each():
    edges, means, exact = find_levels(values := np.float32([4, 1, 2, 2]), 12)
    assert (edges.tolist(), means.tolist(), exact) == ([1.5, 3], [1, 2, 4], True)
    assert levels_of(values, edges).tolist() == [2, 0, 1, 1]


def test_a_fine_scale_is_binned():
    edges, means, exact = find_levels(np.linspace(0, 1, 1001, dtype=np.float32), 4)
    assert not exact
    np.testing.assert_allclose([*edges, *means], [0.25, 0.5, 0.75, 0.125, 0.375, 0.625, 0.875], atol=0.01)


def test_a_bin_stands_for_its_mean():
    values = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    np.testing.assert_allclose(find_levels(values, 4)[1], np.sort(values).reshape(4, -1).mean(axis=1), atol=1e-5)
