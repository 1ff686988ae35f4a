import io
import shutil

import numpy as np
import pytest

from ensemble.data import marker
from ensemble.data.netflix import (
    is_netflix_folder,
    parsing,
    read_netflix,
    write_csv,
    write_netflix,
    write_submission,
    writing,
)
from ensemble.data.ratings import Ratings
from ensemble.data.synthetic import generate
from ensemble.errors import InputError
from members.kernels.threads import using_threads

FILES = {
    "combined_data_1.txt": "1:\n30,3,2005-09-06\n7,5,2004-02-29\n2:\n7,1,1999-11-11\n",
    "combined_data_2.txt": "10:\n2649429,4,2005-12-31\n30,2,2003-01-01\n",
    "probe.txt": "10:\n30\n2:\n7\n",
    "qualifying.txt": "1:\n2649429,2005-12-30\n10:\n7,2005-01-02\n2:\n99,2005-01-03\n30,2005-01-04\n",
    "judging.txt": "1:\n4,0\n10:\n5,1\n2:\n1,0\n2,0\n",
    "movie_titles.csv": '1,2003,Dinosaur Planet\n2,NULL,Yes, "No", Maybe\n10,1997,Amélie\n',
}
TRAINING = [
    ("30", "1", "2005-09-06", 3),
    ("7", "1", "2004-02-29", 5),
    ("7", "2", "1999-11-11", 1),
    ("2649429", "10", "2005-12-31", 4),
    ("30", "10", "2003-01-01", 2),
]


def folder_of(path, changes=None):
    for name, text in (FILES | (changes or {})).items():
        if text is not None:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(text.encode("latin-1"))
    return path


def rows_of(queries, rows=slice(None)):
    pairs = queries.pairs.take(rows)
    columns = [queries.user_ids.texts(pairs.users), queries.item_ids.texts(pairs.items)]
    columns.append(pairs.times.astype("datetime64[s]").astype("datetime64[D]").astype(str))
    if isinstance(queries, Ratings):
        columns.append(queries.values[rows])
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.fixture(params=[parsing.PIECE_BYTES, 7], ids=["whole", "in pieces"])
def pieces(request, monkeypatch):
    monkeypatch.setattr(parsing, "PIECE_BYTES", request.param)


@pytest.fixture(scope="module")
def synthetic():
    return generate(4000)


def test_every_file_is_read(tmp_path, pieces):
    dataset = read_netflix(folder_of(tmp_path), "all")
    assert rows_of(dataset.ratings) == TRAINING
    assert list(dataset.ratings.user_ids.ids) == ["30", "7", "2649429"]
    assert dataset.probe_rows.tolist() == [2, 4]
    assert rows_of(dataset.qualifying) == [
        ("2649429", "1", "2005-12-30", 4),
        ("7", "10", "2005-01-02", 5),
        ("99", "2", "2005-01-03", 1),
        ("30", "2", "2005-01-04", 2),
    ]
    assert dataset.quiz_rows.tolist() == [1]
    assert dataset.titles == {"1": "Dinosaur Planet (2003)", "2": 'Yes, "No", Maybe', "10": "Amélie (1997)"}
    assert not dataset.ratings.source.synthetic


@pytest.mark.parametrize(
    ("judging", "quiz"), [("1:\n4,test\n10:\n5,quiz\n2:\n1,test\n2,test\n", [1]), ("1:\n4\n10:\n5\n2:\n1\n2\n", None)]
)
def test_the_quiz_is_the_smaller_half_if_there_are_halves(tmp_path, judging, quiz):
    dataset = read_netflix(folder_of(tmp_path, {"judging.txt": judging}))
    assert dataset.qualifying.values.tolist() == [4, 5, 1, 2]
    assert (dataset.quiz_rows if quiz is None else dataset.quiz_rows.tolist()) == quiz


def test_only_the_training_files_are_needed(tmp_path):
    absent = dict.fromkeys(["probe.txt", "judging.txt", "movie_titles.csv"])
    dataset = read_netflix(folder_of(tmp_path, absent))
    assert dataset.probe_rows is None
    assert "no probe.txt" in dataset.ratings.notes[0]
    assert len(dataset.qualifying) == 4
    assert not isinstance(dataset.qualifying, Ratings)
    with pytest.raises(InputError, match=r"needs .*probe\.txt"):
        read_netflix(tmp_path, "all")


