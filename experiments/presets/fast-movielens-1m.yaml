title: The fast preset on MovieLens 1M
data: movielens-1m
split: {kind: random, qualifying: 0.1} # with seed 0, the reference split
preset: fast
targets:
  - {of: blend, qualifying_rmse: 0.815}
  - {of: blend, undated_qualifying_rmse: 0.825}
