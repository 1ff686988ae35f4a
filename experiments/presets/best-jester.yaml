title: The best preset on Jester
data: jester
split: {kind: random, qualifying: 0.1} # with seed 0, the reference split
preset: best
targets:
  - {of: blend, qualifying_rmse: 3.98}
