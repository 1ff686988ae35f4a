# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.10.
title: "Table 9: few epochs, on Netflix"
data: netflix
members:
  K40:
    model: BRISMF#800  # for its rates, the paper's highest
    factors: 40
    epochs: {grid: [1, 1.1, 2, 3, 4, 5, 6]}
    drop_epochs: 0
    early_stopping: false
blends:
  blend: {by_question: false}  # the paper's plain regression
targets:
  - <<: &unpublished
      table: Table 9
      approximate: the paper tuned a model for each row, and gives the settings of none
    of: "K40[epochs=1]"
    row: epoch 1
    column: RMSE
    fitted_probe_rmse: 0.9179
  - {<<: *unpublished, of: "K40[epochs=1.1]", row: epoch 1.1, column: RMSE, fitted_probe_rmse: 0.9147}
  - {<<: *unpublished, of: "K40[epochs=2]", row: epoch 2, column: RMSE, fitted_probe_rmse: 0.9071}
  - {<<: *unpublished, of: "K40[epochs=3]", row: epoch 3, column: RMSE, fitted_probe_rmse: 0.9057}
  - {<<: *unpublished, of: "K40[epochs=4]", row: epoch 4, column: RMSE, fitted_probe_rmse: 0.9028}
  - {<<: *unpublished, of: "K40[epochs=5]", row: epoch 5, column: RMSE, fitted_probe_rmse: 0.9008}
  - {<<: *unpublished, of: "K40[epochs=6]", row: epoch 6, column: RMSE, fitted_probe_rmse: 0.9002}
  - <<: &time
      table: Table 9
      column: seconds
      approximate: the paper's times are of a 2 GHz Pentium M and include 40 s of loading; ours are of training alone
    of: "K40[epochs=1]"
    row: epoch 1
    seconds: 120
  - {<<: *time, of: "K40[epochs=1.1]", row: epoch 1.1, seconds: 128}
  - {<<: *time, of: "K40[epochs=2]", row: epoch 2, seconds: 200}
  - {<<: *time, of: "K40[epochs=3]", row: epoch 3, seconds: 280}
  - {<<: *time, of: "K40[epochs=4]", row: epoch 4, seconds: 360}
  - {<<: *time, of: "K40[epochs=5]", row: epoch 5, seconds: 440}
  - {<<: *time, of: "K40[epochs=6]", row: epoch 6, seconds: 520}
