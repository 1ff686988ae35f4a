"""Accurate, fast rating prediction."""
