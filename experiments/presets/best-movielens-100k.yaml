title: The best preset on MovieLens 100K, split u1
data: movielens-100k-u1
preset: best
targets:
  - {of: blend, qualifying_rmse: 0.868}
