# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.1.1: how far an RMSE lies from its method's mean
# plus its tenth's difficulty.
title: "Section 5.1.1: ten methods on ten tenths of the probe, on Netflix"
procedure: probe-reliability
experiment:
  data: netflix
  members:
    RISMF#0: RISMF#0
    BRISMF#0: BRISMF#0
    BRISMF#1: BRISMF#1
    BRISMF#1U: BRISMF#1U
    BRISMF#1UM: BRISMF#1UM
    BRISMF#250: BRISMF#250
    PosMF#100: PosMF#100
    MIMF#80: MIMF#80
    MIMF#200: MIMF#200
    MomentumMF: MomentumMF
  blends:
    blend: {by_question: false}  # the paper's plain regression
runs:
  tenth-0: {data: {probe: 0}}
  tenth-1: {data: {probe: 1}}
  tenth-2: {data: {probe: 2}}
  tenth-3: {data: {probe: 3}}
  tenth-4: {data: {probe: 4}}
  tenth-5: {data: {probe: 5}}
  tenth-6: {data: {probe: 6}}
  tenth-7: {data: {probe: 7}}
  tenth-8: {data: {probe: 8}}
  tenth-9: {data: {probe: 9}}
targets:
  - <<: &unpublished
      table: Section 5.1.1
      approximate: the paper does not name its ten methods
    of: standard deviation
    column: RMSE
    deviation: 0.000224
  - {<<: *unpublished, of: largest deviation, column: RMSE, deviation: 0.0007}
