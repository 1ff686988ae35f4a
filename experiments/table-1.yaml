# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.2.
title: "Table 1: BRISMF's learning rate and penalty, on Netflix"
data: netflix
members:
  K40:
    model: BRISMF#0
    learning_rate: {grid: [0.005, 0.007, 0.01, 0.015, 0.02]}
    penalty: {grid: [0.005, 0.007, 0.01, 0.015, 0.02]}
    epochs: 100  # at most
blends:
  blend: {by_question: false}  # the paper's plain regression
targets:
  - <<: &rmse
      table: Table 1
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: "K40[learning_rate=0.005,penalty=0.005]"
    row: η 0.005
    column: λ 0.005
    fitted_probe_rmse: 0.9061
  - {<<: *rmse, of: "K40[learning_rate=0.005,penalty=0.007]", row: η 0.005, column: λ 0.007, fitted_probe_rmse: 0.9079}
  - {<<: *rmse, of: "K40[learning_rate=0.005,penalty=0.01]", row: η 0.005, column: λ 0.01, fitted_probe_rmse: 0.9117}
  - {<<: *rmse, of: "K40[learning_rate=0.005,penalty=0.015]", row: η 0.005, column: λ 0.015, fitted_probe_rmse: 0.9168}
  - {<<: *rmse, of: "K40[learning_rate=0.005,penalty=0.02]", row: η 0.005, column: λ 0.02, fitted_probe_rmse: 0.9168}
  - {<<: *rmse, of: "K40[learning_rate=0.007,penalty=0.005]", row: η 0.007, column: λ 0.005, fitted_probe_rmse: 0.9056}
  - {<<: *rmse, of: "K40[learning_rate=0.007,penalty=0.007]", row: η 0.007, column: λ 0.007, fitted_probe_rmse: 0.9074}
  - {<<: *rmse, of: "K40[learning_rate=0.007,penalty=0.01]", row: η 0.007, column: λ 0.01, fitted_probe_rmse: 0.9112}
  - {<<: *rmse, of: "K40[learning_rate=0.007,penalty=0.015]", row: η 0.007, column: λ 0.015, fitted_probe_rmse: 0.9168}
  - {<<: *rmse, of: "K40[learning_rate=0.007,penalty=0.02]", row: η 0.007, column: λ 0.02, fitted_probe_rmse: 0.9169}
  - {<<: *rmse, of: "K40[learning_rate=0.01,penalty=0.005]", row: η 0.01, column: λ 0.005, fitted_probe_rmse: 0.9064}
  - {<<: *rmse, of: "K40[learning_rate=0.01,penalty=0.007]", row: η 0.01, column: λ 0.007, fitted_probe_rmse: 0.9077}
  - {<<: *rmse, of: "K40[learning_rate=0.01,penalty=0.01]", row: η 0.01, column: λ 0.01, fitted_probe_rmse: 0.9113}
  - {<<: *rmse, of: "K40[learning_rate=0.01,penalty=0.015]", row: η 0.01, column: λ 0.015, fitted_probe_rmse: 0.9174}
  - {<<: *rmse, of: "K40[learning_rate=0.01,penalty=0.02]", row: η 0.01, column: λ 0.02, fitted_probe_rmse: 0.9186}
  - {<<: *rmse, of: "K40[learning_rate=0.015,penalty=0.005]", row: η 0.015, column: λ 0.005, fitted_probe_rmse: 0.9099}
  - {<<: *rmse, of: "K40[learning_rate=0.015,penalty=0.007]", row: η 0.015, column: λ 0.007, fitted_probe_rmse: 0.9111}
  - {<<: *rmse, of: "K40[learning_rate=0.015,penalty=0.01]", row: η 0.015, column: λ 0.01, fitted_probe_rmse: 0.9152}
  - {<<: *rmse, of: "K40[learning_rate=0.015,penalty=0.015]", row: η 0.015, column: λ 0.015, fitted_probe_rmse: 0.9257}
  - {<<: *rmse, of: "K40[learning_rate=0.015,penalty=0.02]", row: η 0.015, column: λ 0.02, fitted_probe_rmse: 0.9390}
  - {<<: *rmse, of: "K40[learning_rate=0.02,penalty=0.005]", row: η 0.02, column: λ 0.005, fitted_probe_rmse: 0.9166}
  - {<<: *rmse, of: "K40[learning_rate=0.02,penalty=0.007]", row: η 0.02, column: λ 0.007, fitted_probe_rmse: 0.9175}
  - {<<: *rmse, of: "K40[learning_rate=0.02,penalty=0.01]", row: η 0.02, column: λ 0.01, fitted_probe_rmse: 0.9217}
  - {<<: *rmse, of: "K40[learning_rate=0.02,penalty=0.015]", row: η 0.02, column: λ 0.015, fitted_probe_rmse: 0.9314}
  - {<<: *rmse, of: "K40[learning_rate=0.02,penalty=0.02]", row: η 0.02, column: λ 0.02, fitted_probe_rmse: 0.9431}
  - <<: &epochs
      table: Table 1's epochs
      approximate: the best epoch turns on details that the paper leaves open, and the error is flat around it
    of: "K40[learning_rate=0.005,penalty=0.005]"
    row: η 0.005
    column: λ 0.005
    epochs: 13
  - {<<: *epochs, of: "K40[learning_rate=0.005,penalty=0.007]", row: η 0.005, column: λ 0.007, epochs: 15}
  - {<<: *epochs, of: "K40[learning_rate=0.005,penalty=0.01]", row: η 0.005, column: λ 0.01, epochs: 19}
  - {<<: *epochs, of: "K40[learning_rate=0.005,penalty=0.015]", row: η 0.005, column: λ 0.015, epochs: 28}
  - {<<: *epochs, of: "K40[learning_rate=0.005,penalty=0.02]", row: η 0.005, column: λ 0.02, epochs: 44}
  - {<<: *epochs, of: "K40[learning_rate=0.007,penalty=0.005]", row: η 0.007, column: λ 0.005, epochs: 10}
  - {<<: *epochs, of: "K40[learning_rate=0.007,penalty=0.007]", row: η 0.007, column: λ 0.007, epochs: 11}
  - {<<: *epochs, of: "K40[learning_rate=0.007,penalty=0.01]", row: η 0.007, column: λ 0.01, epochs: 13}
  - {<<: *epochs, of: "K40[learning_rate=0.007,penalty=0.015]", row: η 0.007, column: λ 0.015, epochs: 19}
  - {<<: *epochs, of: "K40[learning_rate=0.007,penalty=0.02]", row: η 0.007, column: λ 0.02, epochs: 31}
  - {<<: *epochs, of: "K40[learning_rate=0.01,penalty=0.005]", row: η 0.01, column: λ 0.005, epochs: 7}
  - {<<: *epochs, of: "K40[learning_rate=0.01,penalty=0.007]", row: η 0.01, column: λ 0.007, epochs: 8}
  - {<<: *epochs, of: "K40[learning_rate=0.01,penalty=0.01]", row: η 0.01, column: λ 0.01, epochs: 10}
  - {<<: *epochs, of: "K40[learning_rate=0.01,penalty=0.015]", row: η 0.01, column: λ 0.015, epochs: 13}
  - {<<: *epochs, of: "K40[learning_rate=0.01,penalty=0.02]", row: η 0.01, column: λ 0.02, epochs: 21}
  - {<<: *epochs, of: "K40[learning_rate=0.015,penalty=0.005]", row: η 0.015, column: λ 0.005, epochs: 5}
  - {<<: *epochs, of: "K40[learning_rate=0.015,penalty=0.007]", row: η 0.015, column: λ 0.007, epochs: 6}
  - {<<: *epochs, of: "K40[learning_rate=0.015,penalty=0.01]", row: η 0.015, column: λ 0.01, epochs: 6}
  - {<<: *epochs, of: "K40[learning_rate=0.015,penalty=0.015]", row: η 0.015, column: λ 0.015, epochs: 7}
  - {<<: *epochs, of: "K40[learning_rate=0.015,penalty=0.02]", row: η 0.015, column: λ 0.02, epochs: 7}
  - {<<: *epochs, of: "K40[learning_rate=0.02,penalty=0.005]", row: η 0.02, column: λ 0.005, epochs: 4}
  - {<<: *epochs, of: "K40[learning_rate=0.02,penalty=0.007]", row: η 0.02, column: λ 0.007, epochs: 4}
  - {<<: *epochs, of: "K40[learning_rate=0.02,penalty=0.01]", row: η 0.02, column: λ 0.01, epochs: 4}
  - {<<: *epochs, of: "K40[learning_rate=0.02,penalty=0.015]", row: η 0.02, column: λ 0.015, epochs: 4}
  - {<<: *epochs, of: "K40[learning_rate=0.02,penalty=0.02]", row: η 0.02, column: λ 0.02, epochs: 3}
