# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.7.
title: "Table 6: retraining user features, on Netflix"
data: netflix
members:  # the probe chooses the epochs; with one seed, U and UM start from the same first step
  BRISMF#1: &open {model: BRISMF#1, epochs: 100, retrain_epochs: 100, seed: 0}
  BRISMF#1U: {<<: *open, model: BRISMF#1U}
  BRISMF#1UM: {<<: *open, model: BRISMF#1UM}
  BRISMF#250: {<<: *open, model: BRISMF#250}
  BRISMF#250U: {<<: *open, model: BRISMF#250U}
  BRISMF#250UM: {<<: *open, model: BRISMF#250UM}
  BRISMF#1000: {<<: *open, model: BRISMF#1000}
  BRISMF#1000U: {<<: *open, model: BRISMF#1000U}
  BRISMF#1000UM: {<<: *open, model: BRISMF#1000UM}
blends:
  blend: {by_question: false}  # the paper's plain regression
targets:
  - <<: &epochs
      table: Table 6
      approximate: the best epoch turns on details that the paper leaves open, and the error is flat around it
    of: BRISMF#1
    column: epochs
    epochs: 10
  - <<: &rmse
      table: Table 6
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: BRISMF#1
    column: Probe10
    fitted_probe_rmse: 0.9056
  - {<<: *epochs, of: BRISMF#1U, column: epochs, epochs: 10}
  - {<<: *epochs, of: BRISMF#1U, column: retraining epochs, retrain_epochs: 8}
  - {<<: *rmse, of: BRISMF#1U, column: Probe10, fitted_probe_rmse: 0.9072}
  - {<<: *epochs, of: BRISMF#1UM, column: epochs, epochs: 10}
  - {<<: *epochs, of: BRISMF#1UM, column: retraining epochs, retrain_epochs: 6}
  - {<<: *rmse, of: BRISMF#1UM, column: Probe10, fitted_probe_rmse: 0.9053}
  - {<<: *epochs, of: BRISMF#250, column: epochs, epochs: 14}
  - {<<: *rmse, of: BRISMF#250, column: Probe10, fitted_probe_rmse: 0.8961}
  - {<<: *rmse, of: BRISMF#250, column: Quiz, quiz_rmse: 0.8962}
  - {<<: *epochs, of: BRISMF#250U, column: epochs, epochs: 14}
  - {<<: *epochs, of: BRISMF#250U, column: retraining epochs, retrain_epochs: 8}
  - {<<: *rmse, of: BRISMF#250U, column: Probe10, fitted_probe_rmse: 0.8953}
  - {<<: *rmse, of: BRISMF#250U, column: Quiz, quiz_rmse: 0.8954}
  - {<<: *epochs, of: BRISMF#250UM, column: epochs, epochs: 14}
  - {<<: *epochs, of: BRISMF#250UM, column: retraining epochs, retrain_epochs: 7}
  - {<<: *rmse, of: BRISMF#250UM, column: Probe10, fitted_probe_rmse: 0.8937}
  - {<<: *epochs, of: BRISMF#1000, column: epochs, epochs: 14}
  - {<<: *rmse, of: BRISMF#1000, column: Probe10, fitted_probe_rmse: 0.8938}
  - {<<: *rmse, of: BRISMF#1000, column: Quiz, quiz_rmse: 0.8939}
  - {<<: *epochs, of: BRISMF#1000U, column: epochs, epochs: 14}
  - {<<: *epochs, of: BRISMF#1000U, column: retraining epochs, retrain_epochs: 8}
  - {<<: *rmse, of: BRISMF#1000U, column: Probe10, fitted_probe_rmse: 0.8936}
  - {<<: *epochs, of: BRISMF#1000UM, column: epochs, epochs: 14}
  - {<<: *epochs, of: BRISMF#1000UM, column: retraining epochs, retrain_epochs: 8}
  - {<<: *rmse, of: BRISMF#1000UM, column: Probe10, fitted_probe_rmse: 0.8921}
  - {<<: *rmse, of: BRISMF#1000UM, column: Quiz, quiz_rmse: 0.8918}
  - <<: &improvement
      table: Table 6
      column: improvement over Cinematch, %
      tolerance: 0.42
      reason: this is the quiz's tolerance of 0.004, in per cent of Cinematch's RMSE
    of: BRISMF#250
    improvement_over_cinematch: 5.80
  - {<<: *improvement, of: BRISMF#250U, improvement_over_cinematch: 5.89}
  - {<<: *improvement, of: BRISMF#1000, improvement_over_cinematch: 6.04}
  - {<<: *improvement, of: BRISMF#1000UM, improvement_over_cinematch: 6.26}
