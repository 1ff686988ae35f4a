"""Neighbourhood models, of items and of users."""
