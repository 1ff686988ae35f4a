# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.8: six members, 24 columns, no refit.
title: "Table 7: corrections and blends, on Netflix"
data: netflix
members:  # with the paper's epochs and alphas; the MIMFs, whose settings are ours, get 14 epochs and choose their alphas
  BRISMF#800: {model: BRISMF#800, early_stopping: false, corrections: {q: null, s1: 8, s2: 7}}
  SemPosMF#800: {model: SemPosMF#800, early_stopping: false, corrections: {q: null, s1: 8, s2: 5}}
  MIMF#200: {model: MIMF#200, early_stopping: false, corrections: [q, s1, s2]}
  MIMF#80: {model: MIMF#80, early_stopping: false, corrections: [q, s1, s2]}
  BRISMF#1000UM: {model: BRISMF#1000UM, early_stopping: false, corrections: {q: null, s1: 7, s2: 5}}
  MomentumMF: {model: MomentumMF, early_stopping: false, corrections: {q: null, s1: 6, s2: 3}}
blends:  # the paper's plain regression
  basic: {by_question: false, corrections: false, cumulative: true}
  corrected: {by_question: false, cumulative: true}
  Q only on the first:
    by_question: false
    corrections: false
    of: [
      BRISMF#800, BRISMF#800.q, BRISMF#800.s1, BRISMF#800.s2,
      SemPosMF#800, SemPosMF#800.s1, SemPosMF#800.s2,
      MIMF#200, MIMF#200.s1, MIMF#200.s2,
      MIMF#80, MIMF#80.s1, MIMF#80.s2,
      BRISMF#1000UM, BRISMF#1000UM.s1, BRISMF#1000UM.s2,
      MomentumMF, MomentumMF.s1, MomentumMF.s2,
    ]
  corrections only on the first:
    by_question: false
    corrections: false
    of: [
      BRISMF#800, BRISMF#800.q, BRISMF#800.s1, BRISMF#800.s2,
      SemPosMF#800, MIMF#200, MIMF#80, BRISMF#1000UM, MomentumMF,
    ]
