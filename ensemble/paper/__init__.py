"""The papers' tables, studies and claims, run and checked. Their settings and figures are in `experiments/`."""
