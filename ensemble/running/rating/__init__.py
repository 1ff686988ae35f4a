"""The objective of predicting ratings: its probes, its blends and its errors."""
