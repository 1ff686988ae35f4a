"""A small neural network from a user's ratings to their other ratings."""
