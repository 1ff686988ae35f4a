# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.2. The paper's decisions, in this order:
# 0.007, 0.007, 0.01, 0.007, 0.007, 0.007, 0.007, 0.003. Each of our steps starts from our own.
title: "Table 2: Algorithm 3 step by step, on Netflix"
procedure: tuning-steps
experiment:
  data: netflix
  members:
    BRISMF#1: {model: BRISMF#1, epochs: 100}
  tune:
    values:
      user_learning_rate: [0.005, 0.007, 0.01]
      item_learning_rate: [0.005, 0.007, 0.01]
      user_bias_learning_rate: [0.005, 0.007, 0.01]
      item_bias_learning_rate: [0.005, 0.007, 0.01]
      user_penalty: [0.003, 0.005, 0.007]
      item_penalty: [0.003, 0.005, 0.007]
      user_bias_penalty: [0.003, 0.005, 0.007]
      item_bias_penalty: [0.003, 0.005, 0.007]
targets:
  - <<: &rmse
      table: Table 2
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: user_learning_rate=0.005
    row: user_learning_rate
    column: "0.005"
    fitted_probe_rmse: 0.9057
  - {<<: *rmse, of: user_learning_rate=0.007, row: user_learning_rate, column: "0.007", fitted_probe_rmse: 0.9056}
  - {<<: *rmse, of: user_learning_rate=0.01, row: user_learning_rate, column: "0.01", fitted_probe_rmse: 0.9058}
  - {<<: *rmse, of: item_learning_rate=0.005, row: item_learning_rate, column: "0.005", fitted_probe_rmse: 0.9057}
  - {<<: *rmse, of: item_learning_rate=0.007, row: item_learning_rate, column: "0.007", fitted_probe_rmse: 0.9056}
  - {<<: *rmse, of: item_learning_rate=0.01, row: item_learning_rate, column: "0.01", fitted_probe_rmse: 0.9061}
  - {<<: *rmse, of: user_bias_learning_rate=0.005, row: user_bias_learning_rate, column: "0.005", fitted_probe_rmse: 0.9059}
  - {<<: *rmse, of: user_bias_learning_rate=0.007, row: user_bias_learning_rate, column: "0.007", fitted_probe_rmse: 0.9056}
  - {<<: *rmse, of: user_bias_learning_rate=0.01, row: user_bias_learning_rate, column: "0.01", fitted_probe_rmse: 0.9052}
  - {<<: *rmse, of: item_bias_learning_rate=0.005, row: item_bias_learning_rate, column: "0.005", fitted_probe_rmse: 0.9053}
  - {<<: *rmse, of: item_bias_learning_rate=0.007, row: item_bias_learning_rate, column: "0.007", fitted_probe_rmse: 0.9052}
  - {<<: *rmse, of: item_bias_learning_rate=0.01, row: item_bias_learning_rate, column: "0.01", fitted_probe_rmse: 0.9056}
  - {<<: *rmse, of: user_penalty=0.003, row: user_penalty, column: "0.003", fitted_probe_rmse: 0.9053}
  - {<<: *rmse, of: user_penalty=0.005, row: user_penalty, column: "0.005", fitted_probe_rmse: 0.9052}
  - {<<: *rmse, of: user_penalty=0.007, row: user_penalty, column: "0.007", fitted_probe_rmse: 0.9051}
  - {<<: *rmse, of: item_penalty=0.003, row: item_penalty, column: "0.003", fitted_probe_rmse: 0.9057}
  - {<<: *rmse, of: item_penalty=0.005, row: item_penalty, column: "0.005", fitted_probe_rmse: 0.9051}
  - {<<: *rmse, of: item_penalty=0.007, row: item_penalty, column: "0.007", fitted_probe_rmse: 0.9050}
  - {<<: *rmse, of: user_bias_penalty=0.003, row: user_bias_penalty, column: "0.003", fitted_probe_rmse: 0.9053}
  - {<<: *rmse, of: user_bias_penalty=0.005, row: user_bias_penalty, column: "0.005", fitted_probe_rmse: 0.9050}
  - {<<: *rmse, of: user_bias_penalty=0.007, row: user_bias_penalty, column: "0.007", fitted_probe_rmse: 0.9047}
  - {<<: *rmse, of: item_bias_penalty=0.003, row: item_bias_penalty, column: "0.003", fitted_probe_rmse: 0.9036}
  - {<<: *rmse, of: item_bias_penalty=0.005, row: item_bias_penalty, column: "0.005", fitted_probe_rmse: 0.9047}
  - {<<: *rmse, of: item_bias_penalty=0.007, row: item_bias_penalty, column: "0.007", fitted_probe_rmse: 0.9066}
  - {<<: *rmse, of: tuned, column: RMSE, fitted_probe_rmse: 0.9036}
  - <<: &gain
      table: Table 2
      tolerance: 0.001
      reason: the probe's sampling error cancels in a gain
    of: tuned
    gain_over: user_learning_rate=0.007
    column: gain over BRISMF#1
    fitted_probe_rmse: 0.0020
