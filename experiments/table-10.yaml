# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.5. It also quotes a blend by Paterek (0.9070) and one by
# Salakhutdinov and Mnih (0.8970), of models that are not among our members.
title: "Table 10: Quiz RMSE beside other authors', on Netflix"
data: netflix
members:
  BRISMF#1000: {model: BRISMF#1000, early_stopping: false}
  BRISMF#1000UM: {model: BRISMF#1000UM, early_stopping: false, corrections: {s1: 7}}
  PosMF#400: {model: PosMF#400, early_stopping: false}
  positive ALS: {model: nonnegative-als, factors: 128}
  positive ALS with BKNB: {model: bknb, baseline: none, similarity: support, residual_of: positive ALS}
blends:
  blend: {by_question: false}  # the paper's plain regression
targets:
  - <<: &rmse
      table: Table 10
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: BRISMF#1000
    column: Quiz
    quiz_rmse: 0.8939
  - {<<: *rmse, of: BRISMF#1000, column: Probe10, fitted_probe_rmse: 0.8938}
  - {<<: *rmse, of: BRISMF#1000UM, column: Quiz, quiz_rmse: 0.8918}
  - {<<: *rmse, of: BRISMF#1000UM, column: Probe10, fitted_probe_rmse: 0.8921}
  - {<<: *rmse, of: BRISMF#1000UM + s1, column: Quiz, quiz_rmse: 0.8904}
  - {<<: *rmse, of: BRISMF#1000UM + s1, column: Probe10, fitted_probe_rmse: 0.8905}
  - {<<: *rmse, of: PosMF#400, column: Quiz, quiz_rmse: 0.9046}
  - {<<: *rmse, of: PosMF#400, column: Probe10, fitted_probe_rmse: 0.9036}
  - <<: &unpublished
      table: Table 10
      approximate: these are Bell, Koren and Volinsky's models, whose settings are not all published
    of: positive ALS
    column: Quiz
    quiz_rmse: 0.9039
  - {<<: *unpublished, of: positive ALS with BKNB, column: Quiz, quiz_rmse: 0.8953}
  - <<: &improvement
      table: Table 10
      column: improvement over Cinematch, %
      tolerance: 0.42
      reason: this is the quiz's tolerance of 0.004, in per cent of Cinematch's RMSE
    of: BRISMF#1000
    improvement_over_cinematch: 6.04
  - {<<: *improvement, of: BRISMF#1000UM, improvement_over_cinematch: 6.26}
  - {<<: *improvement, of: BRISMF#1000UM + s1, improvement_over_cinematch: 6.41}
  - {<<: *improvement, of: PosMF#400, improvement_over_cinematch: 4.92}
  - {<<: *unpublished, of: positive ALS, column: "improvement over Cinematch, %", improvement_over_cinematch: 4.99}
  - {<<: *unpublished, of: positive ALS with BKNB, column: "improvement over Cinematch, %", improvement_over_cinematch: 5.90}
