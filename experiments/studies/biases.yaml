# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.1.
title: "Section 5.4.1: biases, on Netflix"
data: netflix
members:
  RISMF#0: {model: RISMF#0, epochs: 100}
  BRISMF#0: {model: BRISMF#0, epochs: 100}
blends:
  blend: {by_question: false}  # the paper's plain regression
targets:
  - <<: &rmse
      table: Section 5.4.1
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: RISMF#0
    column: RMSE
    fitted_probe_rmse: 0.9214
  - <<: &epochs
      table: Section 5.4.1
      approximate: the best epoch turns on details that the paper leaves open, and the error is flat around it
    of: RISMF#0
    column: epochs
    epochs: 13
  - {<<: *rmse, of: BRISMF#0, column: RMSE, fitted_probe_rmse: 0.9113}
  - {<<: *epochs, of: BRISMF#0, column: epochs, epochs: 10}
  - <<: &gain
      table: Section 5.4.1
      tolerance: 0.001
      reason: the probe's sampling error cancels in a gain
    of: BRISMF#0
    gain_over: RISMF#0
    column: gain
    fitted_probe_rmse: 0.0101
