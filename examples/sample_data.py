"""Write the small synthetic files that the manual's examples use, into the current folder. Every value is invented."""

import numpy as np
import pandas as pd

N_USERS = 80
N_FILMS = 50
GENRES = np.array(["Sci-Fi", "Drama", "Comedy", "Western"])
REGIONS = np.array(["north", "east", "south", "west"])

rng = np.random.default_rng(0)

names = ["Alien", "Casablanca", *(f"film-{number}" for number in range(3, N_FILMS + 1))]
genres = np.arange(N_FILMS) % len(GENRES)
years = np.append([1979, 1942], rng.integers(1940, 2020, N_FILMS - 2))
films = pd.DataFrame(
    {
        "item": names,
        "title": [f"{name.capitalize()} ({year})" for name, year in zip(names, years, strict=True)],
        "genres": [genre + rng.choice(["", "|Thriller"]) for genre in GENRES[genres]],
        "year": years,
    }
)

regions = np.arange(N_USERS) % len(REGIONS)
people = pd.DataFrame(
    {
        "user": ["ana", "ben", *(f"user-{number}" for number in range(3, N_USERS + 1))],
        "region": REGIONS[regions],
        "age": rng.integers(18, 80, N_USERS),
    }
)

# Each region watches one genre more than the others, and likes it better.
is_favourite = regions[:, None] == genres
has_watched = rng.random(is_favourite.shape) < np.where(is_favourite, 0.7, 0.3)
users, items = rng.permutation(np.argwhere(has_watched)).T
quality = rng.normal(0, 0.5, N_FILMS)
opinions = 2.9 + 1.3 * is_favourite[users, items] + quality[items] + rng.normal(0, 0.5, len(users))
rows = pd.DataFrame(
    {
        "user": people.user.to_numpy()[users],
        "item": films.item.to_numpy()[items],
        "rating": opinions.round().clip(1, 5).astype(int),
        "date": np.datetime64("2024-01-01") + np.sort(rng.integers(0, 366, len(users))),
    }
)
is_later = rows.date >= "2024-12-01"
purchases = rows[rows.rating >= 3][["user", "item", "date"]]

rows[~is_later].to_csv("ratings.csv", index=False)
rows[is_later].to_csv("held-out.csv", index=False)
purchases.to_csv("purchases.csv", index=False)
films.to_csv("films.csv", index=False)
people.to_csv("people.csv", index=False)
print("Wrote synthetic ratings.csv, held-out.csv, purchases.csv, films.csv and people.csv")
