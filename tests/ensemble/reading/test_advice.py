"""The advice in an error works when it is followed, and an option is applied or refused."""

import json

import pandas as pd
import pytest

import ensemble
from ensemble.errors import InputError
from ensemble.experiment.files import parse_experiment
from ensemble.running.inputs import load_data
from support import command, planted_frame

STARS = "user,item,rating\n" + "".join(f"{n // 4},{n % 4},{n % 5 + 1}\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "advice", "ratings", "events"),
    [
        ("a~x~1\n", "--separator ~", 1, 0),
        ("a;x;1,250\n", "--decimal ,", 1, 0),
        ("a,x,1\na,y,skip\n", "--missing skip", 1, 0),
        ("a,x,1,01/02/2024\n", "--date-format dmy", 1, 0),
        ("user,item,rating,date\na,x,1,soon\n", "--time-column none", 1, 0),
        ("user,book_id,movie_id,rating\na,x,y,1\n", "--item-column movie_id", 1, 0),
        ("who,what,why,rating\na,x,y,1\n", "--user-column who --item-column what", 1, 0),
        ("user,item,price,year\na,x,1,2020\n", "--rating-column price", 1, 0),
        ("user,item,price,year\na,x,1,2020\n", "--weight-column price", 0, 1),
        ("user,item,price,year\na,x,1,2020\n", "--events", 0, 1),
        ("user,item,event\na,x,view\na,y,swipe\n", "--event-weights swipe=2", 0, 2),
        ("Alien,4.5\nBrazil,3\n", "--events", 0, 2),
        ("0,1,2\n7,8,3\n", "--header", 1, 0),
        ("5,1,3,1,1,2\n3,4,2,2,1,2\n", "--matrix", 12, 0),
        ("user,10,20,30\nann,5,99,1\nbob,99,2,99\n", "--missing 99", 3, 0),
        (STARS + "z,0,55\n", "--scale 1 100", 41, 0),
        (STARS + "z,0,-1\n", "--unrated -1", 40, 1),
        ("user,item,rating\na,x,1\n".encode("utf-16-le"), "--encoding utf-16-le", 1, 0),
    ],
)
def test_following_the_advice_in_the_shell(write, content, advice, ratings, events):
    refusal = command("inspect", write(content))
    assert refusal.status == 2
    for flag in (word for word in advice.split() if word.startswith("--")):
        assert flag in refusal.err
    summary = json.loads(command("inspect", write(content), "--json", *advice.split()).out)
    assert (summary["ratings"], summary["unrated"]) == (ratings, events)


@pytest.mark.parametrize(
    "options",
    [{"sheet": 1}, {"title": 1}, {"date_format": "dmy"}, {"event_weights": "a=1"}, {"matrix": True, "rating": 3}],
)
def test_an_option_that_does_not_apply_to_a_file_is_refused(write, options):
    with pytest.raises(InputError, match=f"option {next(iter(options))}"):
        ensemble.read(write(STARS), **options)


@pytest.mark.parametrize("options", [{"separator": ";"}, {"encoding": "cp1251"}, {"header": False}])
def test_an_option_that_does_not_apply_to_a_frame_is_refused(options):
    frame = pd.DataFrame({"user": [1], "item": [2], "rating": [3]})
    for source in (frame, ensemble.read(frame)):
        with pytest.raises(InputError, match=f"option {next(iter(options))}"):
            ensemble.read(source, **options)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    planted_frame(40, 20).to_csv(folder / "ratings.csv", index=False)
    (folder / "titles.csv").write_bytes("item,ru,en\ni1,Змей,Kite\n".encode("cp1251"))
    (folder / "bought.csv").write_text("who,what,price\nzoe,i1,7\n")
    (folder / "items.csv").write_text("sku,isbn\ni1,i2\n")
    return folder


def test_further_files_take_options_in_the_shell(files):
    fit = ["fit", files / "ratings.csv", "--out", files / "model", "--workers", 1, "--titles", files / "titles.csv"]
    assert "--titles-option title=" in command(*fit).err
    fit += [
        "--titles-option",
        "title=ru",
        "--titles-option",
        "encoding=cp1251",
        "--unrated-pairs",
        files / "bought.csv",
    ]
    assert "--unrated-pairs-option user=" in command(*fit).err
    assert command(*fit, "--unrated-pairs-option", "user=who", "--unrated-pairs-option", "item=what").status == 0
    assert "zoe" in ensemble.load(files / "model").users

    recommend = ["recommend", files / "model", "--user", "u1", "--include-seen", "--items", files / "items.csv"]
    assert "Змей" in command(*recommend, "--items-option", "item=sku").out
    assert "does not apply" in command(*recommend, "--items-option", "rating=2").err
    assert "unknown key itme" in command(*recommend, "--items-option", "itme=2").err
    assert "needs --exclude" in command(*recommend, "--exclude-option", "item=2").err
    assert "apply to --ratings" in command(*recommend, "--separator", ";").err

    (files / "mine.csv").write_text("Date,Name,Year,Rating\n2024-01-05,i1,1999,4.5\n2024-02-11,i3,1987,2\n")
    listed = command("recommend", files / "model", "--ratings", files / "mine.csv", "--user", "me", "-n", 20).out
    assert {line.split(",")[1] for line in listed.splitlines()[1:]} == {f"i{n}" for n in range(20)} - {"i1", "i3"}


def test_further_files_take_options_in_python(files):
    model = ensemble.train("biases", files / "ratings.csv")
    model = model.with_titles(ensemble.Input(files / "titles.csv", title="en"))
    listed = model.recommend("u1", items=ensemble.Input(files / "items.csv", item="sku"), include_seen=True)
    assert listed.title.tolist() == ["Kite"]


def test_further_files_take_options_in_an_experiment(files):
    data = {"ratings": "ratings.csv", "titles": "titles.csv", "unrated": "bought.csv", "options": {"scale": [1, 5]}}
    data["options_of"] = {"titles": {"title": "en"}, "unrated": {"user": "who", "item": "what"}}
    dataset = load_data(parse_experiment({"data": data, "members": {"mean": "constant"}}, files))
    assert dataset.titles == {"i1": "Kite"}
    assert len(dataset.ratings.unrated) == 1
