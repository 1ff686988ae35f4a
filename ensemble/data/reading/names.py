"""The usual names of columns."""

import functools
import re
import unicodedata

_USERS = "user customer reviewer rater member reader viewer visitor client person account profile cust usr"
_ITEMS = "item movie product book film joke song track game anime business recipe article show beer wine sku offering"


def _with_ids(nouns: str) -> str:
    return " ".join(f"{noun}{end} id{noun}" for noun in nouns.split() for end in ("id", "idx", "no", "number", "key"))


def _with_names(nouns: str) -> str:
    return " ".join(f"{noun}name {noun}title" for noun in nouns.split())


# For each role, groups of names from the most telling to the least. Two columns in the best group are ambiguous.
_GROUPS = {
    "user": ["userid", _with_ids(_USERS) + " uid", "user", _USERS + " users u", _with_names(_USERS)],
    "item": [
        _with_ids(_ITEMS) + " iid asin isbn",
        "item",
        _ITEMS + " items movies parentasin i",
        _with_names(_ITEMS) + " title",
    ],
    "rating": [
        "rating ratings",
        "userrating myrating yourrating bookrating movierating itemrating productrating starrating reviewrating",
        "score stars star overall rate grade vote reviewscore userscore myscore ratingvalue",
        "prediction predictions predicted predictedrating",
        "value r",
    ],
    "time": [
        "timestamp unixtime unixtimestamp unixreviewtime epoch",
        "ratedat ratedon daterated ratingdate ratingtime ratingtimestamp reviewdate reviewtime reviewedat",
        "datetime tstamp ts eventtime timestampms timestamps timestamputc",
        "date dates",
        "time times when day t",
        "createdat created createdon dateadded",
        "updatedat updated",
    ],
    "weight": ["weight weights", "count counts plays playcount listencount listens quantity qty clicks views visits"],
    "event": ["event eventtype eventname behavior behaviour behaviortype interaction interactiontype"],
    "title": ["title", _with_names(_ITEMS), "name", "label"],
}
_RANKS = {
    role: {name: rank for rank, group in reversed(list(enumerate(groups))) for name in group.split()}
    for role, groups in _GROUPS.items()
}


@functools.lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """`User-ID`, `userId`, `user_id:token` and `User ID (hashed)` are all `userid`."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r":(token|float)\s*$|(?<=.)[(\[].*|[\W_]", "", name)


def name_rank(name: str, role: str) -> int | None:
    """How well a name suits a role, from 0 for the best. None if it does not."""
    return _RANKS[role].get(plain_name(name))


def roles_named(names: list[str]) -> set[str]:
    return {role for role in _RANKS for name in names if name_rank(name, role) is not None}


def is_corner(name: str) -> bool:
    """Whether a name suits a matrix's top left cell, such as none at all, `user` or `user/movie`."""
    return name.strip() in ("", "Unnamed: 0") or "user" in roles_named(re.split(r"[/\\]", name))
