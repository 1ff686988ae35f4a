"""The shipped files. Here alone are their data replaced, to show that they run."""

import functools
from dataclasses import replace

import pytest

import ensemble
from ensemble.data.netflix import write_netflix
from ensemble.data.synthetic import generate
from ensemble.experiment.files import load_experiment, shipped_folder
from ensemble.experiment.plan import make_plan, member_settings
from ensemble.paper.reproduction import reproduce_studies
from ensemble.paper.study import load_study, shipped_studies
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from members.sgd.settings import SgdSettings
from support import SHARED_DATA, needs_shared_data, planted_training

SHIPPED = shipped_studies()
LIMITS = {"factors": 4, "epochs": 3, "retrain_epochs": 2}
MOST_RUNS = 4


@functools.cache
def shipped(name):
    return load_study(SHIPPED[name])


@pytest.fixture(scope="module")
def netflix_like(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    write_netflix(generate(15_000, users=1000, items=40), folder)
    return str(folder)


def shrunk_member(spec):
    """With few factors and epochs. A grid stays, since targets name its members."""
    spec = {"model": spec} if isinstance(spec, str) else dict(spec)
    grids = {key for key, value in spec.items() if isinstance(value, dict)}
    given = {key: spec[key] for key in LIMITS.keys() & spec.keys() - grids}
    settings = dict(member_settings(spec["model"], given)[1])
    for key in LIMITS.keys() & settings.keys() - grids:
        spec[key] = LIMITS[key] if settings[key] == "auto" else min(LIMITS[key], settings[key])
    return spec


def shrunk(keys):
    """An experiment's keys, or a run's changes to them."""
    keys = dict(keys)
    if "members" in keys:
        keys["members"] = {name: shrunk_member(spec) for name, spec in keys["members"].items()}
    if "repeats" in keys:
        keys["repeats"] = 2
    return keys


def in_miniature(study, folder):
    keys = shrunk(study.experiment.model_dump(exclude_unset=True))
    data = {"ratings": folder} | {key: value for key, value in keys["data"].items() if key != "name"}
    experiment = study.experiment.changed(data=data, members=keys["members"], repeats=1)
    runs = list(study.runs)
    if len(runs) > MOST_RUNS:
        runs = [runs[0], runs[-1]]
    return study.model_copy(update={"experiment": experiment, "runs": {run: shrunk(study.runs[run]) for run in runs}})


@pytest.mark.parametrize("name", SHIPPED)
def test_every_target_gets_a_figure(name, netflix_like, tmp_path, monkeypatch):
    monkeypatch.setattr("ensemble.running.runner.write_report", lambda *_: None)  # drawing takes longer than the runs
    study = in_miniature(shipped(name), netflix_like)
    results = reproduce_studies({name: study}, tmp_path, Resources(workers=1), Progress(False)).results
    assert not results.failures
    assert [target.name for target in results.targets if target.measured is None] == []
    assert len({target.name for target in results.targets}) == len(study.targets) + len(study.claims)
    assert ensemble.Run.open(tmp_path).results == results


@pytest.mark.parametrize("name", SHIPPED)
def test_every_target_states_its_reason(name):
    assert all(target.reason or target.approximate for target in shipped(name).targets)


def test_every_blend_of_the_papers_is_their_plain_regression():
    experiments = [load_experiment(shipped_folder() / "movielens-1m.yaml")]
    for name in SHIPPED:
        experiments += shipped(name).experiments().values() or [shipped(name).experiment]
    for experiment in experiments:
        for row in make_plan(experiment).rows:
            assert not row.by_question, (experiment.title, row.name)
            assert row.blender is None or row.blender.method == "least-squares"


@pytest.mark.parametrize("name", ["table-3", "table-4"])
def test_both_figures_of_a_row_are_of_the_model_that_it_names(name):
    for target in shipped(name).targets:
        assert target.of == (f"{target.row} + s2" if target.column.endswith("with S2") else target.row or target.of)
        assert (
            target.metric
            == {"RMSE": "fitted_probe_rmse", "MAE": "fitted_probe_mae", "epochs": "epochs"}[target.column.split()[0]]
        )


def test_the_binary_view_is_all_that_its_claim_changes():
    members = make_plan(shipped("claims").experiments()["random"]).members
    with_it = [member for name, member in members.items() if name.startswith("with the binary view")]
    assert len(with_it) == 9
    for member in with_it:
        control = members[member.name.replace("with", "without")]
        switched_off = member.settings.model_copy(update={"implicit_learning_rate": 0})
        assert replace(control, name=member.name) == replace(member, settings=switched_off)
    fitted = control.entry.member_class.fit(control.settings, planted_training())
    assert not fitted.state["implicit_rows"].any()


def test_no_claim_rests_on_the_mimfs_that_were_tuned_on_movielens():
    for experiment in shipped("claims").experiments().values():
        assert not any(member.entry.name.startswith("MIMF") for member in make_plan(experiment).members.values())


@needs_shared_data
def test_the_published_figures_are_in_the_paper():
    paper = (SHARED_DATA.parent / "papers" / "takacs-2009.txt").read_text()
    for name in SHIPPED.keys() - {"claims", "bell-koren"}:
        for target in shipped(name).targets:
            if target.metric.endswith(("rmse", "mae")) and not target.gain_over:
                assert f"{getattr(target, target.metric):.4f}" in paper, target


@needs_shared_data
def test_the_published_percentages_and_times_are_in_the_papers():
    papers = "".join(path.read_text() for path in (SHARED_DATA.parent / "papers").glob("*.txt"))
    targets = [target for name in SHIPPED for target in shipped(name).targets]
    percentages = [target.expected for target in targets if target.metric == "improvement_over_cinematch"]
    assert len(percentages) == 14 and all(f"{percentage:.2f}%" in papers for percentage in percentages)
    times = [f"{target.row.split()[1]}\t{target.expected:.0f}\t" for target in targets if target.metric == "seconds"]
    assert len(times) == 7 and all(line in papers for line in times)


def test_table_7s_gains_follow_from_its_cells():
    targets = shipped("table-7").targets
    cells = {target.of: target.fitted_probe_rmse for target in targets if target.table == "Table 7"}
    gains = [target for target in targets if target.gain_over]
    assert len(gains) == 6 * 4 + 5
    for gain in gains:
        assert gain.fitted_probe_rmse == pytest.approx(cells[gain.gain_over] - cells[gain.of])


@pytest.mark.slow
@needs_shared_data
@pytest.mark.parametrize("name", ["table-3", "table-4"])
def test_no_cell_is_missed_on_the_real_data(name, monkeypatch, tmp_path):
    monkeypatch.setenv("ENSEMBLE_DATA", str(SHARED_DATA))
    targets = ensemble.reproduce(name, tmp_path, workers=1).results.targets
    assert {target.status for target in targets if target.metric == "fitted_probe_rmse"} == {"met"}
    assert {target.status for target in targets if target.metric == "fitted_probe_mae"} <= {"met", "differs"}


@pytest.mark.slow
@needs_shared_data
def test_brismf_without_its_penalty_misses_table_3(monkeypatch, tmp_path):
    monkeypatch.setenv("ENSEMBLE_DATA", str(SHARED_DATA))
    monkeypatch.setattr(SgdSettings, "penalty_of", lambda *_: 0.0)
    run = ensemble.reproduce("table-3", tmp_path, workers=1)
    status = {target.name: target.status for target in run.results.targets}
    assert status["Table 3, BRISMF#500: RMSE"] == "missed" and status["Table 3, item neighbor: RMSE"] == "met"
    assert not run.succeeded
