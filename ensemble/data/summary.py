"""What `ensemble inspect` says about ratings."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from ensemble.data.ratings import Ratings
from members.data import NO_TIME

_MAX_LEVELS = 21  # a scale with more values than this is shown in ranges
_RANGES = 10
_BAR_WIDTH = 40


def _plain(value: np.floating) -> float:
    """The float32 nearest to 0.1 is 0.1, not 0.10000000149."""
    return float(str(value))


def _histogram(values: np.ndarray) -> list[dict[str, Any]]:
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= _MAX_LEVELS:
        lows = highs = list(map(_plain, levels))
    else:
        counts, edges = np.histogram(levels.astype(np.float64), _RANGES, weights=counts)
        rounded = list(map(_plain, edges.astype(np.float32)))
        lows, highs = rounded[:-1], rounded[1:]
    return [
        {"from": low, "to": high, "count": int(count)} for low, high, count in zip(lows, highs, counts, strict=True)
    ]


def summarise(ratings: Ratings, files: Sequence[Mapping[str, Any]] = ()) -> dict[str, Any]:
    """Counts, scale and dates, in JSON's types. `files` is how they were understood, from `inspect_ratings`."""
    times = ratings.pairs.times[ratings.pairs.times != NO_TIME]
    span = [datetime.fromtimestamp(int(end(times)), UTC).date().isoformat() for end in (np.min, np.max) if len(times)]
    return {
        "name": ratings.source.name,
        "synthetic": ratings.source.synthetic,
        "ratings": len(ratings),
        "users": len(ratings.user_ids),
        "items": len(ratings.item_ids),
        "unrated": len(ratings.unrated),
        "min": _plain(ratings.values.min()),
        "max": _plain(ratings.values.max()),
        "mean": float(ratings.values.mean(dtype=np.float64)),
        "dated": ratings.pairs.dated,
        "first_date": span[0] if span else None,
        "last_date": span[1] if span else None,
        "without_time": len(ratings) - len(times),
        "histogram": _histogram(ratings.values),
        "files": [dict(file) for file in files],
        "notes": list(ratings.notes),
    }


def _file_lines(file: Mapping[str, Any]) -> list[tuple[str, str]]:
    form = [
        f"{key} {file[key]!r}" for key in ("encoding", "separator", "sheet", "missing") if file.get(key) is not None
    ]
    form += ["decimal comma"] * (file.get("decimal") == ",") + ["a header" if file["header"] else "no header"]
    form += ["a row per user and a column per item"] * (file["layout"] == "matrix")
    columns = [f"{role}: {label!r}" for role, label in file["columns"].items()]
    lines = [("File", file["name"]), ("Read as", ", ".join([file.get("format", "a table"), *form]))]
    lines.append(("Columns", ", ".join(columns) + (f" ({file['date_format']})" if file.get("date_format") else "")))
    return lines + [("Ignored", ", ".join(map(repr, file.get("ignored", []))))] * bool(file.get("ignored"))


def summary_text(summary: Mapping[str, Any]) -> str:
    """What `summarise` gave, as plain text. It holds users' text, so print it without markup."""
    dates = f"{summary['first_date']} to {summary['last_date']}" if summary["dated"] else "none"
    if summary["dated"] and summary["without_time"]:
        dates += f"; {summary['without_time']:,} without"
    facts = [line for file in summary["files"] for line in _file_lines(file)]
    facts.append(("Ratings", f"{summary['ratings']:,}" + " (synthetic)" * summary["synthetic"]))
    facts += [(key.capitalize(), f"{summary[key]:,}") for key in ("unrated", "users", "items") if summary[key]]
    facts += [("Scale", f"{summary['min']:g} to {summary['max']:g}, mean {summary['mean']:.4g}"), ("Dates", dates)]
    facts += [("Note", note) for note in summary["notes"]]
    bars = summary["histogram"]
    labels = [
        f"{bar['from']:g}" if bar["from"] == bar["to"] else f"{bar['from']:.4g} to {bar['to']:.4g}" for bar in bars
    ]
    most, label_width = max(bar["count"] for bar in bars), max(map(len, labels))
    chart = [
        f"{label:>{label_width}}  {'#' * round(_BAR_WIDTH * bar['count'] / most):<{_BAR_WIDTH}}  {bar['count']:,}"
        for label, bar in zip(labels, bars, strict=True)
    ]
    return "\n".join([*(f"{label:<9}{text}" for label, text in facts), "", *chart])
