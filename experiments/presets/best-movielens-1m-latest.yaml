title: The best preset on MovieLens 1M, each user's latest 5 held out
data: movielens-1m
split: {kind: latest, qualifying: 5}
preset: best
targets:
  - {of: blend, qualifying_rmse: 0.860}
