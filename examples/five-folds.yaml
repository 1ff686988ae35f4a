title: Five folds
data: movielens-100k
split: {folds: 5}
refit: true
use_qualifying_pairs: false
members:
  mine: {model: "my_models.py:TruncatedSvd", factors: 10}
  surprise: {model: "my_models.py:Surprise", algorithm: SVD, n_factors: 50}
  als: als
  item-knn: item-knn
  gibbs: gibbs
