"""Synthetic ratings shaped like the Netflix Prize's. Results on them show speed and rank methods, and no more."""

from ensemble.data.synthetic.generator import generate

__all__ = ["generate"]
