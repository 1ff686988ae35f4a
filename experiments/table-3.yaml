# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.3. docs/reproducing.md has the readings.
title: "Table 3: BRISMF on MovieLens 1M"
data: movielens-1m
split: {kind: random, probe: 0.1}  # the paper's test set, on which it also tunes
repeats: 5
members:
  constant: constant
  item average: item-average
  item neighbor: item-knn
  BRISMF#5: &brismf
    model: brismf
    factors: 5
    learning_rate: 0.01
    penalty: 0.02
    offset: 0
    order: shuffled
    epochs: 100  # at most
    patience: 2  # as in Algorithm 1
    corrections: {s2: 5}
  BRISMF#10: {<<: *brismf, factors: 10}
  BRISMF#20: {<<: *brismf, factors: 20}
  BRISMF#50: {<<: *brismf, factors: 50}
  BRISMF#100: {<<: *brismf, factors: 100}
  BRISMF#200: {<<: *brismf, factors: 200}
  BRISMF#500: {<<: *brismf, factors: 500}
blends:
  blend: {by_question: false}  # the paper's plain regression
targets:
  - <<: &baseline
      table: Table 3
      tolerance: 0.003
      reason: the paper's own split is lost, and one split's sampling error is about 0.002
      both_ways: true
    of: constant
    column: RMSE
    fitted_probe_rmse: 1.1179
  - {<<: *baseline, of: constant, column: MAE, fitted_probe_mae: 0.9348}
  - {<<: *baseline, of: item average, column: RMSE, fitted_probe_rmse: 0.9793}
  - {<<: *baseline, of: item average, column: MAE, fitted_probe_mae: 0.7829}
  - <<: &neighbor
      <<: *baseline
      both_ways: false
      reading: the paper's item neighbor is not defined there, so ours is item-knn with its defaults
    of: item neighbor
    column: RMSE
    fitted_probe_rmse: 0.8521
  - {<<: *neighbor, of: item neighbor, column: MAE, fitted_probe_mae: 0.6641}
  - <<: &epochs
      table: Table 3
      column: epochs
      approximate: the best epoch turns on details that the paper leaves open, and the error is flat around it
    of: BRISMF#5
    epochs: 35
  - <<: &cell
      <<: *neighbor
      reading: >-
        both figures of a BRISMF row come from one set of predictions: the member's own output or, with S2, the paper's
        least-squares regression. Users are visited in a shuffled order. The readings were chosen by comparing their
        results with the published cells
    of: BRISMF#5
    column: RMSE
    fitted_probe_rmse: 0.8555
  - {<<: *cell, of: BRISMF#5 + s2, row: BRISMF#5, column: RMSE with S2, fitted_probe_rmse: 0.8537}
  - <<: &differing  # each `recorded` is our figure plus 0.0003, for other processors
      <<: *cell
      differs: where BRISMF's RMSE agrees with the paper's, the MAE of the same predictions is higher in every reading tried
    of: BRISMF#5
    column: MAE
    fitted_probe_mae: 0.6684
    recorded: 0.6729
  - {<<: *cell, of: BRISMF#5 + s2, row: BRISMF#5, column: MAE with S2, fitted_probe_mae: 0.6667}
  - {<<: *epochs, of: BRISMF#10, epochs: 27}
  - {<<: *cell, of: BRISMF#10, column: RMSE, fitted_probe_rmse: 0.8471}
  - {<<: *cell, of: BRISMF#10 + s2, row: BRISMF#10, column: RMSE with S2, fitted_probe_rmse: 0.8426}
  - {<<: *differing, of: BRISMF#10, column: MAE, fitted_probe_mae: 0.6608, recorded: 0.6647}
  - {<<: *cell, of: BRISMF#10 + s2, row: BRISMF#10, column: MAE with S2, fitted_probe_mae: 0.6563}
  - {<<: *epochs, of: BRISMF#20, epochs: 24}
  - {<<: *cell, of: BRISMF#20, column: RMSE, fitted_probe_rmse: 0.8435}
  - {<<: *cell, of: BRISMF#20 + s2, row: BRISMF#20, column: RMSE with S2, fitted_probe_rmse: 0.8363}
  - {<<: *differing, of: BRISMF#20, column: MAE, fitted_probe_mae: 0.6582, recorded: 0.6619}
  - {<<: *cell, of: BRISMF#20 + s2, row: BRISMF#20, column: MAE with S2, fitted_probe_mae: 0.6507}
  - {<<: *epochs, of: BRISMF#50, epochs: 23}
  - {<<: *cell, of: BRISMF#50, column: RMSE, fitted_probe_rmse: 0.8396}
  - {<<: *cell, of: BRISMF#50 + s2, row: BRISMF#50, column: RMSE with S2, fitted_probe_rmse: 0.8319}
  - {<<: *differing, of: BRISMF#50, column: MAE, fitted_probe_mae: 0.6544, recorded: 0.6595}
  - {<<: *differing, of: BRISMF#50 + s2, row: BRISMF#50, column: MAE with S2, fitted_probe_mae: 0.6461, recorded: 0.6503}
  - {<<: *epochs, of: BRISMF#100, epochs: 24}
  - {<<: *cell, of: BRISMF#100, column: RMSE, fitted_probe_rmse: 0.8378}
  - {<<: *cell, of: BRISMF#100 + s2, row: BRISMF#100, column: RMSE with S2, fitted_probe_rmse: 0.8299}
  - {<<: *differing, of: BRISMF#100, column: MAE, fitted_probe_mae: 0.6531, recorded: 0.6576}
  - {<<: *differing, of: BRISMF#100 + s2, row: BRISMF#100, column: MAE with S2, fitted_probe_mae: 0.6444, recorded: 0.6480}
  - {<<: *epochs, of: BRISMF#200, epochs: 21}
  - {<<: *cell, of: BRISMF#200, column: RMSE, fitted_probe_rmse: 0.8365}
  - {<<: *cell, of: BRISMF#200 + s2, row: BRISMF#200, column: RMSE with S2, fitted_probe_rmse: 0.8285}
  - {<<: *differing, of: BRISMF#200, column: MAE, fitted_probe_mae: 0.6519, recorded: 0.6567}
  - {<<: *differing, of: BRISMF#200 + s2, row: BRISMF#200, column: MAE with S2, fitted_probe_mae: 0.6430, recorded: 0.6471}
  - {<<: *epochs, of: BRISMF#500, epochs: 20}
  - {<<: *cell, of: BRISMF#500, column: RMSE, fitted_probe_rmse: 0.8353}
  - {<<: *cell, of: BRISMF#500 + s2, row: BRISMF#500, column: RMSE with S2, fitted_probe_rmse: 0.8275}
  - {<<: *differing, of: BRISMF#500, column: MAE, fitted_probe_mae: 0.6508, recorded: 0.6553}
  - {<<: *differing, of: BRISMF#500 + s2, row: BRISMF#500, column: MAE with S2, fitted_probe_mae: 0.6424, recorded: 0.6460}
