# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.6. The epochs, 12 and 2 more at a hundredth of the rates, are settings.
title: "Table 5: positive and semipositive MF, on Netflix"
data: netflix
members:
  SemPosMF#800: {model: SemPosMF#800, early_stopping: false}
  PosMF#400: {model: PosMF#400, early_stopping: false}
  PosMF#100: {model: PosMF#100, early_stopping: false}
blends:
  blend: {by_question: false}  # the paper's plain regression
targets:
  - <<: &rmse
      table: Table 5
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: SemPosMF#800
    column: RMSE
    fitted_probe_rmse: 0.8950
  - {<<: *rmse, of: PosMF#400, column: RMSE, fitted_probe_rmse: 0.9036}
  - {<<: *rmse, of: PosMF#100, column: RMSE, fitted_probe_rmse: 0.9078}
