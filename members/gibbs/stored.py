"""The arrays that a fitted sampler keeps. Saved models hold them under these keys."""

import numpy as np

from members.layout import Array, Layout

IMPLICIT_FACTORS = "user_pulls"


def _side_layout(side: str) -> Layout:
    return {
        f"{side}_rows": Array(f"{side}s+1 width"),  # the runs' mean rows, side by side
        f"{side}_noise": Array(f"{side}s+1"),  # a rating's noise variance is the product of its two sides'
        f"{side}_spread": Array(f"{side}s+1"),  # the variance that the row's uncertainty adds to a score
        f"{side}_usual": Array(f"{side}s+1"),  # its mean time effect, for queries without a time
        # The time effects, numbered as in `contexts.Contexts`.
        f"{side}_effects": Array(f"{side}_effects"),
        f"{side}_buckets": Array(f"{side}_effects", np.uint32),
        f"{side}_effect_start": Array(f"{side}_contexts {side}s+2", np.int32, below=f"{side}_effects+1"),
        f"{side}_effect_precision": Array(f"{side}_contexts"),
    }


LAYOUT: Layout = {
    **_side_layout("user"),
    **_side_layout("item"),
    # The users' prior, for folding in.
    "user_trend": Array("2 width"),
    IMPLICIT_FACTORS: Array("implicit_items width"),  # a row per item, or none
    "user_prior_variance": Array("width"),
    # Ordered probit. With a Gaussian likelihood there are no cuts.
    "cuts": Array("users+1 cuts"),
    "cut_precision": Array("cuts"),
    "edges": Array("cuts"),  # the ratings between the levels
    "level_values": Array("cuts+1"),
    "scale": Array("2"),  # without probit, rating = scale[0] + scale[1] * score
    # What puts a query's time in its buckets.
    "bursts": Array("user_contexts", np.int64),  # their lengths in seconds
    "span": Array("2", np.int64),  # the first and the last time in training
}
