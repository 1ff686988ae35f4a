# Bell and Koren, Lessons from the Netflix Prize Challenge, SIGKDD Explorations 9(2), 2007. Its "test set" is the quiz.
title: "Bell and Koren's figures, on Netflix"
procedure: runs
experiment:
  data: {name: netflix, probe: all}
  members:
    effects: {model: global-effects, effects: 10}
    correlation weights: {model: item-knn, baseline: none, residual_of: effects, power: 1, damping: 0}
    joint weights: {model: bknb, baseline: none, residual_of: effects}
  blends:
    blend: {by_question: false}  # the paper's plain regression
runs:
  probe: {}
  quiz:
    refit: true
    members:
      basic factors: {model: als, factors: 60, penalty: 0.05, ridge: 0}
      kNN on factors: {model: bknb, baseline: none, similarity: support, residual_of: basic factors}
      RBM: conditional-rbm
      kNN on an RBM: {model: bknb, baseline: none, similarity: support, residual_of: RBM}
      Gaussian priors: {model: gaussian-em, factors: 60}
      adaptive user factors: {model: neighbourhood-als, factors: 60}
      binary view: {model: svd++, factors: 60}
      NSVD: nsvd1
      kNN on NSVD: {model: bknb, baseline: none, similarity: support, residual_of: NSVD}
      effects: {model: global-effects, effects: 10}
      adaptive user factors on effects: {model: neighbourhood-als, factors: 60, residual_of: effects}
    blends:
      # Section 4 names what the three sets hold between them: kNN, the removal of global effects, neighbourhood-aware
      # factorization and latent factors with the binary view. It does not say which set holds what.
      three sets: {of: [kNN on NSVD, kNN on an RBM, adaptive user factors on effects], by_question: false}
      all sets: {by_question: false}
targets:
  - <<: &unpublished
      table: Bell and Koren
      approximate: the article does not give the settings
    of: "probe: correlation weights"
    row: correlation weights
    column: probe
    fitted_probe_rmse: 0.94
  - {<<: *unpublished, of: "probe: joint weights", row: joint weights, column: probe, fitted_probe_rmse: 0.92}
  - <<: &rmse
      table: Bell and Koren
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: "quiz: basic factors"
    row: basic factors
    column: Quiz
    quiz_rmse: 0.908
  - {<<: *unpublished, of: "quiz: kNN on factors", row: kNN on factors, column: Quiz, quiz_rmse: 0.898}
  - {<<: *unpublished, of: "quiz: kNN on an RBM", row: kNN on an RBM, column: Quiz, quiz_rmse: 0.889}
  - {<<: *unpublished, of: "quiz: Gaussian priors", row: Gaussian priors, column: Quiz, quiz_rmse: 0.899}
  - {<<: *unpublished, of: "quiz: adaptive user factors", row: adaptive user factors, column: Quiz, quiz_rmse: 0.897}
  - {<<: *unpublished, of: "quiz: binary view", row: binary view, column: Quiz, quiz_rmse: 0.897}
  - <<: &improvement
      <<: *unpublished
      column: improvement over Cinematch, %
    of: "quiz: three sets"
    row: three sets
    improvement_over_cinematch: 7.58
  - {<<: *improvement, of: "quiz: kNN on an RBM", row: kNN on an RBM, improvement_over_cinematch: 6.57}
  - <<: *improvement
    approximate: the article does not name its best pure latent factor model, so our conditional RBM stands in
    of: "quiz: RBM"
    row: a latent factor model alone
    improvement_over_cinematch: 5.10
  - <<: *improvement
    approximate: the winning entry blended many more sets of predictions than the eleven here
    of: "quiz: all sets"
    row: the winning entry
    improvement_over_cinematch: 8.43
