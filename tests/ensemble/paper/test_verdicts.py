import pytest
import yaml

from ensemble.errors import InputError
from ensemble.experiment.files import experiment_text, parse_experiment
from ensemble.experiment.paper_targets import PaperTarget
from ensemble.experiment.targets import Target, tally
from ensemble.paper.summary import markdown
from ensemble.storage.results import Row

CELL = {"of": "mf", "fitted_probe_mae": 0.650, "tolerance": 0.003}
GUARDED = CELL | {"differs": "nobody knows why", "recorded": 0.655}


@pytest.mark.parametrize(
    ("keys", "ours", "comparison", "status"),
    [
        (CELL, 0.653, "agrees", "met"),
        (CELL, 0.647, "agrees", "met"),
        (CELL, 0.6469, "better", "met"),
        (CELL, 0.6531, "worse", "missed"),
        (CELL | {"both_ways": True}, 0.6469, "better", "missed"),
        (CELL | {"approximate": "other settings"}, 0.9, None, "approximate"),
        (GUARDED, 0.652, "agrees", "met"),
        (GUARDED, 0.655, "worse", "differs"),
        (GUARDED, 0.6551, "worse", "missed"),
        (GUARDED, None, None, "missed"),
        ({"of": "mf", "improvement_over_cinematch": 6.0, "tolerance": 0.4}, 6.5, "better", "met"),
        (CELL | {"gain_over": "other", "fitted_probe_mae": 0.01}, 0.005, "worse", "missed"),
    ],
)
def test_a_published_figure_is_compared_and_judged(keys, ours, comparison, status):
    verdict = PaperTarget(**keys).verdict(ours)
    assert (verdict.comparison, verdict.status) == (comparison, status)


def test_a_cell_that_differs_is_not_counted_as_met_and_says_why():
    verdicts = [PaperTarget(**GUARDED).verdict(ours) for ours in (0.64, 0.65, 0.654)]
    assert tally(verdicts) == "2 met (1 of them better than published), 1 differing"
    assert [verdict.note for verdict in verdicts] == ["", "", "nobody knows why"]
    assert "| 0.6500 | 0.6540 | +0.0040 | 0.0030 | 0.6550 | worse | differs |" in markdown("Table", verdicts, [])


def test_the_improvement_over_cinematch_is_the_papers():
    target = PaperTarget(of="mf", improvement_over_cinematch=6.26)
    assert target.check({"mf": Row(name="mf", kind="member", quiz_rmse=0.8918)}).measured == pytest.approx(
        6.26, abs=0.005
    )
    assert "judging.txt" in target.check({"mf": Row(name="mf", kind="member")}).note


def experiment_with(targets, folder):
    return parse_experiment({"data": "netflix", "members": {"mf": "brismf"}, "targets": targets}, folder)


def test_a_target_is_the_papers_only_if_it_has_one_of_their_keys(tmp_path):
    experiment = experiment_with([{"of": "mf", "probe_rmse": 1}, GUARDED], tmp_path)
    assert [type(target) for target in experiment.targets] == [Target, PaperTarget]
    assert experiment.changed(seed=1).targets == experiment.targets
    written = yaml.safe_load(experiment_text(experiment, tmp_path))
    assert written["targets"] == [{"of": "mf", "probe_rmse": 1}, GUARDED]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (CELL | {"differs": "why"}, "targets.0: differs and recorded go together"),
        (GUARDED | {"approximate": "why"}, "cannot differ"),
        (CELL | {"quiz_rmse": 0.9}, "give exactly one of"),
        ({"of": "mf", "quiz_rsme": 0.9}, "unknown key targets.0.quiz_rsme; did you mean 'quiz_rmse'"),
        ("mf", "targets.0 should be keys with values"),
    ],
)
def test_a_wrong_target_is_refused(target, message, tmp_path):
    with pytest.raises(InputError, match=message):
        experiment_with([target], tmp_path)
