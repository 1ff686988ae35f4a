"""Paterek's two models, as settings. Without p, a penalty as strong as SVD++'s would shrink every factor to 0."""

from typing import Any

NSVD1: dict[str, Any] = {"user_factors": False, "penalty": 0.005, "implicit_learning_rate": 0.012}
NSVD2: dict[str, Any] = {
    **NSVD1,
    "tied": True,
    "learning_rate": 0.01,
    "penalty": 0.002,
    "implicit_learning_rate": 0.004,
}
