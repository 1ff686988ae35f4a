# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.4.
title: "Section 5.4.4: the order of examples, on Netflix"
data: netflix
members:
  by date: {model: BRISMF#1, order: date, epochs: 100, seed: 0}
  shuffled: {model: BRISMF#1, order: shuffled, epochs: 100, seed: 0}
blends:
  blend: {by_question: false}  # the paper's plain regression
targets:
  - <<: &rmse
      table: Section 5.4.4
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: by date
    column: RMSE
    fitted_probe_rmse: 0.9056
  - {<<: *rmse, of: shuffled, column: RMSE, fitted_probe_rmse: 0.9104}
  - <<: &gain
      table: Section 5.4.4
      tolerance: 0.001
      reason: the probe's sampling error cancels in a gain
    of: by date
    gain_over: shuffled
    column: gain
    fitted_probe_rmse: 0.0048
