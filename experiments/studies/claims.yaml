# What the two papers claim, as checks for any data: `ensemble reproduce claims --data ratings.csv`.
# Each is a gain on held-out ratings, or in epochs. Bare section numbers are those of Takács et al.
title: The papers' claims
procedure: runs
any_data: true
experiment:
  data: movielens-1m
  split: {kind: random, qualifying: 0.1}
  standardise: true  # the papers' settings are for five stars
  repeats: 3
  members:
    BRISMF#0: &open {model: BRISMF#0, epochs: 200, seed: 0}
runs:
  few-users: {data: {user_share: 0.1}}
  latest:
    split: {kind: latest, probe: 3, qualifying: 3}
    refit: true
    members:
      by date: {<<: *open, model: BRISMF#1, order: date, corrections: [q]}
      shuffled: {<<: *open, model: BRISMF#1, order: shuffled}
    blends:
      by date rescaled: {of: by date, corrections: false}
  random:
    members:
      RISMF#0: {<<: *open, model: RISMF#0}
      BRISMF#0: *open
      lower rate: {<<: *open, learning_rate: 0.005}
      BRISMF#40: {<<: *open, penalty: 0.02}
      BRISMF#200: {<<: *open, penalty: 0.02, factors: 200, corrections: [s2]}
      BRISMF#250: {<<: *open, model: BRISMF#250}
      BRISMF#250U: {<<: *open, model: BRISMF#250U, retrain_epochs: 200}
      BRISMF#250UM: {<<: *open, model: BRISMF#250UM, retrain_epochs: 200}
      BRISMF#800: {model: BRISMF#800, epochs: 200, corrections: [q, s1, s2]}
      SemPosMF#800: {model: SemPosMF#800, epochs: 200, corrections: [q, s1, s2]}
      MIMF#200: {model: MIMF#200, epochs: 200, corrections: [q, s1, s2]}
      MIMF#80: {model: MIMF#80, epochs: 200, corrections: [q, s1, s2]}
      BRISMF#1000UM: {model: BRISMF#1000UM, epochs: 200, retrain_epochs: 200, corrections: [q, s1, s2]}
      MomentumMF: {model: MomentumMF, epochs: 200, corrections: [q, s1, s2]}
      effects: {model: global-effects, factors_of: SemPosMF#800, corrections: [s1, s2]}
      kNN on effects: {model: item-knn, baseline: none, residual_of: effects, power: 1, damping: 0}
      BKNB on effects: {model: bknb, baseline: none, residual_of: effects}
      BKNB on BRISMF#200: {model: bknb, baseline: none, similarity: support, residual_of: BRISMF#200}
      ALS: {model: als, factors: 60}
      BKNB on ALS: {model: bknb, baseline: none, similarity: support, residual_of: ALS}
      Gaussian priors: {model: gaussian-em, factors: 60}
      adaptive user factors: {model: neighbourhood-als, factors: 60}
      SVD++: {model: svd++, factors: 60}
      RBM: rbm
      conditional RBM: conditional-rbm
      BKNB on RBM: {model: bknb, baseline: none, similarity: support, residual_of: conditional RBM}
    blends:  # a correction must beat what the regression alone gains, so it is compared with a rescaled member
      BRISMF#800 rescaled: {of: BRISMF#800, corrections: false}
      SemPosMF#800 rescaled: {of: SemPosMF#800, corrections: false}
      MIMF#200 rescaled: {of: MIMF#200, corrections: false}
      MIMF#80 rescaled: {of: MIMF#80, corrections: false}
      BRISMF#1000UM rescaled: {of: BRISMF#1000UM, corrections: false}
      MomentumMF rescaled: {of: MomentumMF, corrections: false}
      corrected:
        of: &six [BRISMF#800, SemPosMF#800, MIMF#200, MIMF#80, BRISMF#1000UM, MomentumMF]
        cumulative: true
      basic: {of: *six, corrections: false}
      BRISMF#200 with BKNB: {of: [BRISMF#200, BKNB on BRISMF#200], corrections: false}
      effects with BKNB: {of: [effects, BKNB on effects], corrections: false}
      all kinds:
        of: [BRISMF#800, SemPosMF#800, MIMF#200, MIMF#80, BRISMF#1000UM, MomentumMF, BKNB on effects, BKNB on RBM]
        corrections: false
targets:
  - <<: &rmse {qualifying_rmse: 0.0001, reason: a claim must show in the papers' last digit}
    name: Biases help (5.4.1)
    of: "random: BRISMF#0"
    gain_over: "random: RISMF#0"
  - <<: &epochs {epochs: 1, reason: a claim must show in the papers' last digit}
    name: Biases save epochs (5.4.1)
    of: "random: BRISMF#0"
    gain_over: "random: RISMF#0"
  - <<: *epochs
    name: A lower learning rate takes more epochs (5.4.2)
    of: "random: BRISMF#0"
    gain_over: "random: lower rate"
  - <<: *epochs
    name: A higher penalty takes more epochs (5.4.2)
    of: "random: BRISMF#0"
    gain_over: "random: BRISMF#40"
  - <<: *rmse
    name: More factors help (5.4.3)
    of: "random: BRISMF#200"
    gain_over: "random: BRISMF#40"
  - <<: *rmse
    name: Date order helps on a latest split (5.4.4)
    of: "latest: by date"
    gain_over: "latest: shuffled"
  - <<: *rmse
    name: Fewer users give a larger error (5.4.5)
    of: "random: BRISMF#0"
    gain_over: "few-users: BRISMF#0"
  - <<: *epochs
    name: Fewer users take more epochs (5.4.5)
    of: "random: BRISMF#0"
    gain_over: "few-users: BRISMF#0"
  - <<: *rmse
    name: Retraining the users helps (5.4.7)
    of: "random: BRISMF#250U"
    gain_over: "random: BRISMF#250"
  - <<: *rmse
    name: Retraining both sides helps (5.4.7)
    of: "random: BRISMF#250UM"
    gain_over: "random: BRISMF#250"
  - <<: *rmse
    name: Q helps (5.4.8)
    of: "random: BRISMF#800 + q"
    gain_over: "random: BRISMF#800 rescaled"
  - <<: *rmse
    name: Q helps on a latest split (5.4.8)
    of: "latest: by date + q"
    gain_over: "latest: by date rescaled"
  - <<: *rmse
    name: S1 helps (5.4.8)
    of: "random: BRISMF#800 + s1"
    gain_over: "random: BRISMF#800 rescaled"
  - <<: *rmse
    name: S2 helps (5.4.8)
    of: "random: BRISMF#800 + s2"
    gain_over: "random: BRISMF#800 rescaled"
  - <<: *rmse
    name: The corrections help SemPosMF#800 (5.4.8)
    of: "random: SemPosMF#800 + q + s1 + s2"
    gain_over: "random: SemPosMF#800 rescaled"
  - <<: *rmse
    name: The corrections help MIMF#200 (5.4.8)
    of: "random: MIMF#200 + q + s1 + s2"
    gain_over: "random: MIMF#200 rescaled"
  - <<: *rmse
    name: The corrections help MIMF#80 (5.4.8)
    of: "random: MIMF#80 + q + s1 + s2"
    gain_over: "random: MIMF#80 rescaled"
  - <<: *rmse
    name: The corrections help BRISMF#1000UM (5.4.8)
    of: "random: BRISMF#1000UM + q + s1 + s2"
    gain_over: "random: BRISMF#1000UM rescaled"
  - <<: *rmse
    name: The corrections help MomentumMF (5.4.8)
    of: "random: MomentumMF + q + s1 + s2"
    gain_over: "random: MomentumMF rescaled"
  - <<: *rmse
    name: Adding SemPosMF#800 lowers the blend (5.4.8)
    of: "random: corrected[1-2]"
    gain_over: "random: BRISMF#800 + q + s1 + s2"
  - <<: *rmse
    name: Adding MIMF#200 lowers the blend (5.4.8)
    of: "random: corrected[1-3]"
    gain_over: "random: corrected[1-2]"
  - <<: *rmse
    name: Adding MIMF#80 lowers the blend (5.4.8)
    of: "random: corrected[1-4]"
    gain_over: "random: corrected[1-3]"
  - <<: *rmse
    name: Adding BRISMF#1000UM lowers the blend (5.4.8)
    of: "random: corrected[1-5]"
    gain_over: "random: corrected[1-4]"
  - <<: *rmse
    name: Adding MomentumMF lowers the blend (5.4.8)
    of: "random: corrected"
    gain_over: "random: corrected[1-5]"
  - <<: *rmse
    name: The corrections lower the blend (5.4.8)
    of: "random: corrected"
    gain_over: "random: basic"
  - <<: *rmse
    name: "On an MF, S2 beats BKNB (5.4.9)"
    of: "random: BRISMF#200 + s2"
    gain_over: "random: BRISMF#200 with BKNB"
  - <<: *rmse
    name: "On global effects, BKNB beats S1 and S2 (5.4.9)"
    of: "random: effects with BKNB"
    gain_over: "random: effects + s1 + s2"
  - <<: *rmse
    name: "Joint weights beat correlation weights (Bell and Koren, 3.1)"
    of: "random: BKNB on effects"
    gain_over: "random: kNN on effects"
  - <<: *rmse
    name: "kNN mends a factorization (Bell and Koren, 3.1)"
    of: "random: BKNB on ALS"
    gain_over: "random: ALS"
  - <<: *rmse
    name: "kNN mends an RBM (Bell and Koren, 3.1)"
    of: "random: BKNB on RBM"
    gain_over: "random: conditional RBM"
  - <<: *rmse
    name: "Gaussian priors help (Bell and Koren, 3.2)"
    of: "random: Gaussian priors"
    gain_over: "random: ALS"
  - <<: *rmse
    name: "Adaptive user factors help (Bell and Koren, 3.2)"
    of: "random: adaptive user factors"
    gain_over: "random: ALS"
  - <<: *rmse
    name: "The binary view helps a factorization (Bell and Koren, 3.2)"
    of: "random: SVD++"
    gain_over: "random: ALS"
  - <<: *rmse
    name: "The binary view helps an RBM (Bell and Koren, 4)"
    of: "random: conditional RBM"
    gain_over: "random: RBM"
  - <<: *rmse
    name: "Other kinds of model lower a blend of MFs (Bell and Koren, 2)"
    of: "random: all kinds"
    gain_over: "random: basic"
