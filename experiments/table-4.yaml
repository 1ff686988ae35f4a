# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.3. docs/reproducing.md has the readings.
title: "Table 4: BRISMF on Jester"
data: jester
split: {kind: random, probe: 0.1}  # the paper's test set, on which it also tunes
repeats: 5
members:
  constant: constant
  item average: item-average
  item neighbor: item-knn
  BRISMF#5: &brismf
    model: brismf
    factors: 5
    learning_rate: 0.002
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
blends:  # one column through the regression: an intercept and a slope
  BRISMF#5 rescaled: {of: BRISMF#5, corrections: false}
  BRISMF#10 rescaled: {of: BRISMF#10, corrections: false}
  BRISMF#20 rescaled: {of: BRISMF#20, corrections: false}
  BRISMF#50 rescaled: {of: BRISMF#50, corrections: false}
  BRISMF#100 rescaled: {of: BRISMF#100, corrections: false}
targets:
  - <<: &baseline
      table: Table 4
      tolerance: 0.02
      reason: the paper's own split is lost; this is Table 3's tolerance for a scale five times as wide, rounded up
      both_ways: true
    of: constant
    column: RMSE
    fitted_probe_rmse: 5.2976
  - {<<: *baseline, of: constant, column: MAE, fitted_probe_mae: 4.4372}
  - {<<: *baseline, of: item average, column: RMSE, fitted_probe_rmse: 5.0527}
  - {<<: *baseline, of: item average, column: MAE, fitted_probe_mae: 4.1827}
  - <<: &cell
      table: Table 4
      tolerance: 0.02
      reason: the paper's own split is lost; this is Table 3's tolerance for a scale five times as wide, rounded up
    of: item neighbor
    column: RMSE
    fitted_probe_rmse: 4.1123
  - {<<: *cell, of: item neighbor, column: MAE, fitted_probe_mae: 3.1616}
  - <<: &epochs
      table: Table 4
      column: epochs
      approximate: the best epoch turns on details that the paper leaves open, and the error is flat around it
    of: BRISMF#5
    epochs: 7
  - {<<: *cell, of: BRISMF#5 rescaled, row: BRISMF#5, column: RMSE, fitted_probe_rmse: 4.2080}
  - {<<: *cell, of: BRISMF#5 + s2, row: BRISMF#5, column: RMSE with S2, fitted_probe_rmse: 4.1902}
  - {<<: *cell, of: BRISMF#5 rescaled, row: BRISMF#5, column: MAE, fitted_probe_least_mae: 3.2608}
  - {<<: *cell, of: BRISMF#5 + s2, row: BRISMF#5, column: MAE with S2, fitted_probe_least_mae: 3.2352}
  - {<<: *epochs, of: BRISMF#10, epochs: 8}
  - {<<: *cell, of: BRISMF#10 rescaled, row: BRISMF#10, column: RMSE, fitted_probe_rmse: 4.1707}
  - {<<: *cell, of: BRISMF#10 + s2, row: BRISMF#10, column: RMSE with S2, fitted_probe_rmse: 4.1575}
  - {<<: *cell, of: BRISMF#10 rescaled, row: BRISMF#10, column: MAE, fitted_probe_least_mae: 3.2201}
  - {<<: *cell, of: BRISMF#10 + s2, row: BRISMF#10, column: MAE with S2, fitted_probe_least_mae: 3.1967}
  - {<<: *epochs, of: BRISMF#20, epochs: 7}
  - {<<: *cell, of: BRISMF#20 rescaled, row: BRISMF#20, column: RMSE, fitted_probe_rmse: 4.1565}
  - {<<: *cell, of: BRISMF#20 + s2, row: BRISMF#20, column: RMSE with S2, fitted_probe_rmse: 4.1405}
  - {<<: *cell, of: BRISMF#20 rescaled, row: BRISMF#20, column: MAE, fitted_probe_least_mae: 3.2095}
  - {<<: *cell, of: BRISMF#20 + s2, row: BRISMF#20, column: MAE with S2, fitted_probe_least_mae: 3.1820}
  - {<<: *epochs, of: BRISMF#50, epochs: 8}
  - {<<: *cell, of: BRISMF#50 rescaled, row: BRISMF#50, column: RMSE, fitted_probe_rmse: 4.1399}
  - {<<: *cell, of: BRISMF#50 + s2, row: BRISMF#50, column: RMSE with S2, fitted_probe_rmse: 4.1265}
  - {<<: *cell, of: BRISMF#50 rescaled, row: BRISMF#50, column: MAE, fitted_probe_least_mae: 3.1876}
  - {<<: *cell, of: BRISMF#50 + s2, row: BRISMF#50, column: MAE with S2, fitted_probe_least_mae: 3.1616}
  - {<<: *epochs, of: BRISMF#100, epochs: 7}
  - {<<: *cell, of: BRISMF#100 rescaled, row: BRISMF#100, column: RMSE, fitted_probe_rmse: 4.1395}
  - {<<: *cell, of: BRISMF#100 + s2, row: BRISMF#100, column: RMSE with S2, fitted_probe_rmse: 4.1229}
  - {<<: *cell, of: BRISMF#100 rescaled, row: BRISMF#100, column: MAE, fitted_probe_least_mae: 3.1909}
  - {<<: *cell, of: BRISMF#100 + s2, row: BRISMF#100, column: MAE with S2, fitted_probe_least_mae: 3.1606}