def test_files_saved_on_windows_read_the_same(tmp_path, pieces):
    untidy = "\xef\xbb\xbf1: \r\n30, 3, 2005-09-06\r\n\r\n7,5,2004-2-29\r\n5:\r\n2:\r\n7,1,1999-11-11"
    folder_of(tmp_path, {"combined_data_1.txt": None, "Combined_Data_1.TXT": untidy})
    assert rows_of(read_netflix(tmp_path).ratings) == TRAINING


@pytest.mark.parametrize(
    "line",
    [
        "7,6,2004-02-28",
        "7,0,2004-02-28",
        "7,3.5,2004-02-28",
        "7,257,2004-02-28",
        "7,5,2005-02-29",
        "7,5,2005-13-01",
        "7,5,1970-01-01",
        "7,5,2200-01-01",
        "7,5,2005-01-",
        "7,5,01/02/2005",
        "7,5,2005-01-01,1",
        "7,5",
        "7",
        "-7,5,2005-01-01",
        "x7,5,2005-01-01",
        "100000000,5,2005-01-01",
        "3:4",
        ":",
        "\0\xff",
    ],
)
def test_a_bad_line_is_named(tmp_path, pieces, line):
    folder_of(tmp_path, {"combined_data_2.txt": f"10:\n30,2,2003-01-01\n\n{line}"})
    with pytest.raises(InputError, match=r"combined_data_2\.txt, line 4: expected"):
        read_netflix(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("combined_data_2.txt", "\n30,2,2003-01-01\n", "2.txt, line 2: a line `movie:` must come"),
        ("combined_data_1.txt", "30,2,2003-01-01\n", "1.txt, line 1: a line `movie:` must come"),
        ("combined_data_2.txt", "10:\n30,2,2003-01-01\n\n30,3,2003-01-02\n", "line 4: user 30 and movie 10 come twice"),
        ("combined_data_3.txt", "2:\n30,2,2003-01-01\n", "3.txt, line 2: a second block of movie 2"),
        ("combined_data_2.txt", None, "probe.txt, line 2: user 30 and movie 10 are in no training file"),
        ("probe.txt", "10:\n30\n7\n", "probe.txt, line 3: user 7 and movie 10 are in no training file"),
        ("probe.txt", "", "probe.txt has no rows"),
        ("qualifying.txt", "1:\n8,2005-01-01\n7,2005-01-01\n", "line 3: user 7 and movie 1 are in the training files"),
        ("qualifying.txt", None, "judging.txt needs qualifying.txt"),
        ("judging.txt", "1:\n4\n2:\n5\n", "judging.txt, line 4: this row of qualifying.txt is of movie 10"),
        ("judging.txt", "1:\n4\n10:\n5\n", "judging.txt, line 4: the file has 2 rows and qualifying.txt has 4"),
        ("judging.txt", "1:\n9,0\n", "judging.txt, line 2: expected"),
        ("movie_titles.csv", "1,2003,A\nB\n", "movie_titles.csv, line 2: expected"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(tmp_path, pieces, name, text, message):
    with pytest.raises(InputError, match=message):
        read_netflix(folder_of(tmp_path, {name: text}))


def test_what_is_no_netflix_folder(tmp_path):
    (tmp_path / "ratings.csv").write_text("1,2,3\n")
    assert not any(map(is_netflix_folder, [tmp_path, tmp_path / "ratings.csv", tmp_path / "absent"]))
    with pytest.raises(InputError, match="holds neither"):
        read_netflix(tmp_path)


def test_the_tenths_follow_the_order_of_the_probe_file(tmp_path, synthetic):
    write_netflix(synthetic, tmp_path)
    entries = []
    for line in (tmp_path / "probe.txt").read_text().split():
        if line.endswith(":"):
            movie = line[:-1]
        else:
            entries.append((line, movie))
    for probe, first in ("probe10", 0), (0, 0), (7, 7):
        dataset = read_netflix(tmp_path, probe)
        assert sorted(row[:2] for row in rows_of(dataset.ratings, dataset.probe_rows)) == sorted(entries[first::10])
        assert "stand-in" in dataset.ratings.notes[0]
    with pytest.raises(InputError, match="0 to 9"):
        read_netflix(tmp_path, 10)


def test_the_probe_can_be_a_list(tmp_path):
    folder_of(tmp_path, {"mine.txt": "10:\n2649429\n1:\n7\n10:\n30\n"})
    assert read_netflix(tmp_path, tmp_path / "mine.txt").probe_rows.tolist() == [1, 3, 4]
    with pytest.raises(InputError, match="could not read probe11"):
        read_netflix(tmp_path, "probe11")


@pytest.mark.parametrize("layout", ["combined", "per-movie"])
def test_a_written_data_set_reads_back(tmp_path, monkeypatch, synthetic, layout):
    monkeypatch.setattr(writing, "ROWS_AT_ONCE", 100)
    monkeypatch.setattr(parsing, "PIECE_BYTES", 1000)
    write_netflix(synthetic, tmp_path / "first", layout)
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copy)
    assert is_netflix_folder(copy)
    read = read_netflix(copy, "all")
    for part, rows in ("ratings", None), ("ratings", "probe_rows"), ("qualifying", None), ("qualifying", "quiz_rows"):
        ours, theirs = (rows_of(getattr(d, part), getattr(d, rows) if rows else slice(None)) for d in (read, synthetic))
        assert sorted(ours) == sorted(theirs)
    assert read.titles == synthetic.titles
    assert read.ratings.source.synthetic
    assert read.qualifying.source.synthetic
    assert list(read.qualifying.item_ids.ids) == sorted(read.qualifying.item_ids.ids)


def test_the_csv_holds_every_rating_whatever_the_threads(tmp_path, monkeypatch, synthetic):
    monkeypatch.setattr(writing, "ROWS_AT_ONCE", 100)
    rows = [f"{user},{item},{stars:g},{date}" for user, item, date, stars in rows_of(synthetic.ratings)]
    for threads in 1, 2:
        with using_threads(threads):
            write_csv(synthetic, tmp_path / "ratings.csv")
        assert (tmp_path / "ratings.csv").read_text().splitlines() == ["user,item,rating,date", *rows]
    assert marker.is_synthetic(tmp_path / "ratings.csv")
    (tmp_path / "ratings.csv").write_text("real,ratings,1\n")
    assert not marker.is_synthetic(tmp_path / "ratings.csv")
    with pytest.raises(InputError, match="in the way"):
        write_csv(synthetic, tmp_path / "ratings.csv")


def test_writing_again_leaves_nothing_of_the_earlier_set(tmp_path, synthetic):
    (tmp_path / "notes.txt").write_text("mine")
    write_netflix(generate(5000), tmp_path, "combined")
    write_netflix(generate(6000), tmp_path, "per-movie")
    write_netflix(synthetic, tmp_path, "per-movie")
    assert len(read_netflix(tmp_path).ratings) == 4000
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["probe.txt", "training_set/mv_0017770.txt", "movie_titles.csv", marker.MARKER])
def test_files_of_others_are_never_overwritten_or_mixed_in(tmp_path, synthetic, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} is in the way"):
        write_netflix(synthetic, tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]


def test_a_submission_is_the_qualifying_file_with_predictions(tmp_path):
    qualifying = read_netflix(folder_of(tmp_path)).qualifying
    write_submission(qualifying, np.array([3.05, 7, 1e-9, 4.99999], np.float32), file := io.BytesIO())
    assert file.getvalue() == b"1:\n3.0500\n10:\n5.0000\n2:\n1.0000\n5.0000\n"
    with pytest.raises(InputError, match="finite"):
        write_submission(qualifying, np.array([3, 3, 3, np.nan]), file)


def test_a_submission_of_ungrouped_pairs_lines_up_with_their_written_file(tmp_path, synthetic):
    write_netflix(synthetic, tmp_path)
    write_submission(synthetic.qualifying, synthetic.qualifying.values, file := io.BytesIO())
    judged = [line.split(",")[0] for line in (tmp_path / "judging.txt").read_text().split()]
    assert file.getvalue().decode().replace(".0000", "").split() == judged
