"""The usual names of columns and of events."""

import functools
import re
import unicodedata

_USERS = "user customer reviewer rater member reader viewer visitor client person account profile cust usr"
_ITEMS = "item movie product book film joke song track game anime business recipe article show beer wine sku offering"


def _with_ids(nouns: str) -> str:
    return " ".join(f"{noun}id {noun}idx {noun}no {noun}number {noun}key id{noun}" for noun in nouns.split())


def _with_names(nouns: str) -> str:
    return " ".join(f"{noun}name {noun}title" for noun in nouns.split())


# For each role, groups of names from the most telling to the least. Two columns in the best group are ambiguous.
_GROUPS = {
    "user": ["userid", _with_ids(_USERS) + " uid", "user", _USERS + " users u", _with_names(_USERS)],
    "item": [
        "parentasin",  # Amazon's product, of which an asin is one colour or size
        _with_ids(_ITEMS) + " iid asin isbn",
        "item",
        _ITEMS + " items movies i",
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
        "createdat created createdon dateadded orderdate purchasedate invoicedate",
        "updatedat updated",
    ],
    "weight": ["weight weights", "count counts plays playcount listencount listens quantity qty clicks views visits"],
    "event": ["event eventtype eventname behavior behaviour behaviortype interaction interactiontype"],
    "title": ["title", _with_names(_ITEMS), "name", "label"],
}

_EVENT_WORDS = {
    1: "view viewed pageview pv detail click clicked visit open play played listen watch watched read checkin",
    2: "like liked favorite favourite fav save saved bookmark wishlist addtowishlist share shared download",
    3: "cart addtocart addcart basket addtobasket checkout",
    5: "purchase purchased buy bought order ordered transaction",
}
EVENT_WEIGHTS = {word: float(weight) for weight, words in _EVENT_WORDS.items() for word in words.split()}


def plain_name(name: str) -> str:
    """`User-ID`, `userId`, `user_id:token` and `User ID (hashed)` are all `userid`."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r":(token|float)(_seq)?\s*$|(?<=.)[(\[].*|[\W_]", "", name)


@functools.cache
def _ranks(role: str) -> dict[str, int]:
    ranks: dict[str, int] = {}
    for rank, group in enumerate(_GROUPS[role]):
        ranks = dict.fromkeys(group.split(), rank) | ranks
    return ranks


@functools.lru_cache(maxsize=4096)
def name_ranks(name: str) -> dict[str, int]:
    """The roles that a name suits, and how well, from 0 for the best."""
    plain = plain_name(name)
    return {role: _ranks(role)[plain] for role in _GROUPS if plain in _ranks(role)}


def roles_named(names: list[str]) -> set[str]:
    return {role for name in names for role in name_ranks(name)}


def is_unnamed(name: str) -> bool:
    """Whether a name is none, or what pandas calls its row numbers."""
    return plain_name(name) in ("", "unnamed0", "index", "indexlevel0")


def corner_role(name: str) -> str | None:
    """What a matrix's rows are, if its top left cell says: `user` for `user/movie`, and `item` for `movie`."""
    roles = name_ranks(re.split(r"[/\\]", name)[0])
    return next((role for role in ("user", "item") if role in roles), None)
