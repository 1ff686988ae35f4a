"""Makes `answers-1.zip`. Run it from an empty folder, with release 0.1.0 and its `tests` on PYTHONPATH.

The archive holds a `fast` model of synthetic ratings, with events, titles and users who were folded in. For that model,
and for the trees blend of `format-1.zip`, it holds what the release answered to each kind of question.
"""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import ensemble
from support import planted_frame

HERE = Path(__file__).parent
FOLDER = Path("answers")
YEAR = 365 * 86400


def make_fast_model():
    rows = planted_frame(120, 40)
    is_late = rows.user.isin(["u0", "u1"]) | (rows.index < 20)
    marked = rows.assign(rating=rows.rating.mask(rows.index % 7 == 0, 0))
    titles = {f"i{item}": f"Film number {item}" for item in range(40)}
    model = ensemble.fit(ensemble.read(marked[~is_late], unrated=0), titles=titles, workers=1)
    model.with_ratings(ensemble.read(marked[is_late], unrated=0)).save(FOLDER / "fast")
    return rows


def write_answers(model, rows, name):
    rng = np.random.default_rng(0)
    users = [*rng.choice(model.users, 100), *np.repeat(model.users[-2:], 10)]
    known = pd.DataFrame({"user": users, "item": rng.choice(model.items, len(users))})
    known["time"] = known.user.map(rows.groupby("user").time.median()).fillna(rows.time.median()).astype(int)
    questions = {
        "gap": known,
        "undated": known,
        "future": known.assign(time=rows.time.max() + YEAR),
        "new user": known[:20].assign(user="stranger"),
        "new item": known[:20].assign(item="novelty"),
    }
    answers = []
    for kind, asked in questions.items():
        times = None if kind == "undated" else asked.time
        answer = model.predict_interval(asked.user, asked.item, times)
        answers.append(asked.assign(kind=kind, **{key: answer[key].to_numpy() for key in answer}))
    pd.concat(answers).to_csv(FOLDER / f"{name}.csv", index=False)


if __name__ == "__main__":
    ratings = make_fast_model()
    write_answers(ensemble.load(FOLDER / "fast"), ratings, "fast")
    with zipfile.ZipFile(HERE / "format-1.zip") as archive:
        archive.extractall("format")
    write_answers(ensemble.load("format/grown"), pd.read_csv("format/ratings.csv"), "grown")
    shutil.make_archive(str(HERE / "answers-1"), "zip", FOLDER)
