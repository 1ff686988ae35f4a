"""Ratings with their ids: reading, named data sets, synthetic data and splits."""
