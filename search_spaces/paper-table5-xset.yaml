# Table 5 of the GeomNet paper, xset.
dataset: ntu120
protocol: xset
trials: 0
seeds: 3
models:
  st-lstm:
  st-gcn:
  as-gcn:
  lstm-irn:
  st-gcn-pam:
  spdnet:
  geomnet:
