import numpy as np
import pytest

from blend.blender import BASELINE, Bounds, Design, Examples, Fitted
from blend.evidence import is_clearly_better, or_best_member, towards_baseline
from blend.features import no_features

BOUNDS = Bounds(-100.0, 100.0)


def examples_of(rows, groups=None, seed=0):
    """Synthetic: the baseline says 3, `good` knows the rest but for noise, and `bold` overstates that twice."""
    rng = np.random.default_rng(seed)
    signal, noise, junk = rng.normal(size=(3, rows)).astype(np.float32)
    columns = {
        BASELINE: np.full(rows, 3, np.float32),
        "good": 3 + signal,
        "bold": 3 + 2 * signal,
        "contrary": 3 - signal,
        "junk": 3 + junk,
    }
    return Examples(Design(columns, no_features(rows)), 3 + signal + noise, BOUNDS, groups)


def trusted(column, examples):
    return towards_baseline(Fitted.of_one(column, examples), examples)


def test_with_plenty_of_evidence_a_blend_stays_as_it_is():
    examples = examples_of(20_000)
    fitted = trusted("good", examples)
    assert (fitted.blend.trust, fitted.gave_way_to) == (1, None)
    np.testing.assert_array_equal(fitted.held_out, examples.design.columns["good"])


def test_trust_is_the_slope_less_what_may_be_luck():
    examples = examples_of(200)
    departures = examples.design.columns["bold"] - 3.0
    errors = examples.values - 3.0
    slope = errors @ departures / (departures @ departures)
    standard_error = np.linalg.norm(departures * (errors - slope * departures)) / (departures @ departures)
    expected = slope * (1 - (3.5 * standard_error / slope) ** 2)
    assert 0.3 < expected < slope

    fitted = trusted("bold", examples)
    assert fitted.blend.trust == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(fitted.held_out, 3 + expected * departures, atol=1e-4)
    np.testing.assert_array_equal(fitted.blend.predict(examples.design, BOUNDS), fitted.held_out)


@pytest.mark.parametrize(
    ("column", "examples"),
    [
        ("contrary", examples_of(2000)),
        ("good", examples_of(99)),
        ("good", examples_of(2000, groups=np.arange(2000) % 9)),
        *(("junk", examples_of(2000, seed=seed)) for seed in range(5)),
    ],
)
def test_without_evidence_it_gives_way_to_the_baseline(column, examples):
    fitted = trusted(column, examples)
    assert (fitted.blend.trust, fitted.gave_way_to) == (0, BASELINE)
    assert (fitted.held_out == 3).all()


def test_rows_that_err_together_count_once():
    few = examples_of(12)
    copies = np.repeat(np.arange(12), 100)
    apart = Examples(few.design.take(copies), few.values[copies], BOUNDS)
    together = apart._replace(groups=copies)
    assert trusted("bold", together).blend.trust < 0.5 * trusted("bold", apart).blend.trust


@pytest.mark.parametrize(("standard_errors", "expected"), [(1.4, False), (1.6, True), (-3, False)])
def test_a_gain_is_clear_from_one_and_a_half_standard_errors(standard_errors, expected):
    """The gains are their mean, plus and minus 1 in turns, so the standard error of that mean is 1 / 20."""
    gains = standard_errors / 20 + np.tile([1, -1], 200)
    examples = examples_of(400)._replace(values=np.zeros(400, np.float32))
    assert is_clearly_better(np.sqrt(4 - gains), np.full(400, 2), examples) is expected


@pytest.mark.parametrize("rows", [0, 99])
def test_few_rows_show_no_gain(rows):
    examples = examples_of(rows)
    assert not is_clearly_better(examples.values, examples.design.columns["contrary"], examples)


@pytest.mark.parametrize(("rows", "gave_way_to"), [(30, None), (29, "good"), (0, "junk")])
def test_even_a_perfect_blend_needs_thirty_rows_to_beat_its_best_member(rows, gave_way_to):
    examples = examples_of(rows)
    perfect = Fitted.of_one("bold", examples)._replace(held_out=examples.values)
    assert or_best_member(perfect, ["junk", "good"], examples).gave_way_to == gave_way_to
