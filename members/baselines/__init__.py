"""Predictors without interactions: means, biases and global effects."""
