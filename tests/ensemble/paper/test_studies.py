"""The shipped files. Here alone are their data replaced, to show that they run."""

import pytest

import ensemble
from ensemble.data.netflix import write_netflix
from ensemble.data.synthetic import generate
from ensemble.experiment.plan import member_settings
from ensemble.paper.reproduction import reproduce_studies
from ensemble.paper.study import load_study, shipped_studies
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from members.sgd.settings import SgdSettings
from support import SHARED_DATA, needs_shared_data

SHIPPED = shipped_studies()
LIMITS = {"factors": 4, "epochs": 3, "retrain_epochs": 2}


@pytest.fixture(scope="module")
def netflix_like(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    write_netflix(generate(20_000, users=1000, items=60), folder)
    return str(folder)


def shrunk(members):
    def small(spec):
        plain = {key: value for key, value in spec.items() if not isinstance(value, dict)}
        given = {key: value for key, value in plain.items() if key in LIMITS}
        settings = dict(member_settings(spec["model"], given)[1])
        grids = spec.keys() - plain.keys()
        limited = {key: settings[key] for key in LIMITS.keys() & (settings.keys() - grids)}
        return spec | {key: LIMITS[key] if own == "auto" else min(LIMITS[key], own) for key, own in limited.items()}

    return {name: small({"model": spec} if isinstance(spec, str) else spec) for name, spec in members.items()}


def in_miniature(study, folder):
    content = study.experiment.model_dump(exclude_unset=True)
    data = {"ratings": folder} | {key: value for key, value in content["data"].items() if key != "name"}
    experiment = study.experiment.changed(data=data, members=shrunk(content["members"]), repeats=1)
    runs = {
        name: changes | ({"members": shrunk(changes["members"])} if "members" in changes else {})
        for name, changes in study.runs.items()
        if name not in [f"tenth-{tenth}" for tenth in range(3, 10)]
    }
    return study.model_copy(update={"experiment": experiment, "runs": runs})


@pytest.mark.parametrize("name", SHIPPED)
def test_every_target_gets_a_figure(name, netflix_like, tmp_path, monkeypatch):
    monkeypatch.setattr("ensemble.running.runner.write_report", lambda *_: None)  # drawing takes longer than the runs
    study = in_miniature(load_study(SHIPPED[name]), netflix_like)
    results = reproduce_studies({name: study}, tmp_path, Resources(workers=1), Progress(False)).results
    assert not results.failures
    assert [target.name for target in results.targets if target.measured is None] == []
    assert len({target.name for target in results.targets}) == len(study.targets)
    assert ensemble.Run.open(tmp_path).results == results


@pytest.mark.parametrize("name", SHIPPED)
def test_every_target_states_its_reason(name):
    assert all(target.reason or target.approximate for target in load_study(SHIPPED[name]).targets)


@needs_shared_data
def test_the_published_figures_are_in_the_paper():
    paper = (SHARED_DATA.parent / "papers" / "takacs-2009.txt").read_text()
    for name in SHIPPED.keys() - {"claims", "bell-koren"}:
        for target in load_study(SHIPPED[name]).targets:
            if target.metric.endswith(("rmse", "mae")) and not target.gain_over:
                assert f"{getattr(target, target.metric):.4f}" in paper, target


def test_table_7s_gains_follow_from_its_cells():
    targets = load_study(SHIPPED["table-7"]).targets
    cells = {target.of: target.fitted_probe_rmse for target in targets if target.table == "Table 7"}
    gains = [target for target in targets if target.gain_over]
    assert len(gains) == 6 * 4 + 5
    for gain in gains:
        assert gain.fitted_probe_rmse == pytest.approx(cells[gain.gain_over] - cells[gain.of])


@pytest.mark.slow
@needs_shared_data
@pytest.mark.parametrize("name", ["table-3", "table-4"])
def test_the_table_is_met_on_the_real_data(name, monkeypatch, tmp_path):
    monkeypatch.setenv("ENSEMBLE_DATA", str(SHARED_DATA))
    targets = ensemble.reproduce(name, tmp_path, workers=1).results.targets
    assert {target.status for target in targets if target.metric != "epochs"} == {"met"}


@pytest.mark.slow
@needs_shared_data
def test_brismf_without_its_penalty_misses_table_3(monkeypatch, tmp_path):
    monkeypatch.setenv("ENSEMBLE_DATA", str(SHARED_DATA))
    monkeypatch.setattr(SgdSettings, "penalty_of", lambda *_: 0.0)
    run = ensemble.reproduce("table-3", tmp_path, workers=1)
    status = {target.name: target.status for target in run.results.targets}
    assert status["Table 3, BRISMF#500: RMSE"] == "missed" and status["Table 3, item neighbor: RMSE"] == "met"
    assert not run.succeeded
