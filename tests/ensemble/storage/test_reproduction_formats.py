"""Release 0.1.0's Table 3, and a reproduction that it made on synthetic ratings. Never remake the archive."""

import json
import zipfile
from pathlib import Path

import pytest

import ensemble
from ensemble.experiment.files import load_experiment
from ensemble.paper.study import load_study


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with zipfile.ZipFile(Path(__file__).with_name("reproduction-1.zip")) as archive:
        archive.extractall(folder)
    return folder


def test_table_3_opens_with_every_figure(folder):
    targets = load_study(folder / "table-3.yaml").targets
    assert targets == load_experiment(folder / "table-3.yaml").targets
    assert len(targets) == 41
    [cell] = [target for target in targets if target.of == "BRISMF#5" and target.column == "MAE"]
    assert (cell.metric, cell.expected) == ("fitted_probe_mae", 0.6684)
    assert "absolute errors" in cell.approximate


def test_a_reproduction_opens_whole(folder):
    stored = json.loads((folder / "reproduction" / "results.json").read_text())
    results = ensemble.Run.open(folder / "reproduction").results
    for old, row in zip(stored["leaderboard"], results.leaderboard, strict=True):
        assert old.items() <= (row.model_dump(mode="json") | row.figures).items()
    for old, verdict in zip(stored["targets"], results.targets, strict=True):
        assert old.items() <= verdict.model_dump().items()
    assert results.row("mf").figures.keys() == {"fitted_probe_least_mae", "qualifying_least_mae"}


def test_a_tables_run_folder_gives_its_report_and_runs_again(folder, tmp_path):
    table = folder / "reproduction" / "table"
    assert "published 0.7000" in ensemble.report(table, tmp_path / "report.html").read_text()
    run = ensemble.run(table / "experiment.yaml", tmp_path / "again", workers=1)
    assert run.targets.status.tolist() == ["met", "approximate"]
    assert run.results.targets[1].measured == run.results.row("mf").fitted_probe_mae
