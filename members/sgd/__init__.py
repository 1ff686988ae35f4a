"""The gradient-descent factorizations of Takács et al. (2009)."""
