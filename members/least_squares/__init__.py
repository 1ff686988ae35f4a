"""Factorizations that solve for one whole row at a time: by least squares, EM or Gibbs sampling."""
