# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.9.
title: "Table 8: neighbour corrections against BKNB, on Netflix"
data: netflix
members:  # the MFs have the settings of the paper's nearest published ones
  BRISMF#100: {model: BRISMF#250, factors: 100, epochs: 100, corrections: [s1, s2]}
  SemPosMF#100: {model: SemPosMF#800, factors: 100, corrections: [s1, s2]}
  GlobalEffects#12: {model: global-effects, factors_of: SemPosMF#100, corrections: [s1, s2]}
  BKNB on BRISMF#100: {model: bknb, baseline: none, similarity: support, residual_of: BRISMF#100}
  BKNB on SemPosMF#100: {model: bknb, baseline: none, similarity: support, residual_of: SemPosMF#100}
  BKNB on GlobalEffects#12: {model: bknb, baseline: none, residual_of: GlobalEffects#12}
blends:  # through the regression, as the corrections go
  BRISMF#100 with BKNB: {of: [BRISMF#100, BKNB on BRISMF#100], corrections: false, by_question: false}
  SemPosMF#100 with BKNB: {of: [SemPosMF#100, BKNB on SemPosMF#100], corrections: false, by_question: false}
  GlobalEffects#12 with BKNB: {of: [GlobalEffects#12, BKNB on GlobalEffects#12], corrections: false, by_question: false}
targets:
  - <<: &unpublished
      table: Table 8
      approximate: the paper gives neither the settings of these MFs nor its twelve effects
    of: BRISMF#100
    column: basic
    fitted_probe_rmse: 0.8979
  - {<<: *unpublished, of: BRISMF#100 + s1, row: BRISMF#100, column: S1, fitted_probe_rmse: 0.8940}
  - {<<: *unpublished, of: BRISMF#100 + s2, row: BRISMF#100, column: S2, fitted_probe_rmse: 0.8937}
  - {<<: *unpublished, of: BRISMF#100 + s1 + s2, row: BRISMF#100, column: S1 + S2, fitted_probe_rmse: 0.8933}
  - {<<: *unpublished, of: BRISMF#100 with BKNB, row: BRISMF#100, column: BKNB, fitted_probe_rmse: 0.8948}
  - {<<: *unpublished, of: SemPosMF#100, column: basic, fitted_probe_rmse: 0.9001}
  - {<<: *unpublished, of: SemPosMF#100 + s1, row: SemPosMF#100, column: S1, fitted_probe_rmse: 0.8954}
  - {<<: *unpublished, of: SemPosMF#100 + s2, row: SemPosMF#100, column: S2, fitted_probe_rmse: 0.8951}
  - {<<: *unpublished, of: SemPosMF#100 + s1 + s2, row: SemPosMF#100, column: S1 + S2, fitted_probe_rmse: 0.8946}
  - {<<: *unpublished, of: SemPosMF#100 with BKNB, row: SemPosMF#100, column: BKNB, fitted_probe_rmse: 0.8957}
  - {<<: *unpublished, of: GlobalEffects#12, column: basic, fitted_probe_rmse: 0.9600}
  - {<<: *unpublished, of: GlobalEffects#12 + s1, row: GlobalEffects#12, column: S1, fitted_probe_rmse: 0.9196}
  - {<<: *unpublished, of: GlobalEffects#12 + s2, row: GlobalEffects#12, column: S2, fitted_probe_rmse: 0.9237}
  - {<<: *unpublished, of: GlobalEffects#12 + s1 + s2, row: GlobalEffects#12, column: S1 + S2, fitted_probe_rmse: 0.9174}
  - {<<: *unpublished, of: GlobalEffects#12 with BKNB, row: GlobalEffects#12, column: BKNB, fitted_probe_rmse: 0.9145}
