"""What earlier releases stored, converted on loading. `tests/ensemble/storage` keeps a sample of each format."""

from typing import Any

import numpy as np

from ensemble.storage.bundles import Bundle, prefixed, with_prefix
from members.layout import State

MODEL_FORMAT = 2
RESULTS_FORMAT = 2

# Format 1 did not store the names of its blends' features.
_FORMAT_1_FEATURES = [
    *("item_support", "item_mean", "item_deviation", "item_top_share", "item_first_day"),
    *("user_support", "user_mean", "user_deviation", "user_top_share", "user_bottom_share"),
    *("user_item_support", "user_item_mean", "user_slope"),
    *("day", "item_age", "user_age", "place_in_history", "gap_before", "gap_after"),
    *("rating_before", "rating_after", "day_support"),
    *("second_support", "second_mean", "second_deviation", "second_item_mean", "second_item_support"),
    *("near_support", "near_mean", "near_deviation", "near_item_mean", "near_item_support"),
    *("wide_support", "wide_mean", "wide_deviation", "wide_item_mean", "wide_item_support"),
]


def _stack_from_format_1(old: Bundle) -> Bundle:
    """It had two blends, for queries with a time and without, and one band of errors for its intervals."""
    kept = ("member-", "unrated.", "item_features")
    arrays = {name: array for name, array in old.arrays.items() if name.startswith(kept)}
    blends = {}
    for old_name, name in (("undated", "undated"), ("dated", "gap")):
        state = with_prefix(old.arrays, f"{old_name}.")
        if "error_quantiles" in state:
            state |= {"size_edges": np.zeros(0), "error_quantiles": state["error_quantiles"][None]}
        arrays |= prefixed(f"blend-{name}.", state)
        added = {"features": _FORMAT_1_FEATURES, "dated": old_name == "dated", "trust": 1.0}
        blends[name] = old.about["blends"][old_name] | added
    scale = old.about["scale"]
    bounds = (np.array([scale["low"], scale["high"]]) - scale["shift"]) / scale["factor"]
    about = {"members": old.about["members"], "blends": blends, "period": None}
    return Bundle(about | {"bounds": bounds.astype(np.float32).tolist()}, arrays)


def _rows_from_format_1(old: Bundle) -> State:
    """Its events had no weights. Users who were folded in had all their rows in one list, with NaN for an event."""
    events = with_prefix(old.arrays, "unrated.")
    arrays = prefixed("ratings.", with_prefix(old.arrays, "ratings."))
    arrays |= prefixed("events.", events | {"values": np.ones(len(events["items"]), np.float32)})
    is_event = np.isnan(old.arrays["added_values"])
    added = with_prefix(old.arrays, "added.") | {"values": np.nan_to_num(old.arrays["added_values"], nan=1)}
    for kind, rows in (("ratings", ~is_event), ("events", is_event)):
        for name, array in added.items():
            arrays[f"arrived_{kind}.{name}"] = array[rows] if len(array) else array
    return arrays


def _from_format_1(old: Bundle) -> Bundle:
    """It had no ranker. Its table of who picks what is dropped, and is learnt again when a list is first asked for."""
    stack = _stack_from_format_1(old)
    about = {
        "format": 2,
        "users": {"ids": old.about["users"], "numeric": False, "titles": {}, "encoding": None},
        "items": {"ids": old.about["items"], "numeric": False, "titles": old.about["titles"], "encoding": None},
        "fitted_items": len(old.about["items"]),
        "scale": old.about["scale"],
        "stack": stack.about,
        "arrived_users": old.about["added_users"],
    }
    return Bundle(about, _rows_from_format_1(old) | prefixed("stack.", stack.arrays))


def current_model(bundle: Bundle) -> Bundle:
    """The model as this release would have stored it."""
    return bundle if "format" in bundle.about else _from_format_1(bundle)


# Format 1 gave every row of a leaderboard a key for each figure that some study works out.
_FORMAT_1_STUDY_FIGURES = ("deviation", "fitted_probe_least_mae", "qualifying_least_mae")


def _study_row_from_format_1(row: Any) -> Any:
    if not isinstance(row, dict):
        return row  # the caller refuses it
    figures = {name: row[name] for name in _FORMAT_1_STUDY_FIGURES if row.get(name) is not None}
    return row | {"figures": figures}


def current_results(content: dict[str, Any]) -> dict[str, Any]:
    """The content of `results.json` as this release would have stored it."""
    rows = content.get("leaderboard")
    if content["format"] == 1 and "studies" in content and isinstance(rows, list):
        return content | {"leaderboard": [_study_row_from_format_1(row) for row in rows]}
    return content


def current_target(keys: dict[str, Any]) -> dict[str, Any]:
    """A target of an experiment file as this release would write it.

    Release 0.1.0 could ask for the MAE of a further regression, fitted for absolute errors. The row's own MAE is
    another figure, so it is shown beside such a target and not judged by it.
    """
    current = dict(keys)
    figure = current.pop("fitted_probe_least_mae", None)
    if figure is None:
        return current
    why = "the figure is for a regression fitted for absolute errors, and ours is the MAE of the row itself"
    return current | {"fitted_probe_mae": figure, "approximate": current.get("approximate") or why}
