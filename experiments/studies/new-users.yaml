# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.7. The items are learnt on a subset, and the users
# then learnt anew on that subset and on all ratings. The paper gives only the worst of each kind of figure.
title: "Section 5.4.7: new users and new ratings, on Netflix"
procedure: held-back
user_shares: [0.4, 0.6, 0.8]
discarded: [0, 10, 20, 40]
experiment:
  data: netflix
  members:
    BRISMF#250U: {model: BRISMF#250U, epochs: 100, retrain_epochs: 100}
targets:
  - <<: &rmse
      table: New users and ratings
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: "BRISMF#250U, 40% of users, on the subset"
    row: "40% of users"
    column: on the subset
    fitted_probe_rmse: 0.8970
  - {<<: *rmse, of: "BRISMF#250U, 40% of users, on all", row: "40% of users", column: on all, fitted_probe_rmse: 0.8970}
  - {<<: *rmse, of: "BRISMF#250U, 40% of users, on all", row: "40% of users", column: difference, deviation: 0.0013}
  - {<<: *rmse, of: "BRISMF#250U, 60% of users, on the subset", row: "60% of users", column: on the subset, fitted_probe_rmse: 0.8970}
  - {<<: *rmse, of: "BRISMF#250U, 60% of users, on all", row: "60% of users", column: on all, fitted_probe_rmse: 0.8970}
  - {<<: *rmse, of: "BRISMF#250U, 60% of users, on all", row: "60% of users", column: difference, deviation: 0.0013}
  - {<<: *rmse, of: "BRISMF#250U, 80% of users, on the subset", row: "80% of users", column: on the subset, fitted_probe_rmse: 0.8970}
  - {<<: *rmse, of: "BRISMF#250U, 80% of users, on all", row: "80% of users", column: on all, fitted_probe_rmse: 0.8970}
  - {<<: *rmse, of: "BRISMF#250U, 80% of users, on all", row: "80% of users", column: difference, deviation: 0.0013}
  - {<<: *rmse, of: "BRISMF#250U, without the last 0, on all", row: without the last 0, column: on all, fitted_probe_rmse: 0.8980}
  - {<<: *rmse, of: "BRISMF#250U, without the last 10, on all", row: without the last 10, column: on all, fitted_probe_rmse: 0.8980}
  - {<<: *rmse, of: "BRISMF#250U, without the last 20, on all", row: without the last 20, column: on all, fitted_probe_rmse: 0.8980}
  - {<<: *rmse, of: "BRISMF#250U, without the last 40, on the subset", row: without the last 40, column: on the subset, fitted_probe_rmse: 1.0038}
  - {<<: *rmse, of: "BRISMF#250U, without the last 40, on all", row: without the last 40, column: on all, fitted_probe_rmse: 0.8980}
