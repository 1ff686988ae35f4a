"""What a second run on the same folder trains again, and what it does not."""

import errno
import importlib
import logging
import sys

import pytest

import ensemble
from ensemble.errors import StorageError, TrainingError
from ensemble.scheduling import versions
from ensemble.storage import bundles, files
from members import registry

from .rig import files_in, install_scripted, on_linux, outcome, scripted

pytestmark = on_linux

MEMBERS = {"a": scripted("a"), "b": scripted("b", rate=0.1), "c": scripted("c", residual_of="a")}


@pytest.mark.parametrize(
    ("members", "keys", "retrained"),
    [
        ({}, {}, []),
        ({"d": scripted("d", rate=0.5)}, {}, ["d"]),
        ({}, {"blends": {"two": {"of": ["a", "b"]}}, "title": "Another"}, []),
        ({"b": scripted("b", rate=0.2)}, {}, ["b"]),
        ({"a": scripted("a", rate=0.2)}, {}, ["a", "c"]),
        ({"b": scripted("b", rate=0.1, seed=5)}, {}, ["b"]),
        ({"c": scripted("c", residual_of="b")}, {}, ["c"]),
        ({}, {"seed": 1}, ["a", "b", "c"]),
        ({}, {"split": {"probe": 0.2, "qualifying": 0.1}}, ["a", "b", "c"]),
    ],
)
def test_only_what_a_change_touches_is_trained_again(members, keys, retrained, bench):
    bench.run(bench.experiment(MEMBERS))
    bench.trained()
    changed = bench.experiment(MEMBERS | members, **keys)
    bench.run(changed)
    assert bench.trained() == retrained
    assert outcome(bench.out) == bench.undisturbed(changed)


def test_one_changed_rating_makes_every_member_stale(bench):
    experiment = bench.experiment(MEMBERS, split={"probe": 0.1})
    bench.run(experiment)
    bench.trained()
    bench.write_ratings(last=4)
    bench.run(experiment)
    assert bench.trained() == ["a", "b", "c"]


def test_changed_code_makes_a_member_stale(bench, tmp_path, monkeypatch):
    experiment = bench.experiment("a")
    bench.run(experiment)
    edited = install_scripted(tmp_path / "edited")
    (edited / "scripted.py").write_text((edited / "scripted.py").read_text().replace("biases +=", "biases -="))
    monkeypatch.syspath_prepend(edited)
    monkeypatch.delitem(sys.modules, "scripted")
    importlib.import_module("scripted")
    bench.run(experiment)
    assert bench.trained() == ["a", "a"]


@pytest.mark.parametrize("file", ["members/sgd/kernel.py", "blend/corrections.py", "ensemble/scheduling/task.py"])
def test_the_codes_version_follows_the_projects_sources(file, monkeypatch):
    entry = registry.find_member("brismf")
    read = versions.Path.read_bytes
    monkeypatch.setattr(versions, "_hash_of_sources", versions._hash_of_sources.__wrapped__)
    before = versions.code_version(entry)
    assert versions.code_version(entry) == before
    monkeypatch.setattr(versions.Path, "read_bytes", lambda path: read(path) + b"#" * path.match(file))
    assert versions.code_version(entry) != before


def interrupt(bench, experiment, label):
    bench.order(label, "interrupt")
    with pytest.raises(KeyboardInterrupt):
        bench.run(experiment, checkpoint_seconds=0)
    bench.order(label, "")
    bench.trained()


def test_an_interrupted_run_carries_on_from_its_checkpoint(bench):
    experiment = bench.experiment(MEMBERS)
    expected = bench.undisturbed(experiment)
    interrupt(bench, experiment, "c")
    bench.run(experiment)
    assert [entry["epoch"] for entry in bench.journal("c")] == [2, 3] and not bench.journal("a")
    assert outcome(bench.out) == expected


@pytest.mark.parametrize("kind", ["member", "checkpoint"])
@pytest.mark.parametrize("file", ["manifest.json", "array-*"])
def test_a_damaged_fit_is_named_and_trained_again(kind, file, bench, caplog):
    experiment = bench.experiment({name: MEMBERS[name] for name in "ac"})
    expected = bench.undisturbed(experiment)
    interrupt(bench, experiment, "c")
    damaged = next(bench.out.glob(f"cache/{kind}-*/{file}"))
    damaged.write_bytes(damaged.read_bytes()[:-1])
    with caplog.at_level(logging.WARNING):
        bench.run(experiment)
    assert f"{damaged} is cut off or was altered" in caplog.text
    assert bench.trained() == ["a" if kind == "member" else "c"]
    assert outcome(bench.out) == expected


def test_a_failed_member_alone_is_tried_again(bench):
    experiment = bench.experiment(MEMBERS)
    bench.order("b", "diverge")
    assert [failure.name for failure in bench.run(experiment).results.failures] == ["b"]
    bench.trained()
    bench.order("b", "")
    assert bench.run(experiment).succeeded and bench.trained() == ["b"]


def test_tune_keeps_its_trials(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    experiment = bench.experiment("a")
    first = ensemble.tune(experiment, "first.yaml", steps=2, workers=1)
    assert len(bench.trained()) > 2
    assert ensemble.tune(experiment, "again.yaml", steps=2, workers=1).steps == first.steps
    assert not bench.trained()
    ensemble.tune(experiment, "longer.yaml", steps=3, workers=1)
    assert 1 <= len(bench.trained()) <= 2


def results_in(folder):
    return {name: content for name, content in files_in(folder).items() if not name.startswith(("cache/", "."))}


def test_a_run_whose_members_all_fail_leaves_the_earlier_results(bench):
    bench.run(bench.experiment("a"))
    before = results_in(bench.out)
    bench.order("b", "no luck")
    with pytest.raises(TrainingError, match="'b' failed: RuntimeError: no luck"):
        bench.run(bench.experiment("b"))
    assert results_in(bench.out) == before


def test_a_disk_that_fills_at_any_file_leaves_a_whole_model(bench, monkeypatch):
    """The earlier one, with all its results, unless the new one is complete and only small files were still to come."""
    bench.run(bench.experiment("a"))
    before, experiment = results_in(bench.out), bench.experiment({"b": MEMBERS["b"]})
    new_model = {f"model/{name}": content for name, content in bench.undisturbed(experiment).items()}
    partial_path, files_left, kept = files.partial_path, 0, []

    def filling(folder):
        nonlocal files_left
        if folder.name.startswith("stage-") or (files_left := files_left - 1) >= 0:
            return partial_path(folder)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "partial_path", filling)
    monkeypatch.setattr(bundles, "partial_path", filling)
    for room in range(100):
        files_left = room
        try:
            bench.run(experiment)
            break
        except StorageError as error:
            assert f"could not write {bench.out}" in str(error) and "No space left on device" in str(error)
        ensemble.load(bench.out)
        after = results_in(bench.out)
        kept.append(after == before)
        assert kept[-1] or after["model/manifest.json"] == new_model["model/manifest.json"]
        assert not list(bench.out.rglob(".partial-*"))
    assert kept.count(True) > 12 and kept.count(False) <= 4
    assert outcome(bench.out) == outcome(bench.folder / "undisturbed")
