"""A user's own model, which has only `fit` and `predict`, as a member. `docs/own-models.md` is its specification."""
