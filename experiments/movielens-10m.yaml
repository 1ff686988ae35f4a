# The published record on MovieLens 10M: Bayesian timeSVD++ flipped, in Rendle, Zhang and Koren (2019).
# Their figure is a mean of ten random 90/10 splits. This is one such split.
title: The best preset against the record on MovieLens 10M
data: movielens-10m
split: {kind: random, qualifying: 0.1}
preset: best
targets:
  - {of: blend, qualifying_rmse: 0.7485}
