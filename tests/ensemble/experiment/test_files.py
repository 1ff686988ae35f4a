import re

import pytest

from ensemble.errors import InputError
from ensemble.experiment.files import experiment_text, load_experiment, shipped_folder
from ensemble.experiment.plan import make_plan

DATA = "data: ratings.csv\n"
MEMBER = "members: {mf: {model: brismf}}\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "ratings.csv").touch()
    (tmp_path / "e.yaml").write_text(text, encoding=encoding)
    return load_experiment(tmp_path / "e.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + MEMBER + "refti: true", "unknown key refti; did you mean 'refit'"),
        (DATA + MEMBER + "split: {prob: 0.1}", "unknown key split.prob; did you mean 'probe'"),
        (DATA + MEMBER + "split: {probe: 1.5}", "split: probe is a share between 0 and 1"),
        (DATA + MEMBER + "seed: 1\nseed: 2", "line 4: the key 'seed' is there twice"),
        (DATA + MEMBER + "seed: [1", "line 3: not valid YAML"),
        (DATA + MEMBER + "blends: {all: {method: magic}}", "blends.all.method should be 'least-squares'"),
        (DATA + MEMBER + "blends: {all: {of: [fm]}}", "blends.all.of: there is no member or column 'fm'"),
        (DATA + MEMBER + "blends: {mf: ridge}", "the name 'mf' is taken"),
        (DATA + MEMBER + "targets: [{of: all, probe_rmse: 1}]", "targets: the leaderboard has no row 'all'"),
        (DATA + MEMBER + "targets: [{of: mf}]", "targets.0: give exactly one of"),
        (DATA + "members: {mf: {model: brismf, facters: 3}}", "unknown key members.mf.facters; did you mean 'factors'"),
        (
            DATA + "members: {mf: {model: brismf, factors: 0}}",
            "members.mf.factors should be greater than or equal to 1, not '0'",
        ),
        (DATA + "members: {mf: {model: brismf, epochs: -1}}", "members.mf.epochs should be greater than 0"),
        (DATA + "members: {mf: {model: brismf, penalty: .nan}}", "members.mf.penalty should be a finite number"),
        (DATA + "members: {mf: {model: brismf, factors: {grid: 3}}}", "members.mf: a grid is a list"),
        (
            DATA + "members: {mf: {model: brimsf}}",
            "members.mf.model: there is no member 'brimsf'; did you mean 'brismf'",
        ),
        (DATA + "members: {mf: {factors: 3}}", "the key members.mf.model is missing"),
        (DATA + "members: {mf: {model: brismf, corrections: [s3]}}", "members.mf: there is no correction 's3'; choose"),
        (DATA + "members: {mf: {model: biases, corrections: [user-s1]}}", "user factors of its own"),
        (DATA + "members: {k: {model: item-knn, corrections: [s1]}}", "item-knn has no item factors"),
        (DATA + "members: {a: {model: als, residual_of: b}, b: {model: als, residual_of: a}}", "need each other"),
        (DATA + "members: {a: {model: als, residual_of: c}}", "members.a.residual_of: there is no member 'c'"),
        ("data: absent.csv\n" + MEMBER, "data.ratings: there is no file"),
        ("data: movielens-1\n" + MEMBER, "the named data sets are movielens-1m"),
        (DATA, "give `members`, or a `preset`"),
        ("", "it is empty"),
        ("- a\n- b", "should be keys with values"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError) as caught:
        load(tmp_path, text)
    assert str(caught.value).startswith(str(tmp_path / "e.yaml"))
    assert message in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_numbers_and_encodings_as_people_write_them(tmp_path, encoding):
    experiment = load(
        tmp_path, "title: Takács\n" + DATA + "members:\n  1: {model: BRISMF#0, penalty: 1e-3}\n", encoding
    )
    assert (experiment.title, make_plan(experiment).members["1"].settings.penalty) == ("Takács", 0.001)


def test_letter_case_and_empty_keys_change_nothing(tmp_path):
    text = (
        "split: {kind: latest}\nblends: {b: ridge}\nmembers: {mf: {model: brismf, order: date, corrections: [q, s1]}}\n"
    )
    shouted = re.sub(r"latest|ridge|brismf|date|q|s1", lambda word: word[0].upper(), text) + "title:\nrefit:\n"
    plain, loud = (load(tmp_path, DATA + content) for content in (text, shouted))
    assert (make_plan(loud), loud.split, loud.refit) == (make_plan(plain), plain.split, False)


def test_an_experiment_survives_being_written_elsewhere(tmp_path):
    experiment = load(tmp_path, DATA + "members: {mf: {model: brismf, factors: {grid: [1, 2]}, corrections: [s2, q]}}")
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "copy.yaml").write_text(text := experiment_text(experiment, tmp_path / "run"))
    assert "../ratings.csv" in text
    assert load_experiment(tmp_path / "run" / "copy.yaml").model_dump() == experiment.model_dump()


@pytest.mark.parametrize(
    "name",
    ["quickstart", "movielens-1m", *(f"presets/{p.stem}" for p in (shipped_folder() / "presets").glob("*.yaml"))],
)
def test_shipped_experiments_are_valid(name):
    assert load_experiment(shipped_folder() / f"{name}.yaml").data
