# The ensemble of Takács et al. (2009), section 5.4.8 and Table 7, retuned for MovieLens 1M. The six kinds of member and
# the regression are the paper's. Rates, penalties and initial ranges are not: they come from `ensemble tune --blend all`
# on this file's probe.
# The `paper` preset takes its members from this file.
title: The paper's ensemble, retuned, on MovieLens 1M
data: movielens-1m
split: {kind: random, probe: 0.05, qualifying: 0.1} # with seed 0, the reference split
seed: 0
refit: true

members:
  brismf-800:
    model: "BRISMF#800"
    epochs: 40
    item_learning_rate: 0.0133
    user_bias_learning_rate: 0.005
    user_penalty: 0.0784
    item_penalty: 0.0607
    item_bias_penalty: 0.00886
    item_init: [-0.00558, 0.005]
    corrections: [q, s1, s2]
  semposmf-800:
    model: "SemPosMF#800"
    epochs: 40
    item_learning_rate: 0.01
    user_bias_learning_rate: 0.005
    item_bias_learning_rate: 0.00354
    user_penalty: 0.0751
    item_penalty: 0.00779
    user_bias_penalty: 0.00561
    item_bias_penalty: 0.0111
    user_init: [0.000186, 0.005]
    corrections: [q, s1, s2]
  mimf-200: {model: "MIMF#200", corrections: [q, s1, s2]}
  mimf-80: {model: "MIMF#80", corrections: [q, s1, s2]}
  brismf-1000um:
    model: "BRISMF#1000UM"
    epochs: 30
    retrain_epochs: 20
    user_learning_rate: 0.0132
    item_learning_rate: 0.016
    user_bias_learning_rate: 0.0159
    item_bias_learning_rate: 0.0068
    item_penalty: 0.0119
    user_bias_penalty: 0.0246
    item_bias_penalty: 0.00746
    user_init: [-0.01, -0.0036]
    corrections: [q, s1, s2]
  momentum:
    model: MomentumMF
    epochs: 30
    momentum: 0.154
    learning_rate: 0.005
    user_learning_rate: 0.00605
    item_learning_rate: 0.00305
    item_bias_learning_rate: 0.00182
    penalty: 0.01
    user_bias_penalty: 0.0282
    user_init: [-0.01, -0.000455]
    corrections: [q, s1, s2]

blends:
  basic: {method: least-squares, by_question: false, corrections: false, cumulative: true}
  all: {method: least-squares, by_question: false, cumulative: true}
serve: all

targets:
  - {of: all, qualifying_rmse: 0.823}
