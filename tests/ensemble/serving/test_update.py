"""`ensemble update`, and forgetting users."""

import shutil

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.errors import InputError
from ensemble.storage.run_folder import locked
from support import command, planted_frame

SECRET = "jo.bloggs@example.org"
FRAME = planted_frame().replace({"user": {"u5": SECRET}})
PEOPLE = pd.DataFrame({"user": FRAME.user.unique(), "team": np.resize(["red", "blue"], 200)})


@pytest.fixture(scope="module")
def kept_run(tmp_path_factory):
    """With a cache, both dumps and a report."""
    path = tmp_path_factory.mktemp("run")
    FRAME.to_csv(path / "ratings.csv", index=False)
    PEOPLE.to_csv(path / "people.csv", index=False)
    data = {"ratings": str(path / "ratings.csv"), "user_attributes": str(path / "people.csv")}
    keys = {"data": data, "preset": "fast", "lists": True, "split": {"qualifying": 0.2}}
    return ensemble.run(keys, path / "run", workers=1, address="local").folder


@pytest.fixture
def folder(kept_run, tmp_path):
    return shutil.copytree(kept_run, tmp_path / "run")


def files_naming(folder, user):
    def decoded(path):
        return pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else path.read_bytes()

    return {path.name for path in folder.rglob("*") if path.is_file() and user.encode() in decoded(path)}


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_a_forgotten_user_is_in_no_file_and_the_others_are_as_they_were(folder, tmp_path):
    (tmp_path / "later.csv").write_text(f"user,item,rating\n{SECRET},i1,5\n{SECRET},brand-new,4\nu9,i1,1\n")
    assert command("update", folder, "--ratings", tmp_path / "later.csv").status == 0
    before = ensemble.load(folder)
    others = FRAME[FRAME.user != SECRET]
    expected = before.predict(others), before.recommend(["u6", "u9"], exclude=["brand-new"])
    own_row = before.base.stack.predictors["gibbs"].member.state["user_rows"][before.users.index(SECRET)].tobytes()
    assert files_naming(folder, SECRET) == {"probe.parquet", "qualifying.parquet", "manifest.json"}

    assert command("update", folder, "--forget", SECRET).status == 0
    assert not files_naming(folder, SECRET) and not (folder / "cache").exists()
    assert not any(own_row in path.read_bytes() for path in folder.rglob("*.npy"))
    after = ensemble.load(folder)
    assert len(after.base.ratings) < len(before.base.ratings) and len(after.base.users.attributes) == 199
    pd.testing.assert_series_equal(after.predict(others), expected[0], check_exact=True)
    pd.testing.assert_frame_equal(after.recommend(["u6", "u9"], exclude=["brand-new"]), expected[1])
    assert after.predict(SECRET, "i1") == after.predict("a stranger", "i1")
    assert command("report", folder).status == 0


def test_an_update_that_fails_changes_nothing(folder, tmp_path):
    (tmp_path / "later.csv").write_text("user,item,rating\nzoe,i1,5\n")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    outcome = command("update", folder, "--ratings", tmp_path / "later.csv", "--forget", SECRET, "--forget", "nobody")
    assert outcome.status == 2 and "does not know the user 'nobody'" in outcome.err
    with locked(folder):
        assert "another run is writing" in command("update", folder / "model", "--forget", SECRET).err
    assert "say what to change" in command("update", folder).err
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_out_leaves_the_folder_as_it_is(folder, tmp_path):
    outcome = command("update", folder, "--forget", SECRET, "--out", tmp_path / "other")
    assert "still holds" in outcome.err
    assert SECRET in ensemble.load(folder).users and not files_naming(tmp_path / "other", SECRET)
    assert command("update", tmp_path / "other", "--forget", "u6").status == 0
    assert len(ensemble.load(tmp_path / "other").users) == 198


def test_daily_updates_add_only_their_rows_and_at_last_advise_a_refit(folder, tmp_path):
    rng = np.random.default_rng(0)
    before = size_of(folder)
    advice = []
    for day in range(8):
        items = [f"new{day}", *(f"i{item}" for item in rng.choice(80, 9, replace=False))]
        rows = [(f"z{day}-{user}", item, rng.integers(1, 6)) for user in range(10) for item in items]
        pd.DataFrame(rows, columns=["user", "item", "rating"]).to_csv(tmp_path / "day.csv", index=False)
        advice.append("a refit would pay" in command("update", folder, "--ratings", tmp_path / "day.csv").err)
    assert advice == [False] * 4 + [True] * 4
    assert size_of(folder) - before < 800 * 16
    assert ensemble.load(folder).warm().recommend("z3-1", 3, items=["new3", "new4"]).item.tolist() == ["new4"]


def test_the_last_user_cannot_be_forgotten():
    model = ensemble.train("biases", [("ana", "a", 1), ("ana", "b", 5), ("ben", "a", 2)])
    assert model.without_users("ana").users == ["ben"]
    with pytest.raises(InputError, match="no rows would be left"):
        model.without_users(["ana", "ben"])
