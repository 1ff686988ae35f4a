# What the two papers claim, as checks for any data: `ensemble reproduce claims --data ratings.csv`.
# A claim holds only if the 95% interval of its gain lies above zero. Bare section numbers are those of Takács et al.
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
  # A seed gives just one count of epochs, so these two runs have more seeds.
  few-users: {data: {user_share: 0.1}, repeats: 10}
  all-users:
    repeats: 10
    members:
      RISMF#0: {<<: *open, model: RISMF#0}
      BRISMF#0: *open
      lower rate: {<<: *open, learning_rate: 0.005}
      higher penalty: {<<: *open, penalty: 0.02}
    blends:
      blend: &plain {by_question: false}  # the papers' plain regression
  latest:
    split: {kind: latest, probe: 3, qualifying: 3}
    refit: true
    members:
      by date: {<<: *open, model: BRISMF#1, order: date, corrections: [q]}
      shuffled: {<<: *open, model: BRISMF#1, order: shuffled}
    blends:
      by date rescaled: {<<: *plain, of: by date, corrections: false}
  random:
    members:
      BRISMF#40: {<<: *open, penalty: 0.02}
      BRISMF#200: {<<: *open, penalty: 0.02, factors: 200, corrections: [s2]}
      BRISMF#250: {<<: *open, model: BRISMF#250}
      BRISMF#250U: {<<: *open, model: BRISMF#250U, retrain_epochs: 200}
      BRISMF#250UM: {<<: *open, model: BRISMF#250UM, retrain_epochs: 200}
      BRISMF#800: {model: BRISMF#800, epochs: 200, corrections: [q, s1, s2]}
      SemPosMF#800: {model: SemPosMF#800, epochs: 200, corrections: [q, s1, s2]}
      # The paper's MIMFs are BRISMFs that were tuned on Netflix, and it does not give their settings. Our members of that
      # name were tuned on MovieLens 1M for this very blend, so they would be no fair test. These two stand-ins have
      # settings that the paper found on Netflix, as the other four have: those that Table 2 ends with, and BRISMF#250's.
      stand-in#200:
        model: BRISMF#1
        factors: 200
        user_bias_learning_rate: 0.01
        penalty: 0.007
        item_bias_penalty: 0.003
        epochs: 200
        corrections: [q, s1, s2]
      stand-in#80: {model: BRISMF#250, factors: 80, epochs: 200, corrections: [q, s1, s2]}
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
      # One model, one optimiser and one seed, with and without the binary view: at a rate of 0, the implicit factors stay
      # at 0. The defaults were chosen with the binary view, so each side takes the best of the same grid on the probe.
      with the binary view: &factorization
        model: svd++
        factors: 60
        seed: 0
        learning_rate: {grid: [0.015, 0.025, 0.04]}
        penalty: {grid: [0.015, 0.027, 0.05]}
      without the binary view: {<<: *factorization, implicit_learning_rate: 0}
      RBM: rbm
      conditional RBM: conditional-rbm
      BKNB on RBM: {model: bknb, baseline: none, similarity: support, residual_of: conditional RBM}
    blends:
      # A correction must beat what the regression alone gains, so it is compared with a rescaled member.
      BRISMF#800 rescaled: {<<: *plain, of: BRISMF#800, corrections: false}
      SemPosMF#800 rescaled: {<<: *plain, of: SemPosMF#800, corrections: false}
      stand-in#200 rescaled: {<<: *plain, of: stand-in#200, corrections: false}
      stand-in#80 rescaled: {<<: *plain, of: stand-in#80, corrections: false}
      BRISMF#1000UM rescaled: {<<: *plain, of: BRISMF#1000UM, corrections: false}
      MomentumMF rescaled: {<<: *plain, of: MomentumMF, corrections: false}
      corrected:
        <<: *plain
        of: &six [BRISMF#800, SemPosMF#800, stand-in#200, stand-in#80, BRISMF#1000UM, MomentumMF]
        cumulative: true
      basic: {<<: *plain, of: *six, corrections: false}
      BRISMF#200 with BKNB: {<<: *plain, of: [BRISMF#200, BKNB on BRISMF#200], corrections: false}
      effects with BKNB: {<<: *plain, of: [effects, BKNB on effects], corrections: false}
      all kinds:
        <<: *plain
        of: [BRISMF#800, SemPosMF#800, stand-in#200, stand-in#80, BRISMF#1000UM, MomentumMF, BKNB on effects, BKNB on RBM]
        corrections: false
claims:
  - name: Biases help (5.4.1)
    of: "all-users: BRISMF#0"
    gain_over: "all-users: RISMF#0"
  - name: Biases save epochs (5.4.1)
    of: "all-users: BRISMF#0"
    gain_over: "all-users: RISMF#0"
    metric: epochs
  - name: A lower learning rate takes more epochs (5.4.2)
    of: "all-users: BRISMF#0"
    gain_over: "all-users: lower rate"
    metric: epochs
  - name: A higher penalty takes more epochs (5.4.2)
    of: "all-users: BRISMF#0"
    gain_over: "all-users: higher penalty"
    metric: epochs
  - name: More factors help (5.4.3)
    of: "random: BRISMF#200"
    gain_over: "random: BRISMF#40"
  - name: Date order helps on a latest split (5.4.4)
    of: "latest: by date"
    gain_over: "latest: shuffled"
  - name: Fewer users give a larger error (5.4.5)
    of: "all-users: BRISMF#0"
    gain_over: "few-users: BRISMF#0"
  - name: Fewer users take more epochs (5.4.5)
    of: "all-users: BRISMF#0"
    gain_over: "few-users: BRISMF#0"
    metric: epochs
  - name: Retraining the users helps (5.4.7)
    of: "random: BRISMF#250U"
    gain_over: "random: BRISMF#250"
  - name: Retraining both sides helps (5.4.7)
    of: "random: BRISMF#250UM"
    gain_over: "random: BRISMF#250"
  - name: Q helps (5.4.8)
    of: "random: BRISMF#800 + q"
    gain_over: "random: BRISMF#800 rescaled"
  - name: Q helps on a latest split (5.4.8)
    of: "latest: by date + q"
    gain_over: "latest: by date rescaled"
  - name: S1 helps (5.4.8)
    of: "random: BRISMF#800 + s1"
    gain_over: "random: BRISMF#800 rescaled"
  - name: S2 helps (5.4.8)
    of: "random: BRISMF#800 + s2"
    gain_over: "random: BRISMF#800 rescaled"
  - name: The corrections help SemPosMF#800 (5.4.8)
    of: "random: SemPosMF#800 + q + s1 + s2"
    gain_over: "random: SemPosMF#800 rescaled"
  - name: The corrections help a stand-in for MIMF#200 (5.4.8)
    of: "random: stand-in#200 + q + s1 + s2"
    gain_over: "random: stand-in#200 rescaled"
  - name: The corrections help a stand-in for MIMF#80 (5.4.8)
    of: "random: stand-in#80 + q + s1 + s2"
    gain_over: "random: stand-in#80 rescaled"
  - name: The corrections help BRISMF#1000UM (5.4.8)
    of: "random: BRISMF#1000UM + q + s1 + s2"
    gain_over: "random: BRISMF#1000UM rescaled"
  - name: The corrections help MomentumMF (5.4.8)
    of: "random: MomentumMF + q + s1 + s2"
    gain_over: "random: MomentumMF rescaled"
  - name: Adding SemPosMF#800 lowers the blend (5.4.8)
    of: "random: corrected[1-2]"
    gain_over: "random: BRISMF#800 + q + s1 + s2"
  - name: Adding a stand-in for MIMF#200 lowers the blend (5.4.8)
    of: "random: corrected[1-3]"
    gain_over: "random: corrected[1-2]"
  - name: Adding a stand-in for MIMF#80 lowers the blend (5.4.8)
    of: "random: corrected[1-4]"
    gain_over: "random: corrected[1-3]"
  - name: Adding BRISMF#1000UM lowers the blend (5.4.8)
    of: "random: corrected[1-5]"
    gain_over: "random: corrected[1-4]"
  - name: Adding MomentumMF lowers the blend (5.4.8)
    of: "random: corrected"
    gain_over: "random: corrected[1-5]"
  - name: The corrections lower the blend (5.4.8)
    of: "random: corrected"
    gain_over: "random: basic"
  - name: On an MF, S2 beats BKNB (5.4.9)
    of: "random: BRISMF#200 + s2"
    gain_over: "random: BRISMF#200 with BKNB"
  - name: On global effects, BKNB beats S1 and S2 (5.4.9)
    of: "random: effects with BKNB"
    gain_over: "random: effects + s1 + s2"
  - name: Joint weights beat correlation weights (Bell and Koren, 3.1)
    of: "random: BKNB on effects"
    gain_over: "random: kNN on effects"
  - name: kNN mends a factorization (Bell and Koren, 3.1)
    of: "random: BKNB on ALS"
    gain_over: "random: ALS"
  - name: kNN mends an RBM (Bell and Koren, 3.1)
    of: "random: BKNB on RBM"
    gain_over: "random: conditional RBM"
  - name: Gaussian priors help (Bell and Koren, 3.2)
    of: "random: Gaussian priors"
    gain_over: "random: ALS"
  - name: Adaptive user factors help (Bell and Koren, 3.2)
    of: "random: adaptive user factors"
    gain_over: "random: ALS"
  - name: The binary view helps a factorization (Bell and Koren, 3.2)
    of: "random: with the binary view"
    gain_over: "random: without the binary view"
  - name: The binary view helps an RBM (Bell and Koren, 4)
    of: "random: conditional RBM"
    gain_over: "random: RBM"
  - name: Other kinds of model lower a blend of MFs (Bell and Koren, 2)
    of: "random: all kinds"
    gain_over: "random: basic"
