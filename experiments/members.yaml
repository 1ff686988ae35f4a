title: Every member at its defaults, on MovieLens 1M
data: movielens-1m
split: {kind: random, probe: 0.05, qualifying: 0.1} # with seed 0, the reference split
refit: true
use_qualifying_pairs: false
members:
  constant: constant
  item-average: item-average
  biases: biases
  global-effects: global-effects
  ismf: ismf
  rismf: {model: rismf, epochs: 60}
  brismf: {model: brismf, epochs: 60}
  semposmf: {model: semposmf, epochs: 60}
  posmf: {model: posmf, epochs: 60}
  momentummf: momentummf
  2d-mf: 2d-mf
  item-knn: item-knn
  bknb: bknb
  als: als
  nonnegative-als: nonnegative-als
  gaussian-em: gaussian-em
  bpmf: bpmf
  neighbourhood-als: neighbourhood-als
  nsvd1: nsvd1
  nsvd2: nsvd2
  svd++: svd++
  timesvd++: timesvd++
  rbm: rbm
  conditional-rbm: conditional-rbm
  autoencoder: autoencoder
  gibbs: gibbs
blends:
  ridge: ridge
  least-squares: least-squares
  non-negative: non-negative
  greedy: greedy
  binned: binned
  feature-weighted: feature-weighted
  trees: trees
serve: ridge
