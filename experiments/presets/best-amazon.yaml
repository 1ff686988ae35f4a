title: The best preset on Amazon digital music
data: amazon-digital-music
split: {kind: random, qualifying: 0.1} # with seed 0, the reference split
preset: best
targets:
  - {of: blend, qualifying_rmse: 0.880}