targets:
  - <<: &rmse
      table: Table 7
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: BRISMF#800
    column: basic
    fitted_probe_rmse: 0.8940
  - {<<: *rmse, of: BRISMF#800 + q, row: BRISMF#800, column: Q, fitted_probe_rmse: 0.8930}
  - {<<: *rmse, of: BRISMF#800 + s1, row: BRISMF#800, column: S1, fitted_probe_rmse: 0.8916}
  - {<<: *rmse, of: BRISMF#800 + s2, row: BRISMF#800, column: S2, fitted_probe_rmse: 0.8914}
  - {<<: *rmse, of: BRISMF#800 + q + s1 + s2, row: BRISMF#800, column: Q + S1 + S2, fitted_probe_rmse: 0.8902}
  - {<<: *rmse, of: SemPosMF#800, column: basic, fitted_probe_rmse: 0.8950}
  - {<<: *rmse, of: SemPosMF#800 + q, row: SemPosMF#800, column: Q, fitted_probe_rmse: 0.8941}
  - {<<: *rmse, of: SemPosMF#800 + s1, row: SemPosMF#800, column: S1, fitted_probe_rmse: 0.8916}
  - {<<: *rmse, of: SemPosMF#800 + s2, row: SemPosMF#800, column: S2, fitted_probe_rmse: 0.8913}
  - {<<: *rmse, of: SemPosMF#800 + q + s1 + s2, row: SemPosMF#800, column: Q + S1 + S2, fitted_probe_rmse: 0.8900}
  - <<: &unpublished
      table: Table 7
      approximate: the paper does not give the settings of the two MIMFs
    of: MIMF#200
    column: basic
    fitted_probe_rmse: 0.9112
  - {<<: *unpublished, of: MIMF#200 + q, row: MIMF#200, column: Q, fitted_probe_rmse: 0.9106}
  - {<<: *unpublished, of: MIMF#200 + s1, row: MIMF#200, column: S1, fitted_probe_rmse: 0.9087}
  - {<<: *unpublished, of: MIMF#200 + s2, row: MIMF#200, column: S2, fitted_probe_rmse: 0.9085}
  - {<<: *unpublished, of: MIMF#200 + q + s1 + s2, row: MIMF#200, column: Q + S1 + S2, fitted_probe_rmse: 0.9076}
  - {<<: *unpublished, of: MIMF#80, column: basic, fitted_probe_rmse: 0.9251}
  - {<<: *unpublished, of: MIMF#80 + q, row: MIMF#80, column: Q, fitted_probe_rmse: 0.9240}
  - {<<: *unpublished, of: MIMF#80 + s1, row: MIMF#80, column: S1, fitted_probe_rmse: 0.9104}
  - {<<: *unpublished, of: MIMF#80 + s2, row: MIMF#80, column: S2, fitted_probe_rmse: 0.9072}
  - {<<: *unpublished, of: MIMF#80 + q + s1 + s2, row: MIMF#80, column: Q + S1 + S2, fitted_probe_rmse: 0.9058}
  - {<<: *rmse, of: BRISMF#1000UM, column: basic, fitted_probe_rmse: 0.8921}
  - {<<: *rmse, of: BRISMF#1000UM + q, row: BRISMF#1000UM, column: Q, fitted_probe_rmse: 0.8918}
  - {<<: *rmse, of: BRISMF#1000UM + s1, row: BRISMF#1000UM, column: S1, fitted_probe_rmse: 0.8905}
  - {<<: *rmse, of: BRISMF#1000UM + s2, row: BRISMF#1000UM, column: S2, fitted_probe_rmse: 0.8907}
  - {<<: *rmse, of: BRISMF#1000UM + q + s1 + s2, row: BRISMF#1000UM, column: Q + S1 + S2, fitted_probe_rmse: 0.8901}
  - {<<: *rmse, of: MomentumMF, column: basic, fitted_probe_rmse: 0.9031}
  - {<<: *rmse, of: MomentumMF + q, row: MomentumMF, column: Q, fitted_probe_rmse: 0.9020}
  - {<<: *rmse, of: MomentumMF + s1, row: MomentumMF, column: S1, fitted_probe_rmse: 0.8979}
  - {<<: *rmse, of: MomentumMF + s2, row: MomentumMF, column: S2, fitted_probe_rmse: 0.8956}
  - {<<: *rmse, of: MomentumMF + q + s1 + s2, row: MomentumMF, column: Q + S1 + S2, fitted_probe_rmse: 0.8949}
  - {<<: *rmse, of: "basic[1-2]", row: "1 + 2", column: basic, fitted_probe_rmse: 0.8923}
  - {<<: *rmse, of: "corrected[1-2]", row: "1 + 2", column: Q + S1 + S2, fitted_probe_rmse: 0.8880}
  - {<<: *unpublished, of: "basic[1-3]", row: "1 + 2 + 3", column: basic, fitted_probe_rmse: 0.8913}
  - {<<: *unpublished, of: "corrected[1-3]", row: "1 + 2 + 3", column: Q + S1 + S2, fitted_probe_rmse: 0.8872}
  - {<<: *unpublished, of: "basic[1-4]", row: "1 + 2 + 3 + 4", column: basic, fitted_probe_rmse: 0.8909}
  - {<<: *unpublished, of: "corrected[1-4]", row: "1 + 2 + 3 + 4", column: Q + S1 + S2, fitted_probe_rmse: 0.8863}
  - {<<: *unpublished, of: "basic[1-5]", row: "1 + 2 + 3 + 4 + 5", column: basic, fitted_probe_rmse: 0.8895}
  - {<<: *unpublished, of: "corrected[1-5]", row: "1 + 2 + 3 + 4 + 5", column: Q + S1 + S2, fitted_probe_rmse: 0.8851}
  - {<<: *unpublished, of: basic, row: "1 + 2 + 3 + 4 + 5 + 6", column: basic, fitted_probe_rmse: 0.8889}
  - {<<: *unpublished, of: corrected, row: "1 + 2 + 3 + 4 + 5 + 6", column: Q + S1 + S2, fitted_probe_rmse: 0.8838}
  # The gains over the column basic
  - <<: &gain
      table: Table 7's gains
      tolerance: 0.001
      reason: the probe's sampling error cancels in a gain
    of: BRISMF#800 + q
    gain_over: BRISMF#800
    row: BRISMF#800
    column: Q
    fitted_probe_rmse: 0.0010
  - {<<: *gain, of: BRISMF#800 + s1, gain_over: BRISMF#800, row: BRISMF#800, column: S1, fitted_probe_rmse: 0.0024}
  - {<<: *gain, of: BRISMF#800 + s2, gain_over: BRISMF#800, row: BRISMF#800, column: S2, fitted_probe_rmse: 0.0026}
  - {<<: *gain, of: BRISMF#800 + q + s1 + s2, gain_over: BRISMF#800, row: BRISMF#800, column: Q + S1 + S2, fitted_probe_rmse: 0.0038}
  - {<<: *gain, of: SemPosMF#800 + q, gain_over: SemPosMF#800, row: SemPosMF#800, column: Q, fitted_probe_rmse: 0.0009}
  - {<<: *gain, of: SemPosMF#800 + s1, gain_over: SemPosMF#800, row: SemPosMF#800, column: S1, fitted_probe_rmse: 0.0034}
  - {<<: *gain, of: SemPosMF#800 + s2, gain_over: SemPosMF#800, row: SemPosMF#800, column: S2, fitted_probe_rmse: 0.0037}
  - {<<: *gain, of: SemPosMF#800 + q + s1 + s2, gain_over: SemPosMF#800, row: SemPosMF#800, column: Q + S1 + S2, fitted_probe_rmse: 0.0050}
  - <<: &unpublished_gain
      table: Table 7's gains
      approximate: the paper does not give the settings of the two MIMFs
    of: MIMF#200 + q
    gain_over: MIMF#200
    row: MIMF#200
    column: Q
    fitted_probe_rmse: 0.0006
  - {<<: *unpublished_gain, of: MIMF#200 + s1, gain_over: MIMF#200, row: MIMF#200, column: S1, fitted_probe_rmse: 0.0025}
  - {<<: *unpublished_gain, of: MIMF#200 + s2, gain_over: MIMF#200, row: MIMF#200, column: S2, fitted_probe_rmse: 0.0027}
  - {<<: *unpublished_gain, of: MIMF#200 + q + s1 + s2, gain_over: MIMF#200, row: MIMF#200, column: Q + S1 + S2, fitted_probe_rmse: 0.0036}
  - {<<: *unpublished_gain, of: MIMF#80 + q, gain_over: MIMF#80, row: MIMF#80, column: Q, fitted_probe_rmse: 0.0011}
  - {<<: *unpublished_gain, of: MIMF#80 + s1, gain_over: MIMF#80, row: MIMF#80, column: S1, fitted_probe_rmse: 0.0147}
  - {<<: *unpublished_gain, of: MIMF#80 + s2, gain_over: MIMF#80, row: MIMF#80, column: S2, fitted_probe_rmse: 0.0179}
  - {<<: *unpublished_gain, of: MIMF#80 + q + s1 + s2, gain_over: MIMF#80, row: MIMF#80, column: Q + S1 + S2, fitted_probe_rmse: 0.0193}
  - {<<: *gain, of: BRISMF#1000UM + q, gain_over: BRISMF#1000UM, row: BRISMF#1000UM, column: Q, fitted_probe_rmse: 0.0003}
  - {<<: *gain, of: BRISMF#1000UM + s1, gain_over: BRISMF#1000UM, row: BRISMF#1000UM, column: S1, fitted_probe_rmse: 0.0016}
  - {<<: *gain, of: BRISMF#1000UM + s2, gain_over: BRISMF#1000UM, row: BRISMF#1000UM, column: S2, fitted_probe_rmse: 0.0014}
  - {<<: *gain, of: BRISMF#1000UM + q + s1 + s2, gain_over: BRISMF#1000UM, row: BRISMF#1000UM, column: Q + S1 + S2, fitted_probe_rmse: 0.0020}
  - {<<: *gain, of: MomentumMF + q, gain_over: MomentumMF, row: MomentumMF, column: Q, fitted_probe_rmse: 0.0011}
  - {<<: *gain, of: MomentumMF + s1, gain_over: MomentumMF, row: MomentumMF, column: S1, fitted_probe_rmse: 0.0052}
  - {<<: *gain, of: MomentumMF + s2, gain_over: MomentumMF, row: MomentumMF, column: S2, fitted_probe_rmse: 0.0075}
  - {<<: *gain, of: MomentumMF + q + s1 + s2, gain_over: MomentumMF, row: MomentumMF, column: Q + S1 + S2, fitted_probe_rmse: 0.0082}
  - {<<: *gain, of: "corrected[1-2]", gain_over: "basic[1-2]", row: "1 + 2", column: Q + S1 + S2, fitted_probe_rmse: 0.0043}
  - {<<: *unpublished_gain, of: "corrected[1-3]", gain_over: "basic[1-3]", row: "1 + 2 + 3", column: Q + S1 + S2, fitted_probe_rmse: 0.0041}
  - {<<: *unpublished_gain, of: "corrected[1-4]", gain_over: "basic[1-4]", row: "1 + 2 + 3 + 4", column: Q + S1 + S2, fitted_probe_rmse: 0.0046}
  - {<<: *unpublished_gain, of: "corrected[1-5]", gain_over: "basic[1-5]", row: "1 + 2 + 3 + 4 + 5", column: Q + S1 + S2, fitted_probe_rmse: 0.0044}
  - {<<: *unpublished_gain, of: corrected, gain_over: basic, row: "1 + 2 + 3 + 4 + 5 + 6", column: Q + S1 + S2, fitted_probe_rmse: 0.0051}
  # The figures in the text
  - <<: &text
      table: Section 5.4.8
      approximate: the paper does not give the settings of the two MIMFs
    of: "corrected[1-4]"
    row: "16 columns"
    column: Quiz
    quiz_rmse: 0.8862
  - {<<: *text, of: corrected, row: "24 columns", column: Quiz, quiz_rmse: 0.8839}
  - {<<: *text, of: Q only on the first, column: Probe10, fitted_probe_rmse: 0.8839}
  - {<<: *text, of: corrections only on the first, column: Probe10, fitted_probe_rmse: 0.8850}
