title: Lists for five periods
data: movielens-100k
objective: ranking
split: {kind: time, qualifying: 0.25, folds: 5, probe: 0.1, probes: 2}
refit: true
members:
  mine: {model: "my_models.py:PureSvd", factors: 10}
  surprise: {model: "my_models.py:Surprise", algorithm: SVD, n_factors: 50}
  ease: ease
  implicit-als: implicit-als
  recently-popular: recently-popular
