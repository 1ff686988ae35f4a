# Takács, Pilászy, Németh and Tikk, JMLR 10 (2009), section 5.4.5. The leaderboard in results.json has the whole curve.
title: "Section 5.4.5: subsampling users, on Netflix"
procedure: runs
experiment:
  data: netflix
  members:
    BRISMF#1: {model: BRISMF#1, epochs: 100}
runs:
  all: {}
  one-in-2: {data: {user_share: 0.5}}
  one-in-4: {data: {user_share: 0.25}}
  one-in-8: {data: {user_share: 0.125}}
  one-in-16: {data: {user_share: 0.0625}}
  one-in-32: {data: {user_share: 0.03125}}
  one-in-64: {data: {user_share: 0.015625}}
targets:
  - <<: &rmse
      table: Figure 5
      tolerance: 0.004
      reason: twice the sampling error of a stand-in Probe10
    of: "all: BRISMF#1"
    row: all users
    column: RMSE
    fitted_probe_rmse: 0.9056
  - <<: &epochs
      table: Figure 5
      approximate: the best epoch turns on details that the paper leaves open, and the error is flat around it
    of: "all: BRISMF#1"
    row: all users
    column: epochs
    epochs: 10
  - <<: &unpublished
      table: Figure 5
      approximate: the text gives the range of the figure, but not its smallest number of users
    of: "one-in-64: BRISMF#1"
    row: fewest users
    column: RMSE
    fitted_probe_rmse: 0.9677
  - {<<: *unpublished, of: "one-in-64: BRISMF#1", row: fewest users, column: epochs, epochs: 26}
