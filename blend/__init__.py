"""Correction columns and blenders."""
