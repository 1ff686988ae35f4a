"""A small neural network that predicts the next item from the last ones."""
