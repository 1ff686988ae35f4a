"""A fitted model, with ids: predictions, recommendations, new users and explanations."""
