# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), sections 3.5 and 5.4.7: the first way of retraining.
title: "Section 5.4.7: scoring each user during the epoch, on Netflix"
procedure: intra-training
experiment:
  data: netflix
  members:
    BRISMF#250: {model: BRISMF#250, epochs: 100}
targets:
  - <<: &rmse
      table: Section 5.4.7
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: BRISMF#250
    column: RMSE
    fitted_probe_rmse: 0.8961
  - {<<: *rmse, of: "BRISMF#250, intra-training", column: RMSE, fitted_probe_rmse: 0.8959}
  - <<: &gain
      table: Section 5.4.7
      tolerance: 0.001
      reason: the probe's sampling error cancels in a gain
    of: "BRISMF#250, intra-training"
    gain_over: BRISMF#250
    column: gain
    fitted_probe_rmse: 0.0002
