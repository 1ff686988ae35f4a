"""What `ensemble inspect` says about ratings and events, and the two lines with which `fit` starts."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from ensemble.data.ratings import Ratings
from ensemble.data.reading.table import counted, listed
from ensemble.text import printable
from members.data import NO_TIME

_MAX_LEVELS = 21  # a scale with more values than this is shown in ranges
_RANGES = 10
_BAR_WIDTH = 40


def _plain(value: np.floating) -> float:
    """The float32 nearest to 0.1 is 0.1, not 0.10000000149."""
    return float(str(value))


def _histogram(values: np.ndarray) -> list[dict[str, Any]]:
    levels, counts = np.unique(values, return_counts=True)
    lows = levels
    highs = levels
    if len(levels) > _MAX_LEVELS:
        counts, edges = np.histogram(levels.astype(np.float64), _RANGES, weights=counts)
        lows = edges[:-1].astype(np.float32)
        highs = edges[1:].astype(np.float32)
    bars = zip(lows, highs, counts, strict=True)
    return [{"from": _plain(low), "to": _plain(high), "count": int(count)} for low, high, count in bars]


def _spread(values: np.ndarray) -> dict[str, float | None]:
    if not len(values):
        return {"min": None, "max": None, "mean": None}
    return {"min": _plain(values.min()), "max": _plain(values.max()), "mean": float(values.mean(dtype=np.float64))}


def _day(time: int) -> str:
    return datetime.fromtimestamp(int(time), UTC).date().isoformat()


def _dates(ratings: Ratings) -> dict[str, Any]:
    times = np.concatenate([ratings.pairs.times, ratings.unrated.times])
    times = times[times != NO_TIME]
    dated = len(times) > 0
    return {
        "dated": dated,
        "first_date": _day(times.min()) if dated else None,
        "last_date": _day(times.max()) if dated else None,
        "without_time": len(ratings) + len(ratings.unrated) - len(times),
    }


def assumed_order(ratings: Ratings) -> list[str]:
    """A sentence, if nothing but their places told the users from the items. A named data set's order is known."""
    assumed = [file for file in ratings.files if file.get("order_assumed")]
    if not assumed or ratings.source.credit:
        return []
    users = listed(ratings.user_ids.renumbered(np.arange(min(2, len(ratings.user_ids)), dtype=np.int32))[0].ids)
    items = listed(ratings.item_ids.renumbered(np.arange(min(2, len(ratings.item_ids)), dtype=np.int32))[0].ids)
    remedy = "--item-column 1" if assumed[0]["layout"] == "matrix" else "--user-column and --item-column"
    return [f"The order was assumed: users such as {users}, items such as {items}. If that is wrong, give {remedy}"]


def summarise(ratings: Ratings, files: Sequence[Mapping[str, Any]] = ()) -> dict[str, Any]:
    """Counts, scale and dates, in JSON's types. `files` is how they were understood, from `open_ratings`."""
    return {
        "name": ratings.source.name,
        "synthetic": ratings.source.synthetic,
        "ratings": len(ratings),
        "users": len(ratings.user_ids),
        "items": len(ratings.item_ids),
        "unrated": len(ratings.unrated),
        **_spread(ratings.values),
        "weights": _spread(ratings.unrated_weights),
        **_dates(ratings),
        "histogram": _histogram(ratings.values),
        "files": [dict(file) for file in files],
        "notes": [*assumed_order(ratings), *ratings.notes],
    }


def _roles_text(file: Mapping[str, Any]) -> str:
    return ", ".join(f"{role}: {label!r}" for role, label in file["columns"].items())


def _file_facts(file: Mapping[str, Any]) -> list[tuple[str, str]]:
    form = [file.get("format", "a table")]
    for key in ("encoding", "separator", "sheet", "missing"):
        if file.get(key) is not None:
            form.append(f"{key} {file[key]!r}")
    if file.get("decimal") == ",":
        form.append("decimal comma")
    form.append("a header" if file["header"] else "no header")
    if file["layout"] == "matrix":
        form.append("a matrix")
    columns = _roles_text(file)
    if file.get("date_format"):
        columns += f" ({file['date_format']})"
    facts = [("File", file["name"]), ("Read as", ", ".join(form)), ("Columns", columns)]
    if file.get("ignored"):
        facts.append(("Ignored", ", ".join(map(repr, file["ignored"]))))
    return facts


def _spread_text(spread: Mapping[str, Any]) -> str:
    return f"{spread['min']:g} to {spread['max']:g}, mean {spread['mean']:.4g}"


def _dates_text(summary: Mapping[str, Any]) -> str:
    if not summary["dated"]:
        return "none"
    span = f"{summary['first_date']} to {summary['last_date']}"
    return f"{span}; {summary['without_time']:,} without" if summary["without_time"] else span


def _bar_label(bar: Mapping[str, Any]) -> str:
    return f"{bar['from']:g}" if bar["from"] == bar["to"] else f"{bar['from']:.4g} to {bar['to']:.4g}"


def _chart(bars: Sequence[Mapping[str, Any]]) -> list[str]:
    most = max(bar["count"] for bar in bars)
    label_width = max(len(_bar_label(bar)) for bar in bars)
    lines = []
    for bar in bars:
        drawn = "#" * round(_BAR_WIDTH * bar["count"] / most)
        lines.append(f"{_bar_label(bar):>{label_width}}  {drawn:<{_BAR_WIDTH}}  {bar['count']:,}")
    return lines


def summary_text(summary: Mapping[str, Any]) -> str:
    """What `summarise` gave, as plain text. It holds users' text, so print it without markup."""
    facts = []
    for file in summary["files"]:
        facts += _file_facts(file)
    synthetic = " (synthetic)" if summary["synthetic"] else ""
    facts.append(("Ratings", f"{summary['ratings']:,}{synthetic}"))
    if summary["unrated"]:
        facts.append(("Events", f"{summary['unrated']:,}, with weights from {_spread_text(summary['weights'])}"))
    facts.append(("Users", f"{summary['users']:,}"))
    facts.append(("Items", f"{summary['items']:,}"))
    if summary["ratings"]:
        facts.append(("Scale", _spread_text(summary)))
    facts.append(("Dates", _dates_text(summary)))
    facts += [("Note", note) for note in summary["notes"]]
    lines = [f"{label:<9}{text}" for label, text in facts]
    if summary["ratings"]:
        lines += ["", *_chart(summary["histogram"])]
    return "\n".join(lines)


def opening_lines(ratings: Ratings) -> list[str]:
    """Two lines on what was read: the columns' roles, and then the counts, the scale and the dates."""
    first = f"Read {ratings.source.name}"
    if ratings.files:
        first += f" with {_roles_text(ratings.files[0])}"
    synthetic = "synthetic " if ratings.source.synthetic else ""
    kinds = []
    if len(ratings):
        scale = f"from {ratings.values.min():g} to {ratings.values.max():g}"
        kinds.append(f"{counted(len(ratings), synthetic + 'rating')} {scale}")
    if len(ratings.unrated):
        kinds.append(counted(len(ratings.unrated), synthetic + "event"))
    dates = _dates(ratings)
    span = f"dated {_dates_text(dates)}" if dates["dated"] else "undated"
    whose = f"by {counted(len(ratings.user_ids), 'user')} of {counted(len(ratings.item_ids), 'item')}"
    lines = [". ".join([first, *assumed_order(ratings)]), f"{' and '.join(kinds)}, {whose}, {span}"]
    return [printable(line) for line in lines]
